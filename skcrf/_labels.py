"""Users' labels to integers, and back."""

import numbers
from collections.abc import Iterable, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._rows import offsets_of, place_of, split, take_runs
from ._validation import describe, is_missing, iter_sequences


class SequenceList(list[Any]):
    """A list with an item per sequence. NumPy sees it as 1-D even if all items have the same length."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if dtype is not None and np.dtype(dtype) != object:
            return np.array(list(self), dtype=dtype)
        return np.fromiter(self, dtype=object, count=len(self))


class Labels:
    """The labels of a model, in the order of its columns."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)
        self.index = {value: position for position, value in enumerate(self.values)}
        self._objects = np.fromiter(self.values, dtype=object, count=len(self.values))

    @classmethod
    def in_order(cls, values: Iterable[Any]) -> "Labels":
        distinct = dict.fromkeys(values)
        try:
            return cls(sorted(distinct))
        except TypeError:
            return cls(sorted(distinct, key=lambda value: (type(value).__name__, repr(value))))

    def __len__(self) -> int:
        return len(self.values)

    def as_array(self) -> NDArray[Any]:
        """Numbers as such, and all else as objects: NumPy's strings would drop a final NUL."""
        kinds = {type(value) for value in self.values}
        if len(kinds) == 1 and issubclass(kinds.pop(), (numbers.Real, np.bool_)):
            return np.array(self.values)
        return self._objects.copy()

    def decode(self, ids: NDArray[np.integer], offsets: NDArray[np.int64]) -> SequenceList:
        return SequenceList(split(self._objects[ids].tolist(), offsets))

    def decode_rows(self, ids: NDArray[np.integer]) -> list[list[Any]]:
        return self._objects[ids].tolist()

    def positions_in(self, other: "Labels") -> NDArray[np.int32]:
        return np.array([other.index.get(value, -1) for value in self.values], dtype=np.int32)


class Targets(NamedTuple):
    """What is known of each token's label. An id below len(labels) is that label; any other names a set."""

    labels: Labels
    offsets: NDArray[np.int64]
    ids: NDArray[np.int32]
    sets: NDArray[np.bool_]  # row k marks the labels that the id len(labels) + k permits

    def permitted(self) -> NDArray[np.bool_]:
        """For each id, the labels that it permits."""
        return np.vstack([np.eye(len(self.labels), dtype=bool), self.sets])

    def masks(self) -> NDArray[np.float64]:
        """For each id, scores that shut out the labels it does not permit."""
        return np.where(self.permitted(), 0.0, -np.inf)

    def accuracy(self, predicted: NDArray[np.integer], sample_weight: NDArray[np.float64]) -> float:
        """The weighted share of tokens whose predicted label is permitted, among those not wholly open."""
        says_something = np.append(np.ones(len(self.labels), dtype=bool), ~self.sets.all(axis=1))
        weights = np.repeat(sample_weight, np.diff(self.offsets)) * says_something[self.ids]
        if not weights.any():
            raise ValueError("There are no labelled tokens with a positive weight to score.")
        return float(weights[self.permitted()[self.ids, predicted]].sum() / weights.sum())

    def take(self, sequences: NDArray[Any]) -> "Targets":
        offsets = offsets_of(np.diff(self.offsets)[sequences])
        return self._replace(offsets=offsets, ids=take_runs(self.ids, self.offsets, sequences))


class RawLabels:
    """Label sequences, read once. A token may hold a label, a set of labels, or None for any."""

    def __init__(self, y: Any, name: str = "y") -> None:
        sequences = [s.tolist() if isinstance(s, np.ndarray) else s for s in iter_sequences(y, name)]
        self.name = name
        self.offsets = offsets_of([len(sequence) for sequence in sequences])
        self.flat = list(chain.from_iterable(sequences))
        try:
            distinct = dict.fromkeys(self.flat)
        except TypeError:
            self.flat = [self._hashable(value, token) for token, value in enumerate(self.flat)]
            distinct = dict.fromkeys(self.flat)
        self.single = [value for value in distinct if not (is_missing(value) or isinstance(value, frozenset))]
        self.open = [value for value in distinct if is_missing(value) or isinstance(value, frozenset)]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def emptied(self, dropped: NDArray[np.bool_]) -> "RawLabels":
        """With no tokens in the marked sequences, which keep their numbers."""
        sequences = zip(split(self.flat, self.offsets), dropped, strict=True)
        return RawLabels([[] if drop else labels for labels, drop in sequences], self.name)

    def _hashable(self, value: Any, token: int) -> Any:
        try:
            frozen = frozenset(value) if isinstance(value, (Set, list, np.ndarray)) else value
            hash(frozen)
        except TypeError:
            place = place_of(token, self.offsets)
            raise TypeError(
                f"A label must be hashable, but {self.name} has {describe(value)} at {place}."
            ) from None
        return frozen

    def place_of(self, value: Any) -> str:
        token = next(
            token
            for token, item in enumerate(self.flat)
            if item is value or (not is_missing(item) and not is_missing(value) and item == value)
        )
        return place_of(token, self.offsets)

    def refuse_open(self, advice: str = "") -> None:
        """Insist on exactly one label per token."""
        for value in self.open[:1]:
            shown = (
                f"the set {set(value)!r}" if isinstance(value, frozenset) else f"a missing label ({value!r})"
            )
            raise ValueError(f"{self.name} has {shown} at {self.place_of(value)}.{advice}")

    def mentioned(self) -> list[Any]:
        """Every label that occurs, alone or in a set."""
        sets = [value for value in self.open if isinstance(value, frozenset)]
        for value in sets:
            if not value or any(map(is_missing, value)):
                raise ValueError(
                    f"{self.name} has the set {set(value)!r} at {self.place_of(value)}, but a set must hold one "
                    "label or more, and nothing missing."
                )
        return [*self.single, *chain.from_iterable(sets)]

    def refuse_unknown(self, labels: Labels) -> None:
        for value in [*self.single, *(value for value in self.open if isinstance(value, frozenset))]:
            for label in value if isinstance(value, frozenset) else [value]:
                if label not in labels.index:
                    raise ValueError(
                        f"{self.name} has {label!r} at {self.place_of(value)}, which is not a label of the model."
                    )

    def encode(self, labels: Labels) -> Targets:
        """A label that is not in `labels` becomes the empty set."""
        id_of = dict(labels.index)
        set_ids: dict[frozenset[int], int] = {}
        everything = frozenset(range(len(labels)))
        for value in [*self.open, *(value for value in self.single if value not in labels.index)]:
            members = value if isinstance(value, frozenset) else [value]
            ids = (
                everything
                if is_missing(value)
                else frozenset(labels.index.get(m, -1) for m in members) - {-1}
            )
            id_of[value] = min(ids) if len(ids) == 1 else set_ids.setdefault(ids, len(labels) + len(set_ids))
        sets = np.zeros((len(set_ids), len(labels)), dtype=bool)
        for row, ids in zip(sets, set_ids, strict=True):
            row[list(ids)] = True
        flat_ids = np.fromiter(map(id_of.__getitem__, self.flat), dtype=np.int32, count=len(self.flat))
        return Targets(labels, self.offsets, flat_ids, sets)
