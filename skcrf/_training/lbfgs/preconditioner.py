"""The core: the thousand or so weights with the most curvature, for which L-BFGS starts from a full Hessian.

Frequent features overlap. Weight can move from a bias to the transitions, or from a suffix to its words, and
change little but the penalty. Steps that are scaled weight by weight crawl along such valleys. So with the
Hessian's estimate of swaps.pyx cut into the core C, the rest, and the block B between them, a vector (c, r) is
divided by block elimination, in which the diagonal D stands for the inverse of all that is left of the rest:

    z = C^-1 c          r' = D (r - B z)          c' = boost * z - C^-1 B.T r'

This is symmetric and positive definite however rough the estimate, so it changes the route and not the optimum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, lapack

from ..._core import Rows
from ..._utils.types import Floats, Mask
from ..problem import Support
from .hessian_samples import SplitHessian, add_mirror_image

MIN_TOKENS = 5000  # with fewer, passes cost less than the core
CURVATURE_FLOOR = 0.1  # added to every estimate, as a weight's curvature may grow quickly along a step
_MIN_CURVATURE = 1e-3
# Many weights of the rest act on a token at once, and their steps add up. Those of the core do not overshoot so.
_BOOST = 2.0
_RIDGE = 0.1  # as a share of the core's least curvature; it covers the error of sampling
_MIN_SHARE = 0.25  # of a weight's measured curvature, that the sample must give it
_MAX_ROUNDS = 3


class Budget(NamedTuple):
    """How large a core, and a sample of swaps for it, cost a small part of the passes that they save."""

    n_weights: int = 0
    n_swaps: int = 0

    @classmethod
    def of(cls, n_tokens: int, support: Support) -> "Budget":
        if n_tokens < MIN_TOKENS or support.n_dense:
            return cls()
        n_swaps = min(n_tokens * (support.n_labels + 24) // 160, max(30_000, n_tokens // 10), 250_000)
        return cls(min(500 + 15 * support.n_labels, n_swaps // 12, 1500), n_swaps)


class CoreValues(NamedTuple):
    """The core's part of the vectors of L-BFGS."""

    free: Mask
    descent: Floats
    ys: Floats


class Core:
    """`places` are its weights' positions in the flat vector. A vector of the rest is a whole flat vector."""

    def __init__(self, size: int, curvature: Floats, swaps: Rows, c2: float) -> None:
        self.places = np.sort(np.argpartition(curvature, -size)[-size:]).astype(np.int64)
        least = curvature[self.places].min() + CURVATURE_FLOOR
        # D is the root of an inverse curvature, so this keeps the two in proportion on any scale.
        self.boost = _BOOST * np.sqrt(least + 2 * c2)
        numbers = np.full(len(curvature), -1, dtype=np.int32)
        numbers[self.places] = np.arange(size)
        self._hessian, block = SplitHessian(swaps, numbers), np.zeros((size, size))
        self._hessian.add_core(block)
        add_mirror_image(block)
        # No swap touches a move between two labels that are never the likeliest, however curved it is.
        diagonal = np.maximum(block.diagonal() * (1 + 1e-6), _MIN_SHARE * curvature[self.places])
        np.fill_diagonal(block, diagonal + 2 * c2 + _RIDGE * least)
        self._inverse = _inverted(block)

    @classmethod
    def of(cls, most: int, curvature: Floats, swaps: Rows, c2: float) -> "Core | None":
        """None if there is no swap, or no weight has curvature."""
        size = min(most, int(np.count_nonzero(curvature > _MIN_CURVATURE)))
        return cls(size, curvature, swaps, c2) if size and len(swaps.indices) else None

    def divide(self, vector: Floats, free: Mask) -> Floats:
        """By the part of C that belongs to the free weights."""
        return self._zeroed(self._inverse @ (vector * free), ~free)

    def add_to_rest(self, core: Floats, rest: NDArray[np.float32]) -> None:
        """Add B @ core."""
        self._hessian.add_to_rest(core.astype(np.float32), rest)

    def from_rest(self, rest: NDArray[np.float32]) -> Floats:
        """B.T @ rest"""
        result = np.zeros(len(self.places), dtype=np.float32)
        self._hessian.add_to_core(rest, result)
        return result.astype(np.float64)

    def stop_at_zero(self, trial: Floats, sides: Floats) -> Floats:
        """The weights, with none past zero from its side. The others make up for those that stop there."""
        stopped, weights = sides == 0, trial
        for _ in range(_MAX_ROUNDS):
            if not (past := weights * sides < 0).any():
                break
            stopped |= past
            weights = self._zeroed(trial, stopped)
        return np.where(weights * sides > 0, weights, 0)

    def _zeroed(self, vector: Floats, marked: Mask) -> Floats:
        """The nearest vector, as C measures distance, that is zero where marked."""
        if not marked.any():
            return vector
        rows = self._inverse[marked]
        return np.where(marked, 0, vector - np.linalg.solve(rows[:, marked], vector[marked]) @ rows)


def _inverted(matrix: Floats) -> Floats:
    """Of a positive definite matrix, which is overwritten."""
    factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
    inverse = lapack.dpotri(factor, overwrite_c=True)[0].T  # one triangle of it, and zeros
    np.fill_diagonal(inverse, inverse.diagonal() / 2)
    add_mirror_image(inverse)
    return inverse
