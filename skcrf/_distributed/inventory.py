"""The features of a part of the corpus, and how those of two parts merge."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .._matrix import Columns, FeatureSpace, SequenceMatrix, Vocabulary
from .._utils.types import Int32s, Int64s


class Tally(NamedTuple):
    """The columns of one block, and how often each named one occurs."""

    columns: Columns
    counts: Int64s

    @classmethod
    def of(cls, columns: Columns, indices: Int32s | None = None) -> "Tally":
        if indices is None or not columns.names:
            return cls(columns, np.zeros(len(columns.names or ()), dtype=np.int64))
        return cls(columns, np.bincount(indices, minlength=len(columns.names)))

    def merge(self, other: "Tally") -> "Tally":
        """New names go after the known ones, as they would if one process read both parts."""
        if not other.columns.names:
            return self
        names = self.columns.names or Vocabulary()
        places = names.find_all(other.columns.names)
        new = np.flatnonzero(places < 0)
        places[new] = np.arange(len(names), len(names) + len(new))
        counts = np.append(self.counts, np.zeros_like(new))
        counts[places] += other.counts
        return Tally(Columns.named(names + other.columns.names.take(new)), counts)

    def frequent(self, min_count: int) -> Columns:
        if min_count == 1 or not self.columns.names:
            return self.columns
        return Columns.named(self.columns.names.take(np.flatnonzero(self.counts >= min_count)))


class Inventory(NamedTuple):
    """What some partitions hold."""

    sparse: Tally
    dense: Tally
    edge: Tally
    shapes: dict[str, tuple[int, str]]  # what must agree everywhere: its size, and where that was seen

    @classmethod
    def of(cls, matrix: SequenceMatrix, where: str) -> "Inventory":
        space, edge = matrix._space, None if matrix._edge is None else matrix._edge.indices
        tallies = (
            Tally.of(space.sparse, matrix._sparse.indices),
            Tally.of(space.dense),
            Tally.of(space.edge, edge),
        )
        return cls(*tallies, _shapes(space, where))

    @classmethod
    def of_space(cls, space: FeatureSpace, where: str) -> "Inventory":
        sparse, dense, edge = map(Tally.of, space)
        return cls(sparse, dense, edge, _shapes(space, where))

    def merge(self, other: "Inventory") -> "Inventory":
        for what, (size, where) in other.shapes.items():
            known, known_where = self.shapes.get(what, (size, where))
            if size != known:
                raise ValueError(f"{what} is {known} in {known_where}, but {size} in {where}.")
        return Inventory(
            self.sparse.merge(other.sparse),
            self.dense.merge(other.dense),
            self.edge.merge(other.edge),
            other.shapes | self.shapes,
        )

    def space(self, min_count: int) -> FeatureSpace:
        return FeatureSpace(
            self.sparse.frequent(min_count), self.dense.columns, self.edge.frequent(min_count)
        )


def _shapes(space: FeatureSpace, where: str) -> dict[str, tuple[int, str]]:
    lengths = Counter(name.rpartition(":")[0] for name in space.dense.names or ())
    sizes = {f"The length of the vector {key!r}": length for key, length in lengths.items()}
    for kind, block in zip(space._fields, space, strict=True):
        sizes[f"The number of {kind} features without names"] = 0 if block.names else block.width
    return {what: (size, where) for what, size in sizes.items()}
