"""The loss's curvature among the weights of numeric features, one label at a time.

A label's block is its weights for some columns, then those of the transitions into it from each label and from
the start. The transitions belong here because together they are an intercept, which can cancel a feature's offset.
A token with the values z, and the probability p of that label, adds p (1 - p) z z' to the block's Hessian.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._core import Lattices
from ..._utils import cut_evenly
from ..._utils.types import Floats, Int64s, Mask, Positions
from ..problem import Problem, Support
from .numeric import Usual, sample_of, values_at

OUTLYING = 20.0  # a value this many spreads from the centre is an outlier
_MIN_VARIANCE = 1e-5  # of a label at an ordinary token, so that a confident model still has curvature
_RIDGE = 1e-14  # as a share of the diagonal; about its rounding error
_MAX_ROUNDS = 6


def block_slots(support: Support, columns: Positions) -> Int64s:
    """For each label, where the weights of its block lie in the flat vector; -1 for those that do not exist."""
    n_labels, state, bounds = support.n_labels, support.state, support.bounds
    slots = np.full((len(columns), n_labels), -1, dtype=np.int64)
    for row, column in zip(slots, columns.tolist(), strict=True):
        if (dense := column - (len(state.indptr) - 1)) >= 0:
            row[:] = bounds[1] + dense * n_labels + np.arange(n_labels)
        else:
            places = np.arange(*state.indptr[column : column + 2])
            row[state.indices[places]] = places
    exists = support.transitions.table
    transitions = np.where(exists, bounds[3] + exists.cumsum().reshape(exists.shape) - 1, -1)
    return np.vstack([slots, transitions[: n_labels + 1]]).T


class BlockHessians:
    """Computes the Hessian of each label's block, at any weights.

    Ordinary tokens share one covariance, so that they cost little more than a gradient. Outlying ones are
    counted one by one: each dwarfs all the rest while its label is in doubt, and adds nothing once it is not.
    """

    def __init__(self, problem: Problem, columns: Positions) -> None:
        self._problem, self._columns = problem, columns
        matrix = problem.matrix
        n_cells = matrix.n_tokens * (len(columns) + problem.support.n_labels)
        self._cuts = cut_evenly(matrix._offsets, n_cells // 2**19 + 1)
        centre, spread, skips_zeros = Usual.of(sample_of(matrix, columns))
        reach = OUTLYING * np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1))
        self._origin = np.where(skips_zeros, 0, centre)
        self._outlying = np.zeros(matrix.n_tokens, dtype=bool)
        products, sums = np.zeros((len(columns), len(columns))), np.zeros(len(columns))
        for cut in self._cuts:
            tokens = np.arange(*matrix._offsets[list(cut)])
            values = values_at(matrix, tokens, columns)
            is_far = (np.abs(values - centre) > reach) & ~(skips_zeros & (values == 0))
            self._outlying[tokens] = is_far.any(axis=1)
            ordinary = values[~self._outlying[tokens]] - self._origin
            products += ordinary.T @ ordinary
            sums += ordinary.sum(axis=0)
        count = max(int(np.count_nonzero(~self._outlying)), 1)
        self._covariance = products / count - np.outer(sums, sums) / count**2

    def __call__(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each label's Hessian; and its diagonal for the centred columns, which shows when it has changed."""
        problem, n = self._problem, len(self._columns)
        n_labels, decoding_weights = problem.support.n_labels, problem.model(weights).decoding_weights
        hessians = np.zeros((n_labels, n + n_labels + 1, n + n_labels + 1))
        sums, centred = np.zeros((2, n_labels, n))
        by_predecessor = np.zeros((n_labels, n_labels + 1))
        for first, last in self._cuts:
            part = problem.matrix._between(first, last)
            tokens = np.arange(*problem.matrix._offsets[[first, last]])
            marginals = Lattices(decoding_weights, part, None, 1).marginals()[0]
            before = np.pad(np.roll(marginals, 1, axis=0), [(0, 0), (0, 1)])
            before[part._offsets[:-1]] = np.arange(n_labels + 1) == n_labels
            values, outlying = values_at(problem.matrix, tokens, self._columns), self._outlying[tokens]
            variances = (marginals * (1 - marginals)).clip(min=0) + _MIN_VARIANCE * ~outlying[:, None]
            variances *= np.repeat(problem.sample_weight[first:last], part.lengths)[:, None]
            if outlying.any():
                rows = np.hstack([values[outlying], before[outlying]])
                for hessian, own in zip(hessians, variances[outlying].T, strict=True):
                    hessian += (rows.T * own) @ rows
                centred += variances[outlying].T @ (values[outlying] - self._origin) ** 2
                variances[outlying] = 0
            sums += variances.T @ values
            by_predecessor += variances.T @ before
        for hessian, diagonal, own_sums, masses in zip(hessians, centred, sums, by_predecessor, strict=True):
            total = max(masses.sum(), 1e-300)
            means = np.hstack([np.tile(own_sums / total, (n_labels + 1, 1)), np.eye(n_labels + 1)])
            hessian += (means.T * masses) @ means
            hessian[:n, :n] += total * self._covariance
            diagonal += total * self._covariance.diagonal()
        return hessians, centred


class LabelBlock:
    """A quadratic model of the objective in one label's block. Vectors hold the weights at `slots`."""

    def __init__(self, slots: Int64s, hessian: Floats, c2: float) -> None:
        exists = slots >= 0
        self.slots, self.hessian = slots[exists], hessian[np.ix_(exists, exists)]
        diagonal = self.hessian.diagonal()
        np.fill_diagonal(self.hessian, np.where(diagonal > 0, diagonal, 1) + 2 * c2)
        self._factored: Mask | None = None

    def solve(self, vector: Floats, free: Mask) -> Floats:
        """Solve with the Hessian of the free weights, giving 0 for the others. `vector` may have several columns."""
        result = np.zeros(vector.shape)
        if free.any():
            if self._factored is None or (self._factored != free).any():
                self._factor, self._factored = _factorise(self.hessian[np.ix_(free, free)]), free.copy()
            result[free] = cho_solve(self._factor, vector[free], check_finite=False)
        return result

    def project(self, steps: Floats, free: Mask) -> Floats:
        """For each column, the step of the free weights alone that changes the scores most like it."""
        if not steps[~free].any():
            return steps
        return steps * free[:, None] + self.solve(self.hessian[:, ~free] @ steps[~free], free)

    def lasso(self, start: Floats, slope: Floats, c1: float) -> Floats:
        """Lower slope . d + d' H d / 2 + c1 |start + d|_1, and return start + d.

        Each round solves for given signs. It then holds at zero the weights that have crossed it, or if there
        are none, frees those that are pulled off it. This may cycle, so the best round is returned.
        """
        best, least, signs = start, 0.0, np.sign(start)
        for _ in range(_MAX_ROUNDS):
            step = np.where(signs == 0, -start, 0)
            step -= self.solve(slope + self.hessian @ step + c1 * signs, signs != 0)
            point, gradient = start + step, slope + self.hessian @ step
            change = step @ (slope + gradient) / 2 + c1 * (np.abs(point) - np.abs(start)).sum()
            if change <= least:
                best, least = point, change
            if (crossed := point * signs < 0).any():
                signs[crossed] = 0
            elif (pulled := (signs == 0) & (np.abs(gradient) > c1)).any():
                signs[pulled] = -np.sign(gradient[pulled])
            else:
                break
        return best


def _factorise(hessian: Floats) -> tuple[Floats, bool]:
    """Cholesky's factor, with the least ridge that makes up for rounding."""
    diagonal, ridge = hessian.diagonal().copy(), _RIDGE
    while True:
        np.fill_diagonal(hessian, diagonal * (1 + ridge))
        try:
            return cho_factor(hessian, check_finite=False)
        except np.linalg.LinAlgError:
            if ridge > 1:
                raise
            ridge *= 100
