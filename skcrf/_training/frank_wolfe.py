"""The structured SVM's trainers. _kernels/frank_wolfe.pxi derives their step."""

import numpy as np

from .._utils.types import Floats
from .ledger import State
from .online import Job, OnlineTrainer


class FrankWolfeStream(OnlineTrainer):
    """One step for each sequence of a batch. The steps of earlier batches stand, and all are averaged."""

    def __init__(self, job: Job, costs: Floats, C: float) -> None:
        super().__init__(job, costs)
        self.C = C
        self.solver = self.kernels.FrankWolfe(*self.learner_arguments(), C)
        self.start(self.solver)

    def visit_all(self) -> float:
        loss = super().visit_all()
        if self.solver.out_of_memory:
            raise MemoryError("The paths that the SVM keeps are too large for the memory left.")
        return loss

    def step(self) -> float:
        return self.C * self.visit_all()

    def state(self) -> State:
        return self.state_with(weights=self.flat(self.weights), lags=self.flat(self.lags))


class FrankWolfe(FrankWolfeStream):
    """It has converged when the duality gap is at most `tol` of the objective.

    The dual always starts at zero. Weights to start from are the solution until better ones are found.
    """

    def __init__(self, job: Job, costs: Floats, C: float) -> None:
        super().__init__(job, costs, C)
        self.best, self.least, self.gap = self.flat(self.weights), np.inf, np.inf
        if self.best.any():
            self._consider(self.weights)
        self.weights.fill(0)
        self._mean = self.pack(np.zeros(len(self.best)))

    def step(self) -> float:
        self.visit_and_average(self._mean)
        self._consider(self._mean)
        self.gap = max(self.least - self.solver.total_cost + self._penalty(self.flat(self.weights)), 0.0)
        self.converged = self.job.tol is not None and self.gap <= self.job.tol * self.least
        self.losses.append(self.least)
        return self.least

    def state(self) -> State:
        return self.state_with(weights=self.best)

    def _consider(self, packed: Floats) -> None:
        flat = self.flat(packed)
        objective = self.C * self.measure(packed) + self._penalty(flat)
        if objective < self.least:
            self.best, self.least = flat, objective

    def _penalty(self, flat: Floats) -> float:
        return float(np.einsum("i,i,i", self.scales, flat, flat)) / 2
