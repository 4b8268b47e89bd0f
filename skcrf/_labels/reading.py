"""Users' label sequences, read and checked. Estimators and measures both start here."""

from collections.abc import Set
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._matrix import locate, offsets_of, split
from .._utils import (
    PLACE,
    InputError,
    InputTypeError,
    as_native,
    check_same_lengths,
    describe,
    is_foreign,
    is_missing,
    is_ordered_collection,
    iter_sequences,
)
from .._utils.types import Int32s, Int64s, Label, Mask, OptionalLabels
from .labels import Labels, Targets, as_builtin


class RawLabels:
    """Label sequences, read once. A token may hold a label, or an open one: a set of labels, or None for any.

    `flat` has the tokens' values end to end, and `distinct` each value once, in order of first appearance.
    """

    def __init__(self, y: OptionalLabels, name: str = "y") -> None:
        sequences = [s.tolist() if isinstance(s, np.ndarray) else s for s in iter_sequences(y, name)]
        self.name = name
        self.lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
        self.offsets = offsets_of(self.lengths)
        self.flat = list(chain.from_iterable(sequences))
        try:
            distinct = dict.fromkeys(self.flat)
            # A tensor is hashed by its address, so each token would have a label of its own.
            is_plain = not any(is_foreign(label) for value in distinct for label in _members(value))
        except TypeError:
            is_plain = False
        if not is_plain:
            self.flat = [self._hashable(value, token) for token, value in enumerate(self.flat)]
            distinct = dict.fromkeys(self.flat)
        self.distinct = Labels(distinct)
        self.single = [value for value in self.distinct.values if not is_open(value)]
        self.open = [value for value in self.distinct.values if is_open(value)]

    @cached_property
    def codes(self) -> Int32s:
        """Each token's position in `distinct`."""
        return np.fromiter(map(self.distinct.index.__getitem__, self.flat), np.int32, len(self.flat))

    def codes_in(self, labels: Labels) -> Int32s:
        """Each token's position in `labels`; -1 where its label is not among them."""
        return self.distinct.positions_in(labels)[self.codes]

    def first_place_of(self, value: Label) -> tuple[int, int]:
        """The sequence and the token at which one of `distinct` first occurs."""
        return locate(int(np.argmax(self.codes == self.distinct.index[value])), self.offsets)

    def emptied(self, dropped: Mask) -> "RawLabels":
        """With no tokens in the marked sequences, which keep their numbers."""
        if not dropped.any():
            return self
        sequences = zip(split(self.flat, self.offsets), dropped, strict=True)
        return RawLabels([[] if drop else labels for labels, drop in sequences], self.name)

    def refuse_open(self, hint: str = "") -> None:
        """Insist on exactly one label per token."""
        if self.open:
            value = self.open[0]
            shown = f"a missing label ({value!r})" if is_missing(value) else f"the set {set(value)!r}"
            raise self._error(shown, value, hint=hint)

    def refuse_unknown(self, labels: Labels) -> None:
        for value in self.distinct.values:
            for label in _members(value):
                if label not in labels.index:
                    raise self._error(repr(label), value, ", which is not a label of the model")

    def check_comparable(self, labels: Labels, name: str) -> None:
        """Refuse strings against numbers, which would quietly score zero."""
        sides = [label for value in self.distinct.values for label in _members(value)], labels.values
        kinds = [{isinstance(label, str) for label in side} for side in sides]
        if all(kinds) and kinds[0].isdisjoint(kinds[1]):
            own, other = (describe(as_builtin(side[0])) for side in sides)
            raise ValueError(
                f"{self.name} holds labels such as {own}, but {name} holds labels such as {other}. "
                "Convert them to one type."
            )

    def mentioned(self) -> list[Label]:
        """Every label that occurs, alone or in a set."""
        sets = [value for value in self.open if isinstance(value, frozenset)]
        for value in sets:
            if not value or any(map(is_missing, value)):
                rule = ", but a set must hold one label or more, and nothing missing"
                raise self._error(f"the set {set(value)!r}", value, rule)
        return [*self.single, *chain.from_iterable(sets)]

    def encode(self, labels: Labels) -> Targets:
        """A label that is not in `labels` becomes the empty set."""
        ids = self.distinct.positions_in(labels)
        set_ids: dict[frozenset[int], int] = {}
        for code in np.flatnonzero(ids < 0):
            value = self.distinct.values[code]
            members = labels.values if is_missing(value) else _members(value)
            known = frozenset(labels.index[label] for label in members if label in labels.index)
            ids[code] = (
                min(known) if len(known) == 1 else set_ids.setdefault(known, len(labels) + len(set_ids))
            )
        sets = np.zeros((len(set_ids), len(labels)), dtype=bool)
        for row, known in zip(sets, set_ids, strict=True):
            row[list(known)] = True
        return Targets(labels, self.offsets, ids[self.codes], sets)

    def _hashable(self, value: object, token: int) -> Label:
        value = as_native(value)
        try:
            frozen = (
                frozenset(map(as_builtin, value)) if isinstance(value, (Set, list, np.ndarray)) else value
            )
            hash(frozen)
        except TypeError:
            cause = f"A label must be hashable, but {self.name} has {describe(value)} at {PLACE}."
            raise InputTypeError(cause, *locate(token, self.offsets)) from None
        return frozen

    def _error(self, shown: str, value: Label, fault: str = "", hint: str = "") -> InputError:
        return InputError(
            f"{self.name} has {shown} at {PLACE}{fault}.", *self.first_place_of(value), hint=hint
        )


def is_open(value: object) -> bool:
    """Whether a token's value leaves its label in doubt."""
    return is_missing(value) or isinstance(value, frozenset)


def _members(value: Label) -> list[Label]:
    """The labels that a token's value names."""
    if isinstance(value, frozenset):
        return list(value)
    return [] if is_missing(value) else [value]


def fill_none_sequences(y: Any, lengths: Int64s) -> Any:
    """`y` with None for each token of a sequence that is None. All faults are left for RawLabels to refuse."""
    y = as_native(y)
    if not is_ordered_collection(y) or hasattr(y, "columns"):
        return y
    given = list(y)
    pairs = zip_longest(given, lengths[: len(given)].tolist(), fillvalue=0)
    return [[None] * length if labels is None else labels for labels, length in pairs]


def read_aligned(y: OptionalLabels, lengths: ArrayLike, name: str = "y") -> RawLabels:
    """Labels that pair up, token for token, with sequences of these lengths."""
    raw = RawLabels(y, name)
    check_same_lengths(lengths, raw.lengths, ("X", name))
    return raw
