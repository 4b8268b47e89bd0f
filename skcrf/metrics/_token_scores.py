"""Measures that compare labels token by token."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._labels import Labels, RawLabels, as_builtin
from .._matrix import runs_of
from .._utils.types import Floats, Label, LabelSequences, SampleWeight
from ._counts import Counts, Score, tally
from ._docs import shared_docs
from ._input import read_labels, read_pair, read_weights


def _token_weights(truth: RawLabels, sample_weight: SampleWeight) -> Floats:
    return np.repeat(read_weights(truth, sample_weight), truth.lengths)


def _chosen_labels(truth: RawLabels, predicted: RawLabels, labels: Iterable[Label] | None) -> Labels:
    if labels is None:
        return Labels.in_order(map(as_builtin, truth.single + predicted.single))
    chosen = read_labels(labels)
    truth.check_comparable(chosen, "labels")
    return chosen


def count_tokens(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    labels: Iterable[Label] | None,
    sample_weight: SampleWeight,
) -> Counts:
    truth, predicted = read_pair(y_true, y_pred)
    weights, chosen = _token_weights(truth, sample_weight), _chosen_labels(truth, predicted, labels)
    true_codes, predicted_codes = truth.codes_in(chosen), predicted.codes_in(chosen)
    return Counts(
        chosen.values,
        correct=tally(true_codes, weights * (true_codes == predicted_codes), len(chosen)),
        true=tally(true_codes, weights, len(chosen)),
        predicted=tally(predicted_codes, weights, len(chosen)),
    )


@shared_docs
def token_accuracy_score(
    y_true: LabelSequences, y_pred: LabelSequences, *, sample_weight: SampleWeight = None
) -> float:
    """The share of tokens that have the right label.

    Parameters
    ----------
    {y}
    {sample_weight}

    Returns
    -------
    float
    """
    truth, predicted = read_pair(y_true, y_pred)
    weights = _token_weights(truth, sample_weight)
    return float(np.average(truth.codes == predicted.codes_in(truth.distinct), weights=weights))


@shared_docs
def sequence_accuracy_score(
    y_true: LabelSequences, y_pred: LabelSequences, *, sample_weight: SampleWeight = None
) -> float:
    """The share of sequences with no wrong label. An empty sequence has none.

    Parameters
    ----------
    {y}
    {sample_weight}

    Returns
    -------
    float
    """
    truth, predicted = read_pair(y_true, y_pred)
    weights = read_weights(truth, sample_weight, by_token=False)
    is_right = np.ones(len(weights), dtype=bool)
    is_right[runs_of(np.flatnonzero(truth.codes != predicted.codes_in(truth.distinct)), truth.offsets)] = (
        False
    )
    return float(np.average(is_right, weights=weights))


@shared_docs
def many_to_one_accuracy_score(
    y_true: LabelSequences, y_pred: LabelSequences, *, sample_weight: SampleWeight = None
) -> float:
    """Token accuracy once each predicted label stands for the true label that it meets most often.

    For induced tags, such as the states of an unsupervised HMM. More states can only make it easier.

    Parameters
    ----------
    {y}
    {sample_weight}

    Returns
    -------
    float
    """
    truth, predicted = read_pair(y_true, y_pred, same_labels=False)
    weights = _token_weights(truth, sample_weight)
    meetings = sparse.csr_matrix((weights, (predicted.codes, truth.codes)))
    return float(meetings.max(axis=1).sum() / weights.sum())


@shared_docs
def token_precision_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "macro",
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """Of the tokens that were given a label, the share that truly have it.

    Parameters
    ----------
    {y}
    {average}
    {labels}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_tokens(y_true, y_pred, labels, sample_weight).precision(average)


@shared_docs
def token_recall_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "macro",
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """Of the tokens that truly have a label, the share that were given it.

    Parameters
    ----------
    {y}
    {average}
    {labels}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_tokens(y_true, y_pred, labels, sample_weight).recall(average)


@shared_docs
def token_f1_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    average: str | None = "macro",
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
) -> Score:
    """The harmonic mean of token precision and recall.

    Parameters
    ----------
    {y}
    {average}
    {labels}
    {sample_weight}

    Returns
    -------
    {score}
    """
    return count_tokens(y_true, y_pred, labels, sample_weight).f1(average)


@shared_docs
def confusion_matrix(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
) -> NDArray[Any]:
    """Count tokens by their true label (row) and predicted label (column).

    Parameters
    ----------
    {y}
    {labels}
    {sample_weight}

    Returns
    -------
    ndarray of shape (n_labels, n_labels)
        Integers, or floats with `sample_weight`.
    """
    truth, predicted = read_pair(y_true, y_pred)
    weights, chosen = _token_weights(truth, sample_weight), _chosen_labels(truth, predicted, labels)
    rows, columns, size = truth.codes_in(chosen), predicted.codes_in(chosen), len(chosen)
    cells = np.where((rows >= 0) & (columns >= 0), rows.astype(np.int64) * size + columns, -1)
    matrix = tally(cells, weights, size * size).reshape(size, size)
    return matrix.astype(np.int64) if sample_weight is None else matrix
