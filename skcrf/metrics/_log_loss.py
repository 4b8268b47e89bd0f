"""How much probability a model gives to the right labels."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._labels import RawLabels
from .._matrix import locate
from .._utils import PLACE, InputError, check_same_lengths, iter_sequences
from .._utils.types import Floats, Label, LabelSequences, SampleWeight
from ._docs import shared_docs
from ._input import read_labelling, read_labels, read_weights

_SUM_TOLERANCE = 1e-3  # wide enough for probabilities that were rounded or stored in few bits


@shared_docs
def log_loss(
    y_true: LabelSequences,
    y_proba: Iterable[ArrayLike],
    *,
    labels: Iterable[Label],
    sample_weight: SampleWeight = None,
) -> float:
    """The mean over tokens of minus the natural log of the right label's probability.

    A probability counts as at least 2.2e-16, so a label that the model never saw costs about 36.

    Parameters
    ----------
    y_true : list of sequences of labels
        The right label of each token.
    y_proba : list of arrays of shape (n_tokens, n_labels)
        What ``predict_proba`` returns.
    labels : list
        The label of each column: the model's ``classes_``.
    {sample_weight}

    Returns
    -------
    float
    """
    truth, classes = read_labelling(y_true, "y_true"), read_labels(labels)
    truth.check_comparable(classes, "labels")
    weights = np.repeat(read_weights(truth, sample_weight), truth.lengths)
    probabilities, columns = _read_probabilities(y_proba, truth, len(classes)), truth.codes_in(classes)
    right = np.where(columns >= 0, probabilities[np.arange(len(columns)), columns], 0)
    return float(np.average(-np.log(np.clip(right, np.finfo(np.float64).eps, 1)), weights=weights))


def _read_probabilities(y_proba: Iterable[ArrayLike], truth: RawLabels, n_labels: int) -> Floats:
    blocks = [_read_block(block, i, n_labels) for i, block in enumerate(iter_sequences(y_proba, "y_proba"))]
    check_same_lengths(truth.lengths, [len(block) for block in blocks], ("y_true", "y_proba"))
    rows = np.concatenate(blocks)
    with np.errstate(invalid="ignore", over="ignore"):
        is_distribution = (rows >= 0).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    if not is_distribution.all():
        token = int(is_distribution.argmin())
        cause = f"y_proba, {PLACE}: probabilities must be from 0 to 1 and sum to 1, but are {rows[token]}."
        raise InputError(cause, *locate(token, truth.offsets))
    return rows


def _read_block(block: ArrayLike, index: int, n_labels: int) -> Floats:
    rule = f"y_proba, sequence {index}: expected an array of shape (n_tokens, {n_labels}) from predict_proba"
    try:
        array = np.asarray(block, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule}.") from error
    if len(array) and array.shape[1:] != (n_labels,):
        raise ValueError(f"{rule}, with a column for each of labels; got shape {array.shape}.")
    return array.reshape(len(array), n_labels)
