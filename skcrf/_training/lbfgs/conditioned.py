"""L-BFGS for numeric features that have an offset, outliers or strong correlation.

The objective is that of lbfgs.py. The method differs in what such features need, which would slow other fits:
- The initial Hessian is a full matrix for each per-label block of hessian.py, and a diagonal only elsewhere.
- Under an L1 penalty a block takes a proximal step in that metric. To stop one of its weights at zero, as
  OWL-QN does, would upset the balance between large values that cancel.
- The line search also lengthens steps (weak Wolfe conditions), as an outlier puts a near kink in the loss.
- A plateau ends the fit only if a fresh Hessian is much like the last, and its Newton step would gain little.
- Outliers, and large values that cancel, get double precision from the start.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FeatureSpace
from ..._utils import Threads
from ..._utils.types import Floats, Mask, Positions
from ..loop import PERIOD
from ..problem import Problem, Support
from .hessian import BlockHessians, LabelBlock, block_slots
from .lbfgs import (
    DEFAULT_TOL,
    LBFGS,
    NOISE,
    RESCALE_EVERY,
    Loss,
    diagonal_scale,
    has_levelled_off,
    penalty_of,
    units_of,
)
from .numeric import Diagnosis, Fault, describe_faults, diagnose, warn_of_faults

MAX_CELLS = 2**25  # of all blocks' Hessians together
MAX_GAIN_LEFT = 0.01  # a fit warns if it seems to have more than this share of the objective left to gain
_MEMORY = 8
_DIAGONAL_SHARE = 0.2  # brings the diagonal's steps to the scale of Newton's
_GREAT_CHANGE = 10.0  # once a curvature changes by this factor, past steps mislead
_MAX_TRIALS = 60

Pair = tuple[Floats, Floats]  # s and y, as in lbfgs.py
Hessians = Callable[[Floats], tuple[Floats, Floats]]  # as BlockHessians


class Conditioning:
    """Chooses the optimiser for some data, and warns of the features that neither can cope with."""

    def __init__(
        self,
        name: str,
        diagnosis: Diagnosis,
        space: FeatureSpace,
        support: Support,
        hessians_for: Callable[[Positions], Hessians],
    ) -> None:
        faults = diagnosis.of_kinds([Fault.OUTLIERS, Fault.OFFSET, Fault.CORRELATED])
        room = max(math.isqrt(MAX_CELLS // support.n_labels) - support.n_labels - 1, 0)
        first_edge = space.width - space.edge.width
        columns = [column for column in dict.fromkeys([*faults, *diagnosis.columns]) if column < first_edge]
        covered = set(columns[:room])
        beyond = {c: fault for c, fault in faults.items() if c not in covered or c in diagnosis.hopeless}
        warn_of_faults(name, beyond, space)
        self.is_needed = bool(faults)
        if self.is_needed:
            chosen = np.array(sorted(covered), dtype=np.int64)
            self.slots, self.hessians = block_slots(support, chosen), hessians_for(chosen)
            self.suspects = describe_faults(faults, space)
            self.has_outliers = Fault.OUTLIERS in faults.values()
            self.needs_double_precision = diagnosis.needs_double_precision

    @classmethod
    def of(cls, name: str, problem: Problem) -> "Conditioning":
        hessians_for = partial(BlockHessians, problem)
        return cls(name, diagnose(problem), problem.matrix._space, problem.support, hessians_for)

    def optimiser(
        self, loss: Loss, start: Floats, c1: float, c2: float, tol: float | None, threads: Threads
    ) -> "Optimiser":
        if self.is_needed:
            return ConditionedLBFGS(loss, self, start, c1, c2, DEFAULT_TOL if tol is None else tol)
        return LBFGS(loss, start, c1, c2, tol, threads)


class Point(NamedTuple):
    weights: Floats
    gradient: Floats  # of all but the L1 penalty
    value: float


class ConditionedLBFGS:
    """A Trainer. It starts from zero if that is better than `start`, as it is after a change of units."""

    def __init__(
        self, loss: Loss, conditioning: Conditioning, start: Floats, c1: float, c2: float, tol: float
    ) -> None:
        self.loss, self.tol, self.suspects = loss, tol, conditioning.suspects
        self._conditioning, self._c1, self._c2 = conditioning, float(c1), float(c2)
        self._in_block = np.zeros(len(start), dtype=bool)
        self._in_block[conditioning.slots[conditioning.slots >= 0]] = True
        n_labels = len(conditioning.slots)
        features = conditioning.slots.T[: -n_labels - 1]
        self._whole_rows = features[(features >= 0).all(axis=1)]
        if conditioning.needs_double_precision:
            loss.refine()
        self.restart(start)
        if start.any() and not self.value <= self._evaluate(np.zeros(len(start))).value:
            self.restart(np.zeros(len(start)))

    def restart(self, weights: Floats) -> None:
        """Forget all steps, and go on from these weights."""
        self.converged = False
        self._point = self._evaluate(weights.copy())
        self._values = [self._point.value]
        # A small model can afford to remember more.
        self._pairs: deque[Pair] = deque(maxlen=_MEMORY * (3 if len(weights) < 2**16 else 1))
        self._curvatures: Floats | None = None
        self._is_stale, self._plateau_from = False, 0
        self._factor = 1.0  # the last one on the initial inverse Hessian

    @property
    def value(self) -> float:
        """The objective at `solution()`."""
        return self._point.value

    def solution(self) -> Floats:
        return self._point.weights

    def step(self) -> float | None:
        n_steps = len(self._values) - 1
        every = 4 if self._conditioning.has_outliers else RESCALE_EVERY
        if self._is_stale or n_steps == 3 or n_steps % every == 0:
            self._measure()
        found = self._search()
        if found is None:
            if self.loss.refine():
                self._point = self._evaluate(self._point.weights)
            self._measure()
            self._pairs.clear()
            found = self._search()
        if found is None:
            self.converged = self._gain_left(self._blocks) <= max(MAX_GAIN_LEFT, self.tol)
            return None
        self._pairs.append((found.weights - self._point.weights, found.gradient - self._point.gradient))
        self._point = found = self._centre(found)
        self._values.append(found.value)
        self.converged = False
        if n_steps + 1 - self._plateau_from >= PERIOD and has_levelled_off(self._values, self.tol):
            # An outlier makes each label's block stiff, and so hides what labels could gain by moving together.
            self.converged = (
                not self._measure() and self._gain_left(self._blocks_of(self._ordinary)) <= self.tol
            )
            self._plateau_from = len(self._values) - 1 - PERIOD // 2
        return found.value

    def _evaluate(self, weights: Floats) -> Point:
        gradient = np.empty(len(weights))
        value = self.loss(weights, gradient) + penalty_of(weights, self._c1, self._c2)
        return Point(weights, gradient + 2 * self._c2 * weights, value)

    def _centre(self, point: Point) -> Point:
        """Shift each feature's weights for all labels by the number that minimises the penalty.

        Such a shift leaves the loss unchanged. The blocks miss this direction, as each holds only one label.
        """
        c1, c2, rows = self._c1, self._c2, point.weights[self._whole_rows]
        n_labels = rows.shape[1]
        if c2:  # the median formula of Li and Osher (2009)
            pulls = c1 / (2 * c2) * np.linspace(-1, 1, n_labels + 1)
            shifts = np.median(np.hstack([rows, rows.mean(axis=1, keepdims=True) + pulls]), axis=1)
        else:
            shifts = np.clip(0, *np.sort(rows).T[[(n_labels - 1) // 2, n_labels // 2]])
        weights, gradient, centred = point.weights.copy(), point.gradient.copy(), rows - shifts[:, None]
        weights[self._whole_rows] = centred
        gradient[self._whole_rows] -= 2 * c2 * shifts[:, None]
        return Point(weights, gradient, point.value + penalty_of(centred, c1, c2) - penalty_of(rows, c1, c2))

    def _measure(self) -> bool:
        """Renew the initial Hessian. Returns whether it has changed greatly."""
        (self._ordinary, outlying), curvatures = self._conditioning.hessians(self._point.weights)
        self._blocks = self._blocks_of(self._ordinary + outlying)
        diagonal, _ = self.loss.curvature(self._point.weights)
        units = units_of(self.loss, diagonal, self._c1, self._c2)
        self._scale = _DIAGONAL_SHARE * diagonal_scale(diagonal, units, self._c2)
        before, self._curvatures = self._curvatures, np.log(curvatures.clip(min=1e-300) + 2 * self._c2)
        self._is_stale = False
        has_changed = before is None or (np.abs(self._curvatures - before) > np.log(_GREAT_CHANGE)).any()
        if has_changed:
            self._pairs.clear()
            self._plateau_from = len(self._values) - 1
        return bool(has_changed)

    def _blocks_of(self, hessians: Floats) -> list[LabelBlock]:
        return [LabelBlock(*pair, self._c2) for pair in zip(self._conditioning.slots, hessians, strict=True)]

    def _gain_left(self, blocks: list[LabelBlock]) -> float:
        """About what share of the objective a Newton step in these blocks would gain."""
        trial = self._proximal_step(blocks, self._point.gradient, 1, self._point.weights)
        return self._linear_gain(trial) / 2 / max(self.value, 1)

    def _linear_gain(self, trial: Floats) -> float:
        """What a move to `trial` gains if the smooth part of the objective is linear."""
        weights, gradient, _ = self._point
        return float(gradient @ (weights - trial) + self._c1 * (np.abs(weights) - np.abs(trial)).sum())

    def _divide(self, vector: Floats, free: Mask) -> Floats:
        """Solve with the initial Hessian of the free weights."""
        result = self._scale * vector * free
        for block in self._blocks:
            result[block.slots] = block.solve(vector[block.slots], free[block.slots])
        return result

    def _path(self, pairs: list[Pair]) -> Callable[[float], Floats]:
        """The weights after a step of any length. Under an L1 penalty the path bends where one reaches zero."""
        (weights, gradient, _), c1 = self._point, self._c1
        if not c1:
            direction, _ = self._two_loops(-gradient, np.ones(len(weights), dtype=bool), pairs)
            return lambda step: weights + step * direction
        signs = np.sign(np.where(weights != 0, weights, gradient.clip(-c1, c1) - gradient))
        # Among dependent features the minimum for the present signs can lie any distance off, and past steps
        # would correct a move that is never made. So a proximal step chooses a block's signs first.
        guess = self._proximal_step(self._blocks, gradient, self._factor, weights)
        signs[self._in_block] = np.sign(guess[self._in_block])
        free = signs != 0
        descent = -(gradient + c1 * signs) * free
        direction, factor = self._two_loops(descent, free, self._restrict(pairs, free))
        correction = direction / factor - self._divide(descent, free)  # what the past steps add
        slope, self._factor = gradient.copy(), factor
        for block in self._blocks:
            slope[block.slots] -= block.hessian @ correction[block.slots]

        def bent(step: float) -> Floats:
            trial = weights + step * direction
            trial[trial * signs <= 0] = 0
            return np.where(
                self._in_block, self._proximal_step(self._blocks, slope, step * factor, guess), trial
            )

        return bent

    def _proximal_step(self, blocks: list[LabelBlock], slope: Floats, length: float, guess: Floats) -> Floats:
        """The weights once each block has taken this share of Newton's step. `guess` may be near them."""
        weights = self._point.weights.copy()
        for block in blocks:
            at = block.slots
            weights[at] = block.lasso(weights[at], length * slope[at], length * self._c1, guess[at])
        return weights

    def _restrict(self, pairs: list[Pair], free: Mask) -> list[Pair]:
        """Past steps, as if only the free weights had made them."""
        if not pairs:
            return []
        steps = np.array([s for s, _ in pairs])
        for block in self._blocks:
            steps[:, block.slots] = block.project(steps[:, block.slots].T, free[block.slots]).T
        steps *= free
        return [(s, y * free) for s, (_, y) in zip(steps, pairs, strict=True)]

    def _two_loops(self, descent: Floats, free: Mask, pairs: list[Pair]) -> tuple[Floats, float]:
        """The quasi-Newton direction on the free weights, and its factor on the initial inverse Hessian."""
        usable = [(s, y, s_y) for s, y in pairs if (s_y := s @ y) > 0]
        direction, shares, factor = descent.copy(), [], 1.0
        for s, y, s_y in reversed(usable):
            shares.append(s @ direction / s_y)
            direction -= shares[-1] * y
        if usable:
            _, y, s_y = usable[-1]
            factor = min(max(float(s_y) / max(float(y @ self._divide(y, free)), 1e-300), 0.01), 100)
        direction = factor * self._divide(direction, free)
        for (s, y, s_y), share in zip(usable, reversed(shares), strict=True):
            direction += (share - y @ direction / s_y) * s
        return direction, factor

    def _search(self) -> Point | None:
        """A point that gains enough, and if possible one where the descent has eased; None if there is none."""
        (weights, _, before), path = self._point, self._path(list(self._pairs))
        step, too_short, too_long, best = 1.0, 0.0, math.inf, None
        for _ in range(_MAX_TRIALS):
            trial = path(step)
            promised = self._linear_gain(trial)
            if abs(promised) <= NOISE[self.loss.bits] * max(before, 1e-3):
                break
            point = self._evaluate(trial) if promised > 0 else None
            if point and point.value < min(before - 1e-4 * promised, best.value if best else math.inf):
                best, too_short = point, step
                if (point.gradient + self._c1 * np.sign(trial)) @ (weights - trial) <= 0.9 * promised:
                    break
            else:
                too_long = step
            if too_long - too_short < 1e-9 * too_short:
                break
            step = min((too_short + too_long) / 2, 4 * too_short) if best else step / 4
        self._is_stale = not 0.05 < too_short < 20
        return best


Optimiser = LBFGS | ConditionedLBFGS
