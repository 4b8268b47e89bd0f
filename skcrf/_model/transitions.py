"""One value for each move that a path of labels can make."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.types import Mask


@dataclass(frozen=True, eq=False)
class Transitions:
    """Weights, barriers or marks for the moves between labels, into the first and out of the last.

    Barriers are the scores that constraints add: 0, or -inf where a move is forbidden.
    """

    table: NDArray[Any]  # (n_labels + 2, n_labels): a row from each label, then starts, then ends

    @classmethod
    def of(cls, between: ArrayLike, start: ArrayLike, end: ArrayLike) -> "Transitions":
        return cls(np.vstack([between, start, end]))

    @classmethod
    def full(cls, n_labels: int, value: float | bool = 0.0) -> "Transitions":
        return cls(np.full((n_labels + 2, n_labels), value))

    @classmethod
    def barring(cls, forbidden: Mask) -> "Transitions":
        """The barriers that forbid the moves marked in a table."""
        return cls(np.where(forbidden, -np.inf, 0.0))

    @property
    def between(self) -> NDArray[Any]:
        """From each label (row) to each label (column)."""
        return self.table[:-2]

    @property
    def start(self) -> NDArray[Any]:
        return self.table[-2]

    @property
    def end(self) -> NDArray[Any]:
        return self.table[-1]

    def parts(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.between, self.start, self.end

    def possible(self) -> "Transitions":
        """Marks on the moves that these scores do not forbid."""
        return Transitions(self.table > -np.inf)
