"""What the columns of a SequenceMatrix mean."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._utils import pickled_in
from .._utils.types import Mask
from .columns import Columns
from .vocabulary import Vocabulary

USE_SAME_VECTORIZER = "Transform X with the vectorizer that made the training data."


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
            for part in block.parts:
                if place < part.width:
                    return f"x{column}" if part.names is None else part.names[place]
                place -= part.width
        raise IndexError(f"There is no feature {column}.")

    def names_of(self, columns: NDArray[np.integer]) -> list[str]:
        """As `name`, for many columns in rising order."""
        names: list[str] = []
        for first, part in Columns.side_by_side(self).placed_parts():
            own = columns[slice(*np.searchsorted(columns, [first, first + part.width]))].astype(np.int64)
            names += map("x{}".format, own.tolist()) if part.names is None else part.names.take(own - first)
        return names

    def names(self) -> NDArray[np.object_]:
        return np.fromiter(self.names_of(np.arange(self.width)), dtype=object, count=self.width)

    def columns_named(self, names: Iterable[str]) -> dict[str, list[int]]:
        """For each name, all the columns that `name` calls so."""
        columns: dict[str, list[int]] = {name: [] for name in names}
        wanted = Vocabulary(columns)
        numbers = [int(name[1:]) for name in columns if re.fullmatch(r"x(0|[1-9][0-9]{0,9})", name)]
        for first, part in Columns.side_by_side(self).placed_parts():
            if part.names is None:
                found = [number for number in numbers if first <= number < first + part.width]
            else:
                found = (first + np.flatnonzero(wanted.find_all(part.names) >= 0)).tolist()
            for column in found:
                columns[self.name(column)].append(column)
        return columns

    def check_matches(self, fitted: "FeatureSpace") -> None:
        """Refuse columns that mean something else than those a model was fitted on."""
        if self.width != fitted.width:
            _refuse(f"X has {self.width} features, but the model expects {fitted.width}.")
        for kind, given, expected in zip(self._fields, self, fitted, strict=True):
            if given.width != expected.width:
                _refuse(f"X has {given.width} {kind} features, but the model expects {expected.width}.")
            _check_parts(given, expected)


def _check_parts(given: Columns, expected: Columns) -> None:
    """A block in one part, such as a plain array, may stand for a union of the same width."""
    sides = [[part for part in block.parts if part.width] for block in (given, expected)]
    found, wanted = ([part.width for part in parts] for parts in sides)
    if len(found) > 1 and len(wanted) > 1 and found != wanted:
        _refuse(f"The parts of X have {found} features, but the model expects {wanted}.")
    if len(found) != len(wanted):
        # Version 0.1 made names up for the hashed part of a union, so only named parts can be compared.
        sides = [[part._replace(hashed_from=None) for part in parts] for parts in sides]
        bounds = list(pairwise(accumulate(found if len(found) > 1 else wanted, initial=0)))
        sides = [parts if len(parts) > 1 else [parts[0].between(*each) for each in bounds] for parts in sides]
    for own, other in zip(*sides, strict=True):
        if own.hashed_from and other.hashed_from and own.hashed_from != other.hashed_from:
            _refuse("X has features hashed from other templates than those of the model.")
        if (own.names and other.hashed_from is not None) or (other.names and own.hashed_from is not None):
            _refuse("Of X and the model, one has hashed features where the other has named ones.")
        if own.names and other.names and own.names != other.names:
            name, right = next((a, b) for a, b in zip(own.names, other.names, strict=True) if a != b)
            _refuse(f"X has the feature {name!r} where the model has {right!r}.")


def _refuse(cause: str) -> NoReturn:
    raise ValueError(f"{cause} {USE_SAME_VECTORIZER}")
