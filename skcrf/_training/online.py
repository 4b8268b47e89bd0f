"""What the trainers share that change their weights after every sequence."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._kernels import choose_kernels
from .._utils import cut_evenly
from .._utils.types import Floats, Int64s
from .layout import PackedSequences, WeightLayout
from .ledger import State
from .problem import Problem

if TYPE_CHECKING:
    from .._kernels.interface import Learner

# A feature with a greater mean square would drown the others, so it takes steps as if scaled to 1.
GREATEST_PLAIN_SQUARE = 9.0
# About a tenth of a second of multiply-adds, so that Ctrl-C is quick.
_WORK_PER_CALL = 2**27


class Job(NamedTuple):
    """What an estimator hands to any online trainer."""

    problem: Problem
    state: State
    whole: bool  # all the data, for many epochs, and not one batch of a stream
    random: np.random.RandomState | None  # None keeps the sequences in order
    tol: float | None  # None never converges


class OnlineTrainer:
    """A Trainer whose step is an epoch. A subclass makes `learner`, a Learner of _kernels/online.pxi."""

    learner: "Learner"

    def __init__(self, job: Job, costs: Floats | None = None, bits: int = 64) -> None:
        self.job, self.converged = job, False
        self.losses: list[float] = []
        problem, totals = job.problem, job.state.totals
        self.kernels = choose_kernels(problem.support.n_labels, bits)
        self.layout = WeightLayout(problem, self.kernels)
        self.sequences = self.layout.packed_sequences(0, len(problem.matrix), costs)
        squares = problem.mean_squares()
        self.scales = np.maximum(np.where(squares > GREATEST_PLAIN_SQUARE, squares, 1), self.given("scales"))
        self.weights, self.lags = self.pack(self.given("weights")), self.pack(self.given("lags"))
        self.rates = self.pack(1 / self.scales)
        self.n_epochs = totals.get("n_epochs", 0)
        self._seed = totals.get("seed")
        if self._seed is None and job.random is not None:
            self._seed = int(job.random.randint(2**31 - 1))

    def given(self, name: str) -> Floats:
        """A flat vector of the state that the job starts from."""
        vector = self.job.state.vectors.get(name)
        return np.zeros(self.job.problem.support.size) if vector is None else vector

    def pack(self, flat: Floats) -> Floats:
        return self.layout.pack(flat, self.kernels)

    def flat(self, packed: Floats) -> Floats:
        return packed[self.layout.slots].astype(np.float64, copy=False)

    def learner_arguments(self) -> tuple[WeightLayout, PackedSequences, Floats, Floats, Floats]:
        """The first arguments of every Learner."""
        return self.layout, self.sequences, self.weights, self.lags, self.rates

    def start(self, learner: "Learner") -> None:
        self.learner, learner.clock = learner, self.job.state.totals.get("clock", 0.0)

    def step(self) -> float:
        """Run one epoch, and return its loss."""
        raise NotImplementedError

    def solution(self) -> Floats:
        return self.state().solution()

    def state(self) -> State:
        """All that a later job needs to go on from here."""
        raise NotImplementedError

    def state_with(self, **vectors: Floats) -> State:
        totals = {"clock": self.learner.clock, "n_epochs": self.n_epochs, "seed": self._seed}
        return State({"scales": self.scales, **vectors}, totals)

    def visit_all(self) -> float:
        """One epoch. Returns the sum of the weighted losses, each taken before its update."""
        order = np.arange(len(self.job.problem.matrix), dtype=np.int64)
        if self.job.random is not None:
            np.random.RandomState(np.array([self._seed, self.n_epochs])).shuffle(order)
        self.n_epochs += 1
        loss = sum(self.learner.visit(run) for run in self._runs(order))
        return _checked(loss if np.isfinite(self.weights).all() else np.nan)

    def visit_and_average(self, mean: Floats) -> None:
        """One epoch, whose mean weights are blended into `mean`. Later epochs count for more."""
        self.lags.fill(0)
        self.learner.clock = 0
        self.visit_all()
        mean += 4 / (len(self.losses) + 4) * (self.weights - self.lags / self.learner.clock - mean)

    def measure(self, packed: Floats) -> float:
        """The weighted loss of all sequences under these weights."""
        order = np.arange(len(self.job.problem.matrix), dtype=np.int64)
        return _checked(sum(self.learner.measure(run, packed) for run in self._runs(order)))

    def _runs(self, order: Int64s) -> list[Int64s]:
        matrix, width = self.job.problem.matrix, self.layout.width
        n_features = matrix._space.dense.width + len(matrix._sparse.indices) / matrix.n_tokens
        per_token = width * (4 * n_features + width * (1 if matrix._edge is None else 20))
        work = np.cumsum(np.append(0, matrix.lengths[order] * per_token + 30 * width**2))
        return [order[first:last] for first, last in cut_evenly(work, int(work[-1] // _WORK_PER_CALL) + 1)]


def _checked(loss: float) -> float:
    if not np.isfinite(loss):
        raise ValueError("The scores overflowed in training. Scale the feature values or the weights down.")
    return loss
