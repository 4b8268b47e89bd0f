"""Training sequences as symbols and states, and the counts that their labels give."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._labels import Targets
from .._matrix import take_runs
from .._utils.types import Floats, Int32s, Int64s, Mask
from .symbols import Symbol
from .tables import Tables, shares


class SymbolCorpus(NamedTuple):
    """No sequence is empty, and every weight is positive."""

    symbols: list[Symbol]
    ids: Int32s
    targets: Targets
    sample_weight: Floats
    numbers: Int64s  # of each sequence in the user's X, for messages

    def take(self, marked: Mask) -> "SymbolCorpus":
        if marked.all():
            return self
        chosen = np.flatnonzero(marked)
        ids, targets = take_runs(self.ids, self.targets.offsets, chosen), self.targets.take(chosen)
        return SymbolCorpus(self.symbols, ids, targets, self.sample_weight[chosen], self.numbers[chosen])

    def token_weights(self) -> Floats:
        return np.repeat(self.sample_weight, np.diff(self.targets.offsets))

    def frequencies(self) -> Floats:
        return _sums(self.ids, self.token_weights(), len(self.symbols))

    def is_labelled(self) -> Mask:
        """For each sequence, whether every token has one label."""
        return np.maximum.reduceat(self.targets.ids, self.targets.offsets[:-1]) < len(self.targets.labels)

    def counts(self, has_ends: bool) -> Tables:
        """Starts and moves among single labels, and emissions, which a set shares evenly unless it holds all."""
        labels, offsets, n = self.targets.ids.astype(np.int64), self.targets.offsets, len(self.targets.labels)
        weights = self.token_weights()
        following = np.roll(labels, -1)
        counted = np.append(following[:-1] < n, False)[: len(labels)]
        following[offsets[1:] - 1], counted[offsets[1:] - 1] = n, has_ends
        counted &= labels < n
        moves = _sums((labels * (n + 1) + following)[counted], weights[counted], n * (n + 1))
        start = _sums(labels[offsets[:-1]], self.sample_weight, n)
        meaning = shares(self.targets.permitted().astype(np.float64), 1)
        meaning[n:][self.targets.sets.all(axis=1)] = 0
        by_id = sparse.csr_array((weights, (self.ids, labels)), shape=(len(self.symbols), len(meaning)))
        return Tables(start, moves.reshape(n, n + 1), by_id @ meaning)


def _sums(keys: NDArray[Any], weights: Floats, size: int) -> Floats:
    """The summed weight of each key below `size`."""
    return np.bincount(keys, weights, size)[:size].astype(np.float64)
