"""L-BFGS for loss + c1 |w|_1 + c2 |w|^2, orthant-wise (OWL-QN) when c1 > 0.

It follows Nocedal and Wright, Numerical Optimization, algorithm 7.4, and Andrew and Gao (2007) for the L1
penalty. As there, `s` is a past step of the weights and `y` the change of the gradient that went with it.
Four things differ, and each saves passes over the data:
- The initial inverse Hessian is a diagonal, from the loss's curvature, and a full matrix for the weights that
  preconditioner.py chooses.
- The pairs (s, y) count only on the free weights: those that the L1 penalty does not hold at zero.
- Each pair is made conjugate to the one before it (Vlcek and Luksan, 2013), as an exact line search would do.
- The direction is held to the sign of steepest descent only where a weight is zero.
The two-loop recursion runs on inner products, so that it reads the long vectors only a few times. Each such
sweep is a call into _core/kernels/optimiser.pxi, which threads share.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol

import numpy as np

from ..._core.kernels import choose_kernels
from ..._utils import Threads, cut_evenly
from ..._utils.types import Floats, Int64s, Reals
from ..loop import PERIOD, one_blas_thread, recent_gain
from ..objective.likelihood import Budget, Samples
from .preconditioner import CURVATURE_FLOOR, ChunkedEntries, Preconditioner

MEMORY = 3
_RESCALE_AT = (0, 8, 24, 60)  # the iterations at which the curvature is measured
RESCALE_EVERY = 12  # if some values are large, as their units then keep changing
_MAX_TRIALS = 25
DEFAULT_TOL = 1e-4
# As a share of the objective. The default stop promises 1e-3, and the estimate can be half the truth.
_MAX_GAIN_LEFT = 4e-4
_ENTRIES_PER_CHUNK = 150  # the sweep over a chunk takes as long as this many entries of Hessian samples
_MAX_ASYMMETRY = 0.3  # between two pairs, as a cosine; on a quadratic there is none
_MIN_NEW_SHARE = 0.05  # of a pair's curvature, once it is conjugate
_FIRST_STEP = 0.3  # the share of the preconditioner's Newton step to try when there is no past step
# A relative gain that rounding could hide, in single and in double precision.
NOISE = {32: 1e-7, 64: 1e-15}


class Loss(Protocol):
    """A smooth function of a flat vector."""

    bits: int  # the precision that it now computes in
    mean_squares: Floats  # of the feature that each weight multiplies
    budget: Budget

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        """Return the value, and write the gradient."""

    def curvature(self, weights: Floats, n_samples: int = 0) -> tuple[Floats, list[Samples]]:
        """Estimates of the Hessian: its diagonal, and about `n_samples` rows of hessian_samples.pyx, in parts."""

    def refine(self) -> bool:
        """Go on in double precision; False if that is no change."""


def penalty_of(weights: Floats, c1: float, c2: float) -> float:
    return float(c2 * np.square(weights).sum() + (c1 and c1 * np.abs(weights).sum()))


def units_of(loss: Loss, curvature: Floats, c1: float, c2: float) -> Floats:
    """How many times as much curvature each weight has as it would if its feature were an indicator.

    That is the mean square of the values, until the model grows sure of the feature's tokens. Large values are
    barely penalised, so their curvature then falls much further than an indicator's, to what the penalties leave.
    """
    if (loss.mean_squares == 1).all():
        return loss.mean_squares
    ceiling = np.maximum(curvature + c1 * np.sqrt(loss.mean_squares), 1)
    return np.maximum(np.minimum(loss.mean_squares, ceiling), min(c2, 1))


def diagonal_scale(curvature: Floats, units: Floats, c2: float) -> Floats:
    """The diagonal of the initial inverse Hessian, up to a factor."""
    # To divide by the curvature (Jacobi's scaling) would be right for independent features. Real ones overlap,
    # so their steps add up and overshoot; its square root does better.
    # Curvature grows with how often a feature occurs and with the square of its values. The root is meant
    # for the first alone, so the squares are divided out before it and applied in full after it.
    return 1 / (np.sqrt((curvature + 2 * c2) / units + CURVATURE_FLOOR) * units)


def gain_left(values: list[float]) -> float:
    """Estimate the distance to the optimum, as the sum of gains that go on falling at their present rate."""
    period = 3 + len(values) ** 2 // 600  # a slow fit can stall for ten iterations, and then go on
    if len(values) <= 2 * period:
        return np.inf
    last, before = recent_gain(values, period), recent_gain(values[:-period], period)
    # Gains may drop suddenly for a while, so they are never taken to fall by more than half.
    return last * max(last / (before - last), 1) if last < before else np.inf


def has_levelled_off(values: list[float], tol: float) -> bool:
    """Whether PERIOD steps have gained less than `tol` of the objective, and the last fifth of all steps little more.

    A fit that is slow has far to go even when a few steps gain little.
    """
    return max(recent_gain(values), recent_gain(values, len(values) // 5) / 10) <= tol * values[-1]


class LBFGS:
    """A Trainer. It has converged when the objective has levelled off.

    Without a `tol`, it may stop sooner: where a preconditioner makes its progress steady, once little is left to gain.
    """

    def __init__(
        self, loss: Loss, start: Floats, c1: float, c2: float, tol: float | None, threads: Threads
    ) -> None:
        self.converged = not len(start)
        self.loss, self._c1, self._c2, self._threads = loss, float(c1), float(c2), threads
        self._tol = DEFAULT_TOL if tol is None else tol
        self._history = choose_kernels(16, loss.bits).History(len(start), MEMORY, c1, c2)
        self._ranges = self._cut(np.arange(self._history.n_chunks + 1))
        # Each holds weights and the loss's gradient.
        self._point, self._trial = np.empty((2, len(start))), np.empty((2, len(start)))
        self._preconditioner: Preconditioner | None = None
        self._has_large_values = loss.mean_squares.max(initial=0) > 10
        # Where the L1 penalty dominates, gains fall ever more slowly, and with large values they are erratic.
        self._stops_by_estimate = tol is None and c1 < 10 * c2 and not self._has_large_values
        self.tol = _MAX_GAIN_LEFT if self._stops_by_estimate else self._tol  # what a checkpoint says was met
        self.restart(start)

    def restart(self, weights: Floats) -> None:
        """Forget all steps, and go on from these weights."""
        self._pairs = np.empty(0, dtype=np.int64)
        self._point[0] = weights
        self._values = [self._value_here()]

    @property
    def value(self) -> float:
        """The objective at `solution()`."""
        return self._values[-1]

    def solution(self) -> Floats:
        return self._point[0]

    def step(self) -> float | None:
        with one_blas_thread(self.loss.budget.n_weights > 0):
            return self._step()

    def _step(self) -> float | None:
        n_steps = len(self._values) - 1
        is_due = n_steps in _RESCALE_AT or (self._has_large_values and n_steps % RESCALE_EVERY == 0)
        if is_due and not self._is_within(10 * _MAX_GAIN_LEFT):  # the last few steps would not repay it
            # At zero all labels tie, so there is no likeliest label for the others to compete with.
            self._rescale(self.loss.budget if self._point[0].any() else Budget())
        while (value := self._search()) is None:
            if self.loss.refine():
                self._values[-1] = self._value_here()
            elif len(self._pairs):
                self._pairs = self._pairs[:0]
            elif self._preconditioner:
                self._rescale(Budget())
            else:
                # Only the scaled gradient, which no past step has bent, says whether anything was left to gain.
                left = self._apply_initial_inverse(np.zeros(0), None)[0][0]
                self.converged = left <= max(self._tol / PERIOD, 1e-9) * max(self.value, 1)
                return None
            self._update_history(None)
        self._values.append(value)
        self._point, self._trial = self._trial, self._point
        slot = len(self._pairs) if len(self._pairs) < MEMORY else self._pairs[0]
        self._pairs = np.append(self._pairs, slot)[-MEMORY:]
        self._update_history(self._trial)
        self._make_conjugate()
        self.converged = has_levelled_off(self._values, self._tol) or self._is_within(_MAX_GAIN_LEFT)
        return value

    def _is_within(self, share: float) -> bool:
        """Whether the estimate can be trusted, and leaves at most this share of the objective to gain."""
        is_trusted = self._stops_by_estimate and self._preconditioner is not None
        return is_trusted and gain_left(self._values) <= share * self.value

    def _value_here(self) -> float:
        return self.loss(*self._point) + penalty_of(self._point[0], self._c1, self._c2)

    def _rescale(self, budget: Budget) -> None:
        # This frees memory for the curvature, as a new array takes none until it is written.
        self._preconditioner, self._trial = None, np.empty_like(self._point)
        weights = self._point[0]
        curvature, samples = self.loss.curvature(weights, budget.n_samples)
        units = units_of(self.loss, curvature, self._c1, self._c2)
        scale = diagonal_scale(curvature, units, self._c2)
        if self._c1:
            curvature[weights == 0] = 0  # most of these will stay at zero, so none is chosen
        self._preconditioner = Preconditioner.of(
            budget, curvature, units, scale, samples, self._c2, self._threads
        )
        if self._preconditioner:
            scale[self._preconditioner.places] = 0
        self._history.set_scale(scale)
        self._update_history(None)

    def _cut(self, work: Int64s) -> list[tuple[int, int]]:
        """A range of chunks for each thread, by the `work` before each chunk."""
        return cut_evenly(work, min(self._threads.count, self._history.n_chunks // 64))

    def _sweep(
        self, kernel: Callable[..., Any], *arguments: object, ranges: list[tuple[int, int]] | None = None
    ) -> Any:
        return reduce(
            operator.add, self._threads.map(lambda part: kernel(*part, *arguments), ranges or self._ranges)
        )

    def _update_history(self, before: Floats | None) -> None:
        self._products = self._sweep(self._history.move_to, before, self._point, self._pairs)

    def _make_conjugate(self) -> None:
        """Take from the newest pair what the one before it explains, if the objective is nearly quadratic."""
        products, new = self._products, len(self._pairs) - 1
        if new < 1 or not min(products[new - 1, new - 1], products[new, new]) > 0:
            return
        (old_old, old_new), (new_old, new_new) = products[new - 1 :, new - 1 : new + 1].tolist()
        is_symmetric = abs(old_new - new_old) < _MAX_ASYMMETRY * np.sqrt(old_old * new_new)
        if is_symmetric and 0 < old_new * new_old < (1 - _MIN_NEW_SHARE) * old_old * new_new:
            s_share, y_share = new_old / old_old, old_new / old_old
            self._sweep(self._history.subtract_pair, self._pairs[new], self._pairs[new - 1], s_share, y_share)
            products[new] -= s_share * products[new - 1]
            products[:, new] -= y_share * products[:, new - 1]

    def _find_direction(self) -> tuple[Floats, float]:
        """Run the two loops, up to the last sweep: return the shares of each s and of the direction so far."""
        m = len(self._pairs)
        s_y, s_descent = self._products[:, :m], self._products[:, m]
        usable = [i for i in range(m) if s_y[i, i] > 0]
        shares = np.zeros(m)
        for i in reversed(usable):
            shares[i] = (s_descent[i] - s_y[i] @ shares) / s_y[i, i]
        y_direction, y_y = self._apply_initial_inverse(shares, usable[-1] if usable else None)
        if not y_y > 0:
            length = max(float(np.sqrt(y_direction[m])), 1e-30)
            first_step = _FIRST_STEP / self._preconditioner.boost if self._preconditioner else 1 / length
            return 0 * shares, first_step
        factor = s_y[usable[-1], usable[-1]] / y_y
        for i in usable:
            shares[i] -= (factor * y_direction[i] + shares[:i] @ s_y[:i, i]) / s_y[i, i]
        return shares, factor

    def _apply_initial_inverse(self, shares: Floats, newest: int | None) -> tuple[Floats, float]:
        """With G the initial inverse Hessian, set the direction to G (descent - shares . y).

        Returns its products with each y and with the descent, and y . G y for the `newest` pair; 0 without one.
        """
        preconditioner, history, m = self._preconditioner, self._history, len(self._pairs)
        rest = (
            preconditioner.rest
            if preconditioner
            else ChunkedEntries.of_lengths(np.zeros(history.n_chunks, np.int64))
        )
        products = np.zeros(m + 2)

        def sweep(amounts: Reals) -> Floats:
            ranges = self._cut(rest.bounds + _ENTRIES_PER_CHUNK * np.arange(len(rest.bounds)))
            slot = 0 if newest is None else self._pairs[newest]
            sums = self._sweep(history.subtract_ys, self._pairs, shares, slot, rest, amounts, ranges=ranges)
            products[:] = sums[: m + 2]
            return sums[m + 2 :]

        if preconditioner:
            rows = history.read(preconditioner.places, self._pairs)
            free, descent, ys = rows[0] > 0, rows[1], rows[2:]
            vectors = np.array([descent - shares @ ys, 0 * descent if newest is None else ys[newest]])
            direction, y_y = preconditioner.solve(vectors, free, sweep)
            history.set_direction(preconditioner.places, direction)
            products += [*(ys @ direction), descent @ direction, y_y]
        else:
            sweep(np.zeros((0, 2), dtype=np.float32))
        return products[:-1], 0.0 if newest is None else products[-1]

    def _project(self, preconditioner: Preconditioner) -> Floats:
        """Redo the preconditioned weights of a trial with stop_at_zero. Returns the change in try_step's sums."""
        places = preconditioner.chosen
        weights, plain = self._point[0, places], self._trial[0, places]
        descent, direction = self._history.read(places, self._pairs)[1], self._history.get_direction(places)
        sides = np.where(weights != 0, weights, descent)
        self._trial[0, places] = projected = preconditioner.stop_at_zero(weights + direction, sides)
        penalties = [penalty_of(each, self._c1, self._c2) for each in (projected, plain)]
        return np.array([penalties[0] - penalties[1], descent @ (projected - plain)])

    def _search(self) -> float | None:
        """Backtrack until a step gains enough, and return the objective there; None if none does."""
        shares, factor = self._find_direction()
        before, pairs = self._values[-1], self._pairs
        noise = NOISE[self.loss.bits] * max(before, 1e-3)
        for _ in range(_MAX_TRIALS):
            sums = self._sweep(self._history.try_step, pairs, shares, factor, self._point[0], self._trial[0])
            if self._preconditioner and self._c1:
                sums += self._project(self._preconditioner)
            penalty, promised = sums.tolist()
            if abs(promised) <= noise:
                break
            value = self.loss(*self._trial) + penalty if promised > 0 else np.nan
            if value < before - 1e-4 * promised:
                return value
            # Go to the lowest point of the parabola that has the slope at 0 and the value at this step.
            factor = (
                min(max(promised / (2 * (value - before + promised)), 0.1), 0.5)
                if np.isfinite(value)
                else 0.2
            )
            pairs = pairs[:0]
        return None
