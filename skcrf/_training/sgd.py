"""Stochastic gradient descent on the CRF's objective. _kernels/adagrad.pxi gives the step."""

import numpy as np

from .._utils.types import Floats
from .ledger import State
from .likelihood import margin_costs
from .loop import PERIOD, recent_gain
from .online import Job, OnlineTrainer

LEARNING_RATE = 0.3
# The squared gradients that a weight starts with. One that was trained elsewhere takes smaller first steps.
FRESH_SQUARES = 0.01
TRAINED_SQUARES = 1.0


class SGDStream(OnlineTrainer):
    """One pass over a batch. The penalties count once for the whole stream, as they do in the objective."""

    def __init__(self, job: Job, c1: float, c2: float, bits: int = 64) -> None:
        super().__init__(job, margin_costs(job.problem), bits)
        self.c1, self.c2 = c1, c2
        weights, squares = self.given("weights"), self.given("squares")
        unit = max(float(job.problem.sample_weight.mean()) ** 2, 1e-200)
        first = unit * np.where(weights != 0, TRAINED_SQUARES, FRESH_SQUARES)
        self.squares = self.pack(np.where(squares > 0, squares, first))
        self.squares[self.rates == 0] = 1
        self.slack = self.pack(
            np.where(weights != 0, np.sign(weights) * c1, self.given("slack").clip(-c1, c1))
        )
        gradient = self.pack(np.zeros(len(weights)))
        self.adagrad = self.kernels.AdaGrad(*self.learner_arguments(), gradient, self.squares, self.slack)
        self.adagrad.learning_rate, self.adagrad.l1, self.adagrad.l2 = LEARNING_RATE, c1, c2
        self.start(self.adagrad)

    def step(self) -> float:
        return self.visit_all()

    def state(self) -> State:
        return self._state_after(1, self.weights)

    def _state_after(self, n_passes: int, weights: Floats) -> State:
        """The squared gradients are scaled to one pass. Those of a long fit would make later steps too small."""
        slack = {"slack": self.flat(self.slack) * (self.c1 / self.adagrad.l1)} if self.c1 else {}
        return self.state_with(
            weights=self.flat(weights), squares=self.flat(self.squares) / n_passes, **slack
        )


class SGD(SGDStream):
    """Each epoch charges the penalties once more. The solution is a mean of recent weights.

    It has converged when the last PERIOD epochs gained on average less than `tol` of the objective.
    """

    def __init__(self, job: Job, c1: float, c2: float) -> None:
        # The noise of the steps dwarfs that of single precision, unless tol asks for more digits.
        greatest = max(c1, c2, *(np.abs(vector).max(initial=0) for vector in job.state.vectors.values()))
        is_rough = (job.tol is None or job.tol >= 1e-6) and greatest < 1e12
        super().__init__(job, c1, c2, 32 if is_rough and job.problem.suits_single_precision() else 64)
        self._n_passes = int(self.weights.any())  # weights to start from stand for one
        self._mean, self._solution = self.weights.copy(), self.weights

    def step(self) -> float:
        if self._n_passes:
            self._charge_penalties()
        self._n_passes += 1
        self.visit_and_average(self._mean)
        self._solution = np.where(self.weights != 0, self._mean, 0) if self.c1 else self._mean
        value = self.measure(self._solution) + self._penalty(self._solution)
        self.losses.append(value)
        if self.job.tol is not None:
            self.converged = abs(recent_gain(self.losses)) <= PERIOD * self.job.tol * value
        return value

    def state(self) -> State:
        return self._state_after(max(self._n_passes, 1), self._solution)

    def _charge_penalties(self) -> None:
        """Earlier charges fade, so that the noise of the first epochs decays as 1 / n^3 and not as 1 / n."""
        kept = self._n_passes / (self._n_passes + 2)
        self.adagrad.l1 *= kept
        self.adagrad.l2 *= kept
        self.slack *= kept
        self.adagrad.charge(self.c1, self.c2)

    def _penalty(self, weights: Floats) -> float:
        squares = np.einsum("i,i", weights, weights, dtype=np.float64)
        return float(self.c1 * np.abs(weights).sum(dtype=np.float64) + self.c2 * squares)
