"""The trainers that learn from their mistakes: the perceptron, passive-aggressive and AROW."""

from typing import TYPE_CHECKING

import numpy as np

from .ledger import State
from .online import Job, OnlineTrainer

if TYPE_CHECKING:
    from .._kernels.interface import Learner

# Training has stalled when some epochs together gain no more than this share of the first one's loss.
LEAST_GAIN = 0.01


class Perceptron(OnlineTrainer):
    """It has converged when the mean loss of an epoch is under `tol`, or stalls for `patience` epochs."""

    def __init__(self, job: Job, average: bool, patience: int) -> None:
        super().__init__(job)
        self.average, self.patience = average, patience
        class_weight = job.problem.class_weight
        self.class_weight = np.ones(self.layout.n_labels) if class_weight is None else class_weight
        self.start(self.make_learner())

    def make_learner(self) -> "Learner":
        return self.kernels.Perceptron(*self.learner_arguments(), self.class_weight)

    def step(self) -> float:
        loss = self.visit_all() / float(self.job.problem.sample_weight.sum())
        self.losses.append(loss)
        before, recent = self.losses[: -self.patience], self.losses[-self.patience :]
        stalled = bool(before) and min(before) - min(recent) <= LEAST_GAIN * self.losses[0]
        self.converged = self.job.tol is not None and (loss < self.job.tol or stalled)
        return loss

    def state(self) -> State:
        lags = {"lags": self.flat(self.lags)} if self.average else {}
        return self.state_with(weights=self.flat(self.weights), **lags)


class PassiveAggressive(Perceptron):
    def __init__(
        self, job: Job, average: bool, patience: int, pa_type: int, C: float, error_sensitive: bool
    ) -> None:
        self.pa_type, self.C, self.error_sensitive = pa_type, C, error_sensitive
        super().__init__(job, average, patience)

    def make_learner(self) -> "Learner":
        learner = self.kernels.PassiveAggressive(*self.learner_arguments(), self.class_weight)
        learner.cap = self.C if self.pa_type == 1 else np.inf
        learner.softness = 0.5 / self.C if self.pa_type == 2 else 0
        learner.error_sensitive = self.error_sensitive
        return learner


class Arow(Perceptron):
    """The state's variances are those of the scaled features."""

    def __init__(self, job: Job, average: bool, patience: int, variance: float, gamma: float) -> None:
        self.variance, self.gamma = variance, gamma
        super().__init__(job, average, patience)

    def make_learner(self) -> "Learner":
        known = self.given("variances")
        self.rates *= self.pack(np.where(known > 0, known, self.variance))
        learner = self.kernels.Arow(*self.learner_arguments(), self.class_weight)
        learner.variances, learner.gamma = self.rates, self.gamma
        return learner

    def state(self) -> State:
        vectors, totals = super().state()
        return State({**vectors, "variances": self.flat(self.rates) * self.scales}, totals)
