"""Measures of spans that are given by their offsets in characters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._features.text.spans import SpanLists, Triple, read_span_lists
from .._utils import InputError, check_sample_weight, describe
from .._utils.types import Floats, SampleWeight
from ._counts import Counts, Score, read_labels, shared_docs, tally
from ._reports import _report
from ._scorers import _scorer

Records = list[set[Triple]]


def _read(
    y_true: SpanLists, y_pred: SpanLists, sample_weight: SampleWeight
) -> tuple[Records, Records, Floats]:
    true, found = (
        [{span[:3] for span in spans} for spans in read_span_lists(y, name=name)]
        for y, name in ((y_true, "y_true"), (y_pred, "y_pred"))
    )
    if len(true) != len(found):
        raise InputError(f"y_true has {len(true)} lists of spans, but y_pred has {len(found)}.")
    weights = check_sample_weight(sample_weight, len(true))
    if not weights.any():
        raise InputError("There are no texts with a positive weight to score.")
    return true, found, weights


def _count(
    y_true: SpanLists, y_pred: SpanLists, labels: Iterable[str] | None, sample_weight: SampleWeight
) -> Counts:
    true, found, weights = _read(y_true, y_pred, sample_weight)
    if labels is None:
        types = sorted({name for spans in true + found for _, _, name in spans})
    else:
        types = read_labels(labels).values
        if not all(isinstance(name, str) for name in types):
            raise InputError(f"labels must hold span types such as 'PER', not {describe(types)}.")
    numbers = {name: number for number, name in enumerate(types)}

    def by_type(records: Records) -> Floats:
        codes = np.array([numbers.get(name, -1) for spans in records for _, _, name in spans], dtype=np.intp)
        return tally(codes, np.repeat(weights, list(map(len, records))), len(types))

    return Counts(types, by_type(list(map(set.intersection, true, found))), by_type(true), by_type(found))


@shared_docs
def offset_precision_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of predicted spans whose offsets and type are those of a true span.

    Parameters
    ----------
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    {average}
    {types}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return _count(y_true, y_pred, labels, sample_weight).precision(average)


@shared_docs
def offset_recall_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of true spans that were predicted with their exact offsets and type.

    Parameters
    ----------
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    {average}
    {types}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return _count(y_true, y_pred, labels, sample_weight).recall(average)


@shared_docs
def offset_f1_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The harmonic mean of offset precision and recall.

    Parameters
    ----------
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    {average}
    {types}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return _count(y_true, y_pred, labels, sample_weight).f1(average)


@shared_docs
def offset_accuracy_score(
    y_true: SpanLists, y_pred: SpanLists, *, sample_weight: SampleWeight = None
) -> float:
    """The share of texts whose predicted spans are exactly their true ones.

    Parameters
    ----------
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    {sample_weight}

    Returns
    -------
    float
    """
    true, found, weights = _read(y_true, y_pred, sample_weight)
    return float(np.average([one == other for one, other in zip(true, found, strict=True)], weights=weights))


@shared_docs
def offset_report(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
    digits: int = 4,
    output_dict: bool = False,
) -> Any:
    """Offset precision, recall and F1 for each span type.

    Parameters
    ----------
    y_true, y_pred : list of lists of (start, end, type)
        The right and the predicted spans of each text. They may overlap, and a repeated one counts once.
    {types}
    {sample_weight}
    {report_options}

    Returns
    -------
    {report}
    """
    return _report(_count(y_true, y_pred, labels, sample_weight), digits, output_dict)


offset_precision_scorer = _scorer(offset_precision_score)
offset_recall_scorer = _scorer(offset_recall_score)
offset_f1_scorer = _scorer(offset_f1_score)
offset_accuracy_scorer = _scorer(offset_accuracy_score)
