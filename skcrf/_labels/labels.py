"""The labels of a model, and those of its data as integers."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._matrix import offsets_of, split, take_runs
from .._utils import as_native, pickled_in
from .._utils.types import Floats, Int32s, Int64s, Mask, Positions


@pickled_in("skcrf._labels")
class SequenceList(list[Any]):
    """A list with an item per sequence. NumPy sees it as 1-D even if all items have the same length."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if dtype is not None and np.dtype(dtype) != object:
            return np.array(list(self), dtype=dtype)
        return np.fromiter(self, dtype=object, count=len(self))


@pickled_in("skcrf._labels")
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

    def decode(self, ids: NDArray[np.integer], offsets: Int64s) -> SequenceList:
        return SequenceList(split(self._objects.take(ids).tolist(), offsets))

    def decode_rows(self, ids: NDArray[np.integer]) -> list[list[Any]]:
        return self._objects[ids].tolist()

    def positions_in(self, other: "Labels") -> Int32s:
        return np.array([other.index.get(value, -1) for value in self.values], dtype=np.int32)


class Targets(NamedTuple):
    """What is known of each token's label. An id below len(labels) is that label; any other names a set."""

    labels: Labels
    offsets: Int64s
    ids: Int32s
    sets: Mask  # row k marks the labels that the id len(labels) + k permits

    def permitted(self) -> Mask:
        """For each id, the labels that it permits."""
        return np.vstack([np.eye(len(self.labels), dtype=bool), self.sets])

    def masks(self) -> Floats:
        """For each id, scores that shut out the labels it does not permit."""
        return np.where(self.permitted(), 0.0, -np.inf)

    def is_labelled(self) -> Mask:
        """For each token, whether anything is known of its label."""
        return np.append(np.ones(len(self.labels), dtype=bool), ~self.sets.all(axis=1))[self.ids]

    def count_hits(self, predicted: Int32s, sample_weight: Floats) -> tuple[float, float]:
        """The weight of the labelled tokens whose predicted label is permitted, and that of them all."""
        weights = np.repeat(sample_weight, np.diff(self.offsets)) * self.is_labelled()
        return float(weights[self.permitted()[self.ids, predicted]].sum()), float(weights.sum())

    def take(self, sequences: Positions) -> "Targets":
        offsets = offsets_of(np.diff(self.offsets)[sequences])
        return self._replace(offsets=offsets, ids=take_runs(self.ids, self.offsets, sequences))


def accuracy_of(hits: float, total: float) -> float:
    if not total:
        raise ValueError("There are no labelled tokens with a positive weight to score.")
    return hits / total


def as_builtin(label: Any) -> Any:
    """Python's own value for a scalar of NumPy, PyTorch or Arrow."""
    return label.item() if isinstance(label, np.generic) else as_native(label)
