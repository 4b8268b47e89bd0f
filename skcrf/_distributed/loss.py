"""The loss of a whole corpus, as the optimiser on the client sees it."""

from functools import reduce

import numpy as np

from .._labels import accuracy_of
from .._matrix import Rows
from .._training.conditioned import Hessians
from .._training.core import Budget
from .._training.numeric import Diagnosis
from .._training.support import Support
from .._utils.types import Floats, Positions, Reals
from .cluster import Tree
from .shard import Shard, in_precision


class ShardedLoss:
    """A Loss. While the kernels work in single precision, vectors travel in it too."""

    def __init__(self, tree: Tree, n_tokens: int, support: Support) -> None:
        self._tree, self._n_tokens, self.budget = tree, n_tokens, Budget.of(n_tokens, support)
        self._n_passes = 0
        n_double, counts, squares, diagnoses = tree.sum(Shard.scales, None)
        self.diagnosis = reduce(Diagnosis.merge, diagnoses)
        self.bits = 64 if n_double else 32
        self.mean_squares = np.where(squares > 0, squares / np.maximum(counts, 1), 1)

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        value, gradient[:] = self._tree.sum(Shard.gradient, self._message(weights))
        return value

    def curvature(self, weights: Floats, n_swaps: int = 0) -> tuple[Floats, Rows]:
        diagonal, parts = self._tree.sum(Shard.curvature, (*self._message(weights), n_swaps / self._n_tokens))
        # Joined apart, since end_to_end would widen the values to double precision.
        values = np.concatenate([np.empty(0, dtype=np.float32), *(part.values for part in parts)])
        swaps = Rows.end_to_end([part._replace(values=None) for part in parts])
        return diagonal * self.mean_squares, swaps._replace(values=values)

    def refine(self) -> bool:
        before, self.bits = self.bits, 64
        return before != 64

    def starting_weights(self, c1: float, c2: float) -> Floats:
        """Each shard's own start, averaged by how often the shard has each feature."""
        weighted, counts = self._tree.sum(Shard.warm_up, (c1, c2))
        return weighted / np.maximum(counts, 1)

    def hessians_for(self, columns: Positions) -> Hessians:
        return lambda weights: self._tree.sum(Shard.panel_hessians, (columns, weights))

    def held_out_accuracy(self, weights: Floats) -> float:
        return accuracy_of(*self._tree.sum(Shard.held_out_hits, weights))

    def _message(self, weights: Floats) -> tuple[Reals, int]:
        self._n_passes += 1
        return in_precision(weights, f"float{self.bits}"), self._n_passes - 1
