"""The loss of a whole corpus, as the optimiser on the client sees it."""

from functools import reduce

import numpy as np

from .._labels import accuracy_of
from .._training.conditioned import Hessians
from .._training.numeric import Diagnosis
from .._utils.types import Floats, Positions, Reals
from .cluster import Tree
from .shard import Shard, in_precision


class ShardedLoss:
    """A Loss. While the kernels work in single precision, vectors travel in it too."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        n_double, counts, squares, diagnoses = tree.sum(Shard.scales, None)
        self.diagnosis = reduce(Diagnosis.merge, diagnoses)
        self.bits = 64 if n_double else 32
        self.mean_squares = np.where(squares > 0, squares / np.maximum(counts, 1), 1)

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        value, gradient[:] = self._tree.sum(Shard.gradient, self._message(weights))
        return value

    def curvature(self, weights: Floats) -> Floats:
        return self._tree.sum(Shard.curvature, self._message(weights))[0] * self.mean_squares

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

    def _message(self, weights: Floats) -> Reals:
        return in_precision(weights, f"float{self.bits}")
