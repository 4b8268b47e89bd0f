"""Checked label sequences as flat arrays of numbers, on which every measure is computed."""

from collections.abc import Hashable, Iterable, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._validation import check_same_lengths, check_sample_weight, describe, is_missing, iter_sequences


class Labelling(NamedTuple):
    """All tokens of one argument, end to end. `codes` indexes `labels`."""

    name: str
    labels: list[Any]
    codes: NDArray[np.intp]
    offsets: NDArray[np.intp]

    @property
    def lengths(self) -> NDArray[np.intp]:
        return np.diff(self.offsets)

    def sequence_of(self, tokens: Any) -> Any:
        return np.searchsorted(self.offsets, tokens, side="right") - 1

    def place(self, token: Any) -> str:
        sequence = self.sequence_of(token)
        return f"{self.name}, sequence {sequence}, token {token - self.offsets[sequence]}"

    def codes_in(self, labels: list[Any]) -> NDArray[np.intp]:
        """Each token's position in `labels`; -1 where its label is not among them."""
        return positions(self.labels, labels)[self.codes]


def positions(values: Iterable[Any], labels: list[Any]) -> NDArray[np.intp]:
    """The position of each value in `labels`, or -1."""
    index = {label: position for position, label in enumerate(labels)}
    return np.array([index.get(value, -1) for value in values], dtype=np.intp)


def read_labelling(y: Any, name: str) -> Labelling:
    sequences = [row.tolist() if isinstance(row, np.ndarray) else row for row in iter_sequences(y, name)]
    offsets = np.cumsum([0, *map(len, sequences)], dtype=np.intp)
    try:
        index = {label: code for code, label in enumerate(dict.fromkeys(chain.from_iterable(sequences)))}
    except TypeError:
        _refuse_non_labels(sequences, name)
        raise
    if not all(map(_is_label, index)):
        _refuse_non_labels(sequences, name)
    codes = np.fromiter(map(index.__getitem__, chain.from_iterable(sequences)), np.intp, offsets[-1])
    return Labelling(name, [_plain(label) for label in index], codes, offsets)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _is_label(value: Any) -> bool:
    return isinstance(value, Hashable) and not isinstance(value, Set) and not is_missing(value)


def _refuse_non_labels(sequences: list[Any], name: str) -> None:
    for index, sequence in enumerate(sequences):
        for token, label in enumerate(sequence):
            if not _is_label(label):
                raise ValueError(
                    f"{name}, sequence {index}, token {token}: {describe(label)} is not a label. "
                    "Every token needs exactly one, such as a string or an integer."
                )


def read_weights(truth: Labelling, sample_weight: Any, *, by_token: bool = True) -> NDArray[np.float64]:
    """The weight of each sequence. Refuses input on which no measure is defined."""
    weights = check_sample_weight(sample_weight, len(truth.lengths))
    if not len(truth.codes):
        raise ValueError(f"{truth.name} has no tokens, so there is nothing to score.")
    if not (weights[truth.lengths > 0] if by_token else weights).any():
        raise ValueError("sample_weight is zero for every token, so there is nothing to score.")
    return weights


def read_pair(y_true: Any, y_pred: Any, *, same_labels: bool = True) -> tuple[Labelling, Labelling]:
    truth, predicted = read_labelling(y_true, "y_true"), read_labelling(y_pred, "y_pred")
    check_same_lengths(truth.lengths, predicted.lengths, ("y_true", "y_pred"))
    if same_labels:
        check_comparable(truth, predicted.labels, "y_pred")
    return truth, predicted


def check_comparable(truth: Labelling, labels: list[Any], name: str) -> None:
    """Refuse strings against numbers, which would quietly score zero."""
    kinds = [{isinstance(label, str) for label in side} for side in (truth.labels, labels)]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        raise ValueError(
            f"{truth.name} holds labels such as {describe(truth.labels[0])}, but {name} holds labels such "
            f"as {describe(labels[0])}. Convert them to one type."
        )


def read_labels(labels: Any) -> list[Any]:
    """The `labels` argument as a list."""
    if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list of labels, not {describe(labels)}.")
    chosen = [_plain(label) for label in labels]
    if not chosen or not all(map(_is_label, chosen)) or len(set(chosen)) < len(chosen):
        raise ValueError(f"labels must hold one or more labels, each once, not {describe(chosen)}.")
    return sorted_labels(chosen) if isinstance(labels, Set) else chosen


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    distinct = set(labels)
    try:
        return sorted(distinct)
    except TypeError:
        return sorted(distinct, key=lambda label: (type(label).__name__, repr(label)))
