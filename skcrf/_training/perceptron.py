"""The trainers that learn from their mistakes: the perceptron, passive-aggressive and AROW."""

import numpy as np

from .ledger import State
from .online import Job, OnlineTrainer

# Training has stalled when some epochs together gain no more than this share of the first one's loss.
LEAST_GAIN = 0.01


class Perceptron(OnlineTrainer):
    """It has converged when the mean loss of an epoch is under `tol`, or stalls for `patience` epochs."""

    kernel = "Perceptron"

    def __init__(self, job: Job, average: bool, patience: int) -> None:
        super().__init__(job)
        self.average, self.patience = average, patience
        class_weight = job.problem.class_weight
        self.start(
            getattr(self.kernels, self.kernel),
            np.ones(self.layout.n_labels) if class_weight is None else class_weight,
        )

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
    kernel = "PassiveAggressive"

    def __init__(
        self, job: Job, average: bool, patience: int, pa_type: int, C: float, error_sensitive: bool
    ) -> None:
        super().__init__(job, average, patience)
        self.learner.cap = C if pa_type == 1 else np.inf
        self.learner.softness = 0.5 / C if pa_type == 2 else 0
        self.learner.error_sensitive = error_sensitive


class Arow(Perceptron):
    """The state's variances are those of the scaled features."""

    kernel = "Arow"

    def __init__(self, job: Job, average: bool, patience: int, variance: float, gamma: float) -> None:
        super().__init__(job, average, patience)
        known = self.given("variances")
        self.rates *= self.pack(np.where(known > 0, known, variance))
        self.learner.variances, self.learner.gamma = self.rates, gamma

    def state(self) -> State:
        vectors, totals = super().state()
        return State({**vectors, "variances": self.flat(self.rates) * self.scales}, totals)
