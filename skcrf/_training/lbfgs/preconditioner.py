"""The preconditioner of L-BFGS: a full Hessian for the thousand or so weights with the most curvature.

Frequent features overlap. Weight can move from a bias to the transitions, or from a suffix to its words, and
change little but the penalty. Steps that are scaled weight by weight crawl along such valleys. So the estimate of
objective/hessian_samples.pyx is cut into the block C of the chosen weights, that of the rest, and the block B between
them. A vector (c, r) is solved by block elimination, with a diagonal D for the inverse of the Schur complement:

    z = C^-1 c          r' = D (r - B z)          c' = boost * z - C^-1 B.T r'

This is symmetric and positive definite however rough the estimate, so the optimum stays the same. With S and R
the samples' entries for the chosen weights and for the rest, B = R.T S. The sweep over the weights multiplies by R.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, lapack

from ..._core import Rows, offsets_of
from ..._utils import Threads, cut_range
from ..._utils.types import Floats, Int32s, Int64s, Mask, Reals
from ..objective import hessian_samples

CURVATURE_FLOOR = 0.1  # added to every estimate, as a weight's curvature may grow quickly along a step
_MIN_CURVATURE = 1e-3
# Many weights of the rest act on a token at once, and their steps add up. The chosen ones can take longer steps.
_BOOST = 2.0
_RIDGE = 0.1  # as a share of the least chosen curvature; it covers the error of sampling
_MIN_SHARE = 0.25  # the least share of a weight's measured curvature that C gives it
_MAX_ROUNDS = 3


class ChunkedEntries(NamedTuple):
    """R, sorted by the chunks of History in _core/kernels/optimiser.pxi."""

    bounds: Int64s  # of each chunk's entries
    cells: NDArray[np.uint32]  # the sample times the size of a chunk, plus the place in the chunk
    changes: Reals

    @classmethod
    def of_lengths(cls, lengths: Int64s) -> "ChunkedEntries":
        bounds = offsets_of(lengths)
        return cls(bounds, np.empty(bounds[-1], dtype=np.uint32), np.empty(bounds[-1], dtype=np.float32))


class Preconditioner:
    """`places` are the chosen weights' positions in the flat vector. The `samples` are overwritten.

    Curvatures are compared in their `units`, so that large values do not crowd out frequent features.
    """

    def __init__(
        self, size: int, curvature: Floats, samples: list[Rows], c2: float, units: Floats, threads: Threads
    ) -> None:
        self._threads = threads
        self.places = np.sort(np.argpartition(curvature / units, -size)[-size:]).astype(np.int64)
        least = (curvature[self.places] / units[self.places]).min() + CURVATURE_FLOOR
        # D is the root of an inverse curvature, so this keeps the two in proportion on any scale.
        self.boost = _BOOST * np.sqrt(least + 2 * c2)
        numbers = np.full(len(curvature), -1, dtype=np.int32)
        numbers[self.places] = np.arange(size)
        self._starts = offsets_of([len(rows.indptr) - 1 for rows in samples]).tolist()
        self._chosen, self.rest = self._split(samples, numbers)
        block = np.zeros((size, size))
        threads.map(
            lambda part: [hessian_samples.add_half_products(rows, block, *part) for rows in self._chosen],
            cut_range(size, threads.count, least=100),
        )
        hessian_samples.add_mirror_image(block)
        # The sampled Hessian misses transitions between labels that are never predicted.
        diagonal = np.maximum(block.diagonal() * (1 + 1e-6), _MIN_SHARE * curvature[self.places])
        np.fill_diagonal(block, diagonal + 2 * c2 + _RIDGE * least * units[self.places])
        self._inverse = _inverted(block)

    @classmethod
    def of(
        cls, max_size: int, curvature: Floats, samples: list[Rows], c2: float, units: Floats, threads: Threads
    ) -> "Preconditioner | None":
        """None if there are no samples, or no weight has curvature."""
        size = min(max_size, int(np.count_nonzero(curvature / units > _MIN_CURVATURE)))
        has_samples = any(len(rows.indices) for rows in samples)
        return cls(size, curvature, samples, c2, units, threads) if size and has_samples else None

    def _split(self, samples: list[Rows], numbers: Int32s) -> tuple[list[Rows], ChunkedEntries]:
        counts = np.array(
            self._threads.map(lambda rows: hessian_samples.count_by_chunk(rows, numbers), samples)
        )
        rest = ChunkedEntries.of_lengths(counts.sum(axis=0))
        ends = rest.bounds[:-1] + counts.cumsum(axis=0) - counts

        def split(k: int) -> Rows:
            return hessian_samples.split_samples(samples[k], self._starts[k], numbers, ends[k], *rest[1:])

        return self._threads.map(split, range(len(samples))), rest

    def divide(self, vector: Floats, free: Mask) -> Floats:
        """Solve with the part of C that belongs to the free weights."""
        return self._zeroed(self._inverse @ (vector * free), ~free)

    def to_samples(self, two_vectors: list[Floats]) -> Reals:
        """S times each vector, as two columns."""
        columns, starts = np.column_stack(two_vectors).astype(np.float32), self._starts
        result = np.empty((starts[-1], 2), dtype=np.float32)
        self._threads.map(
            lambda k: hessian_samples.multiply(self._chosen[k], columns, result[starts[k] :]),
            range(len(self._chosen)),
        )
        return result

    def from_samples(self, amounts: Floats) -> Floats:
        """S.T @ amounts"""

        def of_part(k: int) -> Reals:
            return hessian_samples.multiply_transposed(
                self._chosen[k], amounts[self._starts[k] :], len(self.places)
            )

        return np.sum(self._threads.map(of_part, range(len(self._chosen))), axis=0, dtype=np.float64)

    def stop_at_zero(self, trial: Floats, sides: Floats) -> Floats:
        """Stop each weight that would leave its orthant at zero, and move the others to make up for it."""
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
    """The inverse of a positive definite matrix, which is overwritten."""
    factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
    inverse = lapack.dpotri(factor, overwrite_c=True)[0].T  # one triangle of it, and zeros
    np.fill_diagonal(inverse, inverse.diagonal() / 2)
    hessian_samples.add_mirror_image(inverse)
    return inverse
