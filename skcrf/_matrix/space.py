"""What the columns of a SequenceMatrix mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils import pickled_in
from .._utils.types import Int32s, Mask
from .vocabulary import Vocabulary


@pickled_in("skcrf._matrix")
class Columns(NamedTuple):
    """The columns of one block. Hashed features and plain arrays have no names."""

    width: int = 0
    names: Vocabulary | None = None

    @classmethod
    def named(cls, names: Vocabulary) -> "Columns":
        return cls(len(names), names)

    @classmethod
    def side_by_side(cls, parts: Sequence["Columns"], first: int = 0) -> "Columns":
        """The block that these make together, whose first column has the number `first`."""
        parts = [part for part in parts if part.width]
        if len(parts) == 1:
            return parts[0]
        if all(part.names is None for part in parts):
            return cls(sum(part.width for part in parts))
        names = Vocabulary()
        for part in parts:
            names += part.names or Vocabulary(f"x{first + len(names) + i}" for i in range(part.width))
        return cls.named(names)

    def keep(self, marked: Mask) -> "Columns":
        columns = np.flatnonzero(marked)
        if len(columns) == self.width:
            return self
        return Columns(len(columns), None if self.names is None else self.names.take(columns))

    def positions_in(self, other: "Columns") -> Int32s:
        """Where each of these columns is among the others, or -1."""
        if self.names is not None and other.names is not None and not other.names.starts_with(self.names):
            return other.names.find_all(self.names)
        if self.width and self.width != other.width and (self.names is None or other.names is None):
            raise ValueError(
                f"X has {other.width} features, but the model has {self.width}, and they have no names to "
                "match them by."
            )
        return np.arange(self.width, dtype=np.int32)


@pickled_in("skcrf._matrix")
class FeatureSpace(NamedTuple):
    """The three blocks of columns, in the order in which they are numbered."""

    sparse: Columns = Columns()
    dense: Columns = Columns()
    edge: Columns = Columns()

    @property
    def width(self) -> int:
        return self.sparse.width + self.dense.width + self.edge.width

    def keep(self, sparse: Mask, edge: Mask) -> "FeatureSpace":
        """Only the sparse and edge columns that are marked."""
        return FeatureSpace(self.sparse.keep(sparse), self.dense, self.edge.keep(edge))

    def name(self, column: int) -> str:
        """The name of a column; `x7` for column 7 if it has none."""
        place = column
        for block in self:
            if place < block.width:
                return f"x{column}" if block.names is None else block.names[place]
            place -= block.width
        raise IndexError(f"There is no feature {column}.")

    def names(self) -> NDArray[np.object_]:
        return np.fromiter(map(self.name, range(self.width)), dtype=object, count=self.width)

    def check_matches(self, fitted: "FeatureSpace") -> None:
        """Refuse columns that mean something else than those a model was fitted on."""
        advice = "Transform X with the vectorizer that made the training data."
        if self.width != fitted.width:
            raise ValueError(f"X has {self.width} features, but the model expects {fitted.width}. {advice}")
        for kind, given, expected in zip(self._fields, self, fitted, strict=True):
            if given.width != expected.width:
                raise ValueError(
                    f"X has {given.width} {kind} features, but the model expects {expected.width}. {advice}"
                )
            if given.names and expected.names and given.names != expected.names:
                found, wanted = next(
                    (a, b) for a, b in zip(given.names, expected.names, strict=True) if a != b
                )
                raise ValueError(f"X has the feature {found!r} where the model has {wanted!r}. {advice}")
