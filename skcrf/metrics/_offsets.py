"""Measures of spans that are given by their offsets in characters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._features.text.spans import SpanLists, Triple, read_span_lists
from .._utils import InputError, check_sample_weight, describe
from .._utils.types import Floats, SampleWeight
from ._counts import Counts, Score, read_labels, report_of, tally
from ._docs import OFFSETS, REPORT, SCORE, documented
from ._scorers import scorer_of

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


@documented(OFFSETS, SCORE)
def offset_precision_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of predicted spans whose offsets and type are those of a true span."""
    return _count(y_true, y_pred, labels, sample_weight).precision(average)


@documented(OFFSETS, SCORE)
def offset_recall_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of true spans that were predicted with their exact offsets and type."""
    return _count(y_true, y_pred, labels, sample_weight).recall(average)


@documented(OFFSETS, SCORE)
def offset_f1_score(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    average: str | None = "micro",
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The harmonic mean of offset precision and recall."""
    return _count(y_true, y_pred, labels, sample_weight).f1(average)


@documented(OFFSETS, "float")
def offset_accuracy_score(
    y_true: SpanLists, y_pred: SpanLists, *, sample_weight: SampleWeight = None
) -> float:
    """The share of texts whose predicted spans are exactly their true ones."""
    true, found, weights = _read(y_true, y_pred, sample_weight)
    return float(np.average([one == other for one, other in zip(true, found, strict=True)], weights=weights))


@documented(OFFSETS, REPORT)
def offset_report(
    y_true: SpanLists,
    y_pred: SpanLists,
    *,
    labels: Iterable[str] | None = None,
    sample_weight: SampleWeight = None,
    digits: int = 4,
    output_dict: bool = False,
) -> Any:
    """Offset precision, recall and F1 for each span type."""
    return report_of(_count(y_true, y_pred, labels, sample_weight), digits, output_dict)


offset_precision_scorer = scorer_of(offset_precision_score)
offset_recall_scorer = scorer_of(offset_recall_score)
offset_f1_scorer = scorer_of(offset_f1_score)
offset_accuracy_scorer = scorer_of(offset_accuracy_score)
