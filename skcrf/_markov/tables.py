"""The three tables of a hidden Markov model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._model import Transitions
from .._utils.types import Floats


class Tables(NamedTuple):
    """Counts, probabilities, their logarithms, or marks on them."""

    start: NDArray[Any]  # (n_states,)
    moves: NDArray[Any]  # (n_states, n_states + 1): to each state, then to the end (0 without ends)
    emissions: NDArray[Any]  # (n_symbols, n_states)

    def plus(self, other: "Tables") -> "Tables":
        return Tables(*map(np.add, self, other))

    def times(self, other: "Tables") -> "Tables":
        return Tables(*map(np.multiply, self, other))

    def normalised(self, possible: "Tables") -> "Tables":
        """Counts as probabilities. Where a state has no counts, all that is possible is equally likely."""
        return Tables(*map(shares, self, (0, 1, 0), possible))

    def log(self) -> "Tables":
        with np.errstate(divide="ignore"):
            return Tables(*map(np.log, self))

    def chain_scores(self, has_ends: bool) -> Transitions:
        """Logarithms as the transition, start and end scores of a chain."""
        end = self.moves[:, -1] if has_ends else np.zeros(len(self.start))
        return Transitions.of(self.moves[:, :-1], self.start, end)


def shares(counts: NDArray[Any], axis: int, fallback: ArrayLike = 1.0) -> Floats:
    """Counts that sum to 1 along an axis, with `fallback` in place of those that sum to 0."""
    totals = counts.sum(axis, keepdims=True)
    if not totals.all():
        counts = np.where(totals > 0, counts, fallback)
        totals = counts.sum(axis, keepdims=True)
    return counts / totals
