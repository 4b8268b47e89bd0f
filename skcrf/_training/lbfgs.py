"""L-BFGS for loss + c1 |w|_1 + c2 |w|^2, orthant-wise (OWL-QN) when c1 > 0."""

from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads

Floats = NDArray[np.float64]

MEMORY = 6
PERIOD = 10


class Loss(Protocol):
    """A smooth function of a flat vector."""

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        """Return the value, and write the gradient."""

    def curvature(self, weights: Floats) -> Floats:
        """An estimate of the Hessian's diagonal."""

    def refine(self) -> bool:
        """Compute more exactly from now on; False if that is not possible."""


class LBFGS:
    """A Trainer. It has converged when PERIOD steps gain less than `tol` of the objective."""

    def __init__(self, loss: Loss, start: Floats, c1: float, c2: float, tol: float, threads: Threads) -> None:
        self.loss, self.c1, self.c2, self.tol, self.converged = loss, c1, c2, tol, False
        self.weights = start
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        self.value, self.gradient = self._evaluate(start)
        self.values = [self.value]
        self.scale = 1 / np.sqrt(loss.curvature(start) + 2 * c2 + 1e-3)

    def solution(self) -> Floats:
        return self.weights

    def _evaluate(self, weights: Floats) -> tuple[float, Floats]:
        gradient = np.empty(len(weights))
        value = self.loss(weights, gradient) + self.c1 * np.abs(weights).sum() + self.c2 * weights @ weights
        return float(value), gradient + 2 * self.c2 * weights

    def step(self) -> float | None:
        x, g = self.weights, self.gradient
        slope = np.where(x != 0, g + self.c1 * np.sign(x), np.sign(g) * np.maximum(np.abs(g) - self.c1, 0))
        free = (x != 0) | (slope != 0)
        pairs = [(s, y) for s, y in ((s * free, y * free) for s, y in self.pairs) if s @ y > 0]
        direction, shares = -slope, []
        for s, y in reversed(pairs):
            shares.append(s @ direction / (s @ y))
            direction -= shares[-1] * y
        direction *= self.scale
        if pairs:
            s, y = pairs[-1]
            direction *= s @ y / (y @ (self.scale * y))
        else:
            direction /= np.linalg.norm(direction) or 1
        for s, y in pairs:
            direction += (shares.pop() - y @ direction / (s @ y)) * s
        for step in 0.5 ** np.arange(30):
            trial = x + step * direction
            if self.c1:
                trial[trial * np.where(x != 0, x, -slope) <= 0] = 0
            value, gradient = self._evaluate(trial)
            if value < self.value + min(1e-4 * slope @ (trial - x), 0):
                self.pairs.append((trial - x, gradient - g))
                self.weights, self.gradient, self.value = trial, gradient, value
                self.values.append(value)
                self.converged = (
                    len(self.values) > PERIOD and self.values[-PERIOD - 1] - value <= self.tol * value
                )
                return value
        if self.loss.refine():
            self.value, self.gradient = self._evaluate(x)
            return self.step()
        self.converged = bool(-slope @ direction <= 1e-9 * max(self.value, 1))
        return None
