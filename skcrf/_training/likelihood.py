"""The CRF's loss without penalties, and its derivatives, summed over threads."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .._kernels import Kernels, aligned_zeros, choose_kernels, in_double_precision
from .._threads import Threads, cut_evenly
from .layout import Block, Layout
from .problem import Problem

Floats = NDArray[np.float64]


def margin_costs(problem: Problem) -> Floats | None:
    """Class weights as scores: log weight for each wrong label. A token with an open label adds none."""
    if problem.class_weight is None:
        return None
    n_labels = len(problem.class_weight)
    costs = np.zeros((n_labels + len(problem.targets.sets), n_labels))
    with np.errstate(divide="ignore"):
        costs[:n_labels] = np.log(problem.class_weight)[:, None]
    np.fill_diagonal(costs, 0)
    return costs


class LogLoss:
    """The weighted sum of -log p(labels | sequence), as a function of the flat weights.

    It starts in single precision where the data allow, which `refine` ends. Thread k always sums the
    same blocks in the same order, so that results repeat.
    """

    def __init__(self, problem: Problem, threads: Threads) -> None:
        self.problem, self.threads = problem, threads
        self._mean_squares = problem.mean_squares()
        kernels = choose_kernels(problem.support.n_labels, 32 if self._suits_single_precision() else 64)
        self.layout = Layout(problem, kernels)
        costs = margin_costs(problem)
        self._blocks = threads.map(lambda cut: self.layout.block(*cut, costs), self._cuts())
        self._blas = ThreadpoolController() if problem.support.n_dense else None
        self._use(kernels)

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        """Return the loss, and write its gradient."""
        return self._sum(weights, gradient, False)

    def curvature(self, weights: Floats) -> Floats:
        """An estimate of the Hessian's diagonal."""
        result = np.empty(len(weights))
        self._sum(weights, result, True)
        return result * self._mean_squares

    def refine(self) -> bool:
        """Go on in double precision; False if that is no change."""
        if self._kernels.dtype == np.float64:
            return False
        self._use(in_double_precision(self._kernels))
        return True

    def _suits_single_precision(self) -> bool:
        magnitudes = self._mean_squares, self.problem.sample_weight**2
        moderate = all(((values > 1e-12) & (values < 1e12)).all() for values in magnitudes)
        return moderate and self.problem.matrix.n_tokens > 2000

    def _cuts(self) -> list[tuple[int, int]]:
        """Blocks short enough for Ctrl-C to be quick, and for their dense features to stay in cache."""
        matrix, support = self.problem.matrix, self.problem.support
        work = support.n_labels**2 * (1 if matrix._edge is None else 10)
        size = max(64, min(2**15, 2**29 // work, 2**19 // (support.n_dense + 1)))
        return cut_evenly(
            matrix._offsets, (matrix.n_tokens // (size * self.threads.count) + 1) * self.threads.count
        )

    def _use(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._examples = [kernels.Examples(self.layout, block) for block in self._blocks]
        n_sums = min(self.threads.count, len(self._blocks))
        self._packed, *self._sums = (
            aligned_zeros(self.layout.size, kernels.dtype) for _ in range(1 + n_sums)
        )

    def _sum(self, weights: Floats, result: Floats, second_order: bool) -> float:
        self._packed[self.layout.slots] = weights

        def add_block(index: int) -> float:
            total = self._sums[index % len(self._sums)]
            if index < len(self._sums):
                total.fill(0)
            return self._add_block(self._blocks[index], self._examples[index], total, second_order)

        # Our threads are the only ones: BLAS's own would compete with them and with joblib's workers.
        with self._blas.limit(limits=1, user_api="blas") if self._blas else nullcontext():
            loss = sum(self.threads.map(add_block, range(len(self._blocks))))
        result[:] = sum(total[self.layout.slots] for total in self._sums)
        return loss

    def _add_block(self, block: Block, examples: Any, total: NDArray[Any], second_order: bool) -> float:
        likelihood = self._kernels.Likelihood(examples, second_order)
        if block.dense is None:
            return likelihood.add_derivatives(self._packed, total, None)
        with np.errstate(over="ignore", invalid="ignore"):  # the loss shows it, and the step is refused
            scores = (block.dense @ self.layout.dense_rows(self._packed)).astype(total.dtype, copy=False)
            loss = likelihood.add_derivatives(self._packed, total, scores)
            self.layout.dense_rows(total)[:] += scores.sum(axis=0) if second_order else block.dense.T @ scores
        return loss
