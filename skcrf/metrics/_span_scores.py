"""Measures that count a span as right only if its start, its end and its type are."""

from collections.abc import Iterable

import numpy as np

from .._labels import Labels
from .._matrix import runs_of
from .._utils import describe
from .._utils.types import Label, LabelSequences, SampleWeight
from ._counts import Counts, Score, tally
from ._docs import shared_docs
from ._input import read_labels, read_pair, read_weights
from ._spans import spans_in


def count_spans(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    labels: Iterable[Label] | None,
    scheme: str | None,
    sample_weight: SampleWeight,
) -> Counts:
    truth, predicted = read_pair(y_true, y_pred)
    weights = read_weights(truth, sample_weight)
    true, found = spans_in(truth, scheme), spans_in(predicted, scheme)
    types = sorted(true.types() | found.types())
    if labels is not None:
        types = _chosen_types(labels, {*truth.single, *predicted.single}.difference(types))
    true_codes, found_codes = (
        Labels(spans.type_names).positions_in(Labels(types))[spans.kinds] for spans in (true, found)
    )
    true_weights, found_weights = (weights[runs_of(spans.starts, truth.offsets)] for spans in (true, found))

    _, i, j = np.intersect1d(true.starts, found.starts, assume_unique=True, return_indices=True)
    matches = i[(true.ends[i] == found.ends[j]) & (true_codes[i] == found_codes[j])]
    return Counts(
        types,
        correct=tally(true_codes[matches], true_weights[matches], len(types)),
        true=tally(true_codes, true_weights, len(types)),
        predicted=tally(found_codes, found_weights, len(types)),
    )


def _chosen_types(labels: Iterable[Label], tags: set[str]) -> list[str]:
    types = read_labels(labels).values
    for name in types:
        if not isinstance(name, str) or name in tags:
            raise ValueError(f"labels must hold span types such as 'PER', not tags such as {describe(name)}.")
    return types


@shared_docs
def span_precision_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "micro",
    labels: Iterable[Label] | None = None,
    scheme: str | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of predicted spans that are true spans.

    Parameters
    ----------
    {y}
    {average}
    {types}
    {scheme}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_spans(y_true, y_pred, labels, scheme, sample_weight).precision(average)


@shared_docs
def span_recall_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "micro",
    labels: Iterable[Label] | None = None,
    scheme: str | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The share of true spans that were predicted.

    Parameters
    ----------
    {y}
    {average}
    {types}
    {scheme}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_spans(y_true, y_pred, labels, scheme, sample_weight).recall(average)


@shared_docs
def span_f1_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "micro",
    labels: Iterable[Label] | None = None,
    scheme: str | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The harmonic mean of span precision and recall, as in the CoNLL shared tasks.

    Parameters
    ----------
    {y}
    {average}
    {types}
    {scheme}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_spans(y_true, y_pred, labels, scheme, sample_weight).f1(average)
