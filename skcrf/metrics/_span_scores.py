"""Measures that count a span as right only if its start, its end and its type are."""

from typing import Any

import numpy as np

from .._validation import describe
from ._counts import Counts, Score, tally
from ._docs import shared_docs
from ._input import positions, read_labels, read_pair, read_weights
from ._spans import find_spans


def count_spans(y_true: Any, y_pred: Any, labels: Any, scheme: str | None, sample_weight: Any) -> Counts:
    truth, predicted = read_pair(y_true, y_pred)
    weights = read_weights(truth, sample_weight)
    true, found = find_spans(truth, scheme), find_spans(predicted, scheme)
    types = sorted(true.types() | found.types())
    if labels is not None:
        types = _chosen_types(labels, {*truth.labels, *predicted.labels}.difference(types))
    true_codes, found_codes = (positions(spans.type_names, types)[spans.kinds] for spans in (true, found))
    true_weights, found_weights = (weights[truth.sequence_of(spans.starts)] for spans in (true, found))

    _, i, j = np.intersect1d(true.starts, found.starts, assume_unique=True, return_indices=True)
    matches = i[(true.ends[i] == found.ends[j]) & (true_codes[i] == found_codes[j])]
    return Counts(
        types,
        correct=tally(true_codes[matches], true_weights[matches], len(types)),
        true=tally(true_codes, true_weights, len(types)),
        predicted=tally(found_codes, found_weights, len(types)),
    )


def _chosen_types(labels: Any, tags: set[str]) -> list[str]:
    types = read_labels(labels)
    for name in types:
        if not isinstance(name, str) or name in tags:
            raise ValueError(f"labels must hold span types such as 'PER', not tags such as {describe(name)}.")
    return types


@shared_docs
def span_precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    average: str | None = "micro",
    labels: Any = None,
    scheme: str | None = None,
    sample_weight: Any = None,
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
    y_true: Any,
    y_pred: Any,
    *,
    average: str | None = "micro",
    labels: Any = None,
    scheme: str | None = None,
    sample_weight: Any = None,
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
    y_true: Any,
    y_pred: Any,
    *,
    average: str | None = "micro",
    labels: Any = None,
    scheme: str | None = None,
    sample_weight: Any = None,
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
