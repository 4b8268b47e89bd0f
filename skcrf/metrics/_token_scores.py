"""Measures that compare labels token by token."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._counts import Counts, Score, tally
from ._docs import shared_docs
from ._input import Labelling, check_comparable, read_labels, read_pair, read_weights, sorted_labels


def _token_weights(truth: Labelling, sample_weight: Any) -> NDArray[np.float64]:
    return np.repeat(read_weights(truth, sample_weight), truth.lengths)


def _chosen_labels(truth: Labelling, predicted: Labelling, labels: Any) -> list[Any]:
    if labels is None:
        return sorted_labels(truth.labels + predicted.labels)
    chosen = read_labels(labels)
    check_comparable(truth, chosen, "labels")
    return chosen


def count_tokens(y_true: Any, y_pred: Any, labels: Any, sample_weight: Any) -> Counts:
    truth, predicted = read_pair(y_true, y_pred)
    weights, labels = _token_weights(truth, sample_weight), _chosen_labels(truth, predicted, labels)
    true_codes, predicted_codes = truth.codes_in(labels), predicted.codes_in(labels)
    return Counts(
        labels,
        correct=tally(true_codes, weights * (true_codes == predicted_codes), len(labels)),
        true=tally(true_codes, weights, len(labels)),
        predicted=tally(predicted_codes, weights, len(labels)),
    )


@shared_docs
def token_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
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
    return float(np.average(truth.codes == predicted.codes_in(truth.labels), weights=weights))


@shared_docs
def sequence_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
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
    is_right[truth.sequence_of(np.flatnonzero(truth.codes != predicted.codes_in(truth.labels)))] = False
    return float(np.average(is_right, weights=weights))


@shared_docs
def many_to_one_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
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
    y_true: Any, y_pred: Any, *, average: str | None = "macro", labels: Any = None, sample_weight: Any = None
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
    y_true: Any, y_pred: Any, *, average: str | None = "macro", labels: Any = None, sample_weight: Any = None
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
    y_true: Any, y_pred: Any, *, average: str | None = "macro", labels: Any = None, sample_weight: Any = None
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
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None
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
    weights, labels = _token_weights(truth, sample_weight), _chosen_labels(truth, predicted, labels)
    rows, columns, size = truth.codes_in(labels), predicted.codes_in(labels), len(labels)
    cells = np.where((rows >= 0) & (columns >= 0), rows * size + columns, -1)
    matrix = tally(cells, weights, size * size).reshape(size, size)
    return matrix.astype(np.int64) if sample_weight is None else matrix
