"""The fit that all learners from features share: prepare, step a trainer, keep the model."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from tqdm import tqdm

from .._chains import Chains
from .._features.encoding import matrix_for_fit
from .._matrix import SequenceMatrix
from .._memory import check_memory
from .._model import ChainModel
from .._threads import Threads, count_threads
from .._training.problem import Problem, Trainer
from .._training.support import Support, observed_support, support_of
from .._validation import check_flags, check_number
from .base import ChainEstimator
from .preparation import BYTES_PER_WEIGHT, Labelled, class_weights, hold_out, label_totals, read_labelled

Floats = NDArray[np.float64]

# Below this many tokens, another thread costs more than it saves.
_TOKENS_PER_THREAD = 1000


class Start(NamedTuple):
    """Where a fit begins."""

    problem: Problem
    weights: Floats | None  # those of an earlier model, flat in the order of the support
    held_out: Labelled | None


class DiscriminativeChain(ChainEstimator):
    """A subclass names its parameters and makes a trainer."""

    max_iter: int
    tol: float | None
    all_possible_states: bool
    all_possible_transitions: bool
    fit_boundaries: bool
    constraints: Any
    class_weight: Any
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    random_state: Any
    verbose: int

    n_iter_: int
    n_weights_: int
    loss_curve_: list[float]
    validation_scores_: list[float] | None

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Any:
        """Learn the weights.

        Parameters
        ----------
        X : SequenceMatrix, list of sequences of feature dicts, or list of 2-D arrays
            The features of each token. See `DictSequenceVectorizer` for what a dict may hold.
        y : list of sequences
            The label of each token: strings, integers or any other hashable values.
        sample_weight : array-like of shape (n_sequences,), optional
            A weight for each sequence.

        Returns
        -------
        self
        """
        self._check_parameters()
        earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        self._train(self._prepare(X, y, sample_weight, earlier))
        return self

    def _trainer(self, problem: Problem, weights: Floats | None, threads: Threads) -> Trainer:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_number("max_iter", self.max_iter, 1, integer=True)
        if self.tol is not None:
            check_number("tol", self.tol)
        check_number("validation_fraction", self.validation_fraction, 0, 1, exclusive=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, integer=True)
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, integer=True)
        flags = (
            "all_possible_states",
            "all_possible_transitions",
            "fit_boundaries",
            "early_stopping",
            "warm_start",
        )
        check_flags(**{name: getattr(self, name) for name in flags})
        check_random_state(self.random_state)
        count_threads(self.n_jobs)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        earlier: ChainModel | None,
        *,
        classes: Iterable[Any] = (),
        whole: bool = True,
    ) -> Start:
        """Encode the data, with the features and labels of an `earlier` model.

        A batch is not `whole`: none of it is held out, and its support holds only what it shows itself.
        """
        matrix = matrix_for_fit(X, earlier.space if earlier else None)
        data, barriers = read_labelled(
            matrix,
            y,
            sample_weight,
            constraints=self.constraints,
            partial_labels=getattr(self, "partial_labels", False),
            known_labels=[*(earlier.labels.values if earlier else ()), *classes],
        )
        held_out = None
        if self.early_stopping and whole:
            data, held_out = hold_out(data, self.validation_fraction, check_random_state(self.random_state))
        labels, support, weights = data.targets.labels, self._observed_support(data), None
        if earlier and whole:
            carried = earlier.relabelling(matrix._space, labels).apply(earlier.weights)
            support |= support_of(carried)
            support.transitions[-2:] = self.fit_boundaries
        support.transitions[barriers < 0] = False
        check_memory(BYTES_PER_WEIGHT * support.size, f"training {support.size:,} weights")
        if earlier and whole:
            weights = support.flatten(carried)
        class_weight = class_weights(self.class_weight, labels, label_totals(data), labels_are_final=whole)
        return Start(Problem(*data, class_weight, barriers, support), weights, held_out)

    def _observed_support(self, data: Labelled) -> Support:
        self._check_size(data.matrix, len(data.targets.labels))
        return observed_support(
            data.matrix,
            data.targets,
            all_states=self.all_possible_states,
            all_transitions=self.all_possible_transitions,
            boundaries=self.fit_boundaries,
        )

    def _check_size(self, matrix: SequenceMatrix, n_labels: int) -> None:
        longest = int(matrix.lengths.max())
        check_memory(20 * longest * n_labels, f"a sequence of {longest:,} tokens with {n_labels:,} labels")
        if self.all_possible_states:
            n_sparse = min(matrix._space.sparse.width, len(matrix._sparse.indices))
            n_edge = 0 if matrix._edge is None else min(matrix._space.edge.width, len(matrix._edge.indices))
            size = (n_sparse + n_edge * n_labels) * n_labels
            check_memory(BYTES_PER_WEIGHT * size, f"the {size:,} weights of all_possible_states=True")

    def _threads_for(self, problem: Problem) -> Threads:
        return Threads(min(count_threads(self.n_jobs), problem.matrix.n_tokens // _TOKENS_PER_THREAD + 1))

    def _train(self, start: Start) -> None:
        problem = start.problem
        with self._threads_for(problem) as threads:
            self._run(self._trainer(problem, start.weights, threads), problem.model, start.held_out)

    def _run(
        self, trainer: Trainer, model_of: Callable[[Floats], ChainModel], held_out: Labelled | None
    ) -> None:
        """Train, and only then keep the result."""
        self.__dict__.update(self._iterate(trainer, model_of, held_out))

    def _iterate(
        self, trainer: Trainer, model_of: Callable[[Floats], ChainModel], held_out: Labelled | None
    ) -> dict[str, Any]:
        """Step until the trainer or the held-out accuracy says to stop, and return the fitted attributes."""
        losses: list[float] = []
        scores: list[float] = []
        best, trouble = None, None
        with tqdm(total=self.max_iter, desc=type(self).__name__, disable=not self.verbose) as progress:
            for _ in range(self.max_iter):
                loss = trainer.step()
                if loss is None:
                    trouble = (
                        None if trainer.converged else "its line search failed. Try scaling the features"
                    )
                    break
                losses.append(loss)
                self._report(progress, loss)
                if held_out:
                    model = model_of(trainer.solution())
                    scores.append(self._held_out_accuracy(model, held_out))
                    best = model if np.argmax(scores) == len(scores) - 1 else best
                    if len(scores) - 1 - np.argmax(scores) >= self.n_iter_no_change:
                        break
                if trainer.converged:
                    break
            else:
                if self.tol is not None:
                    trouble = f"it reached max_iter={self.max_iter}. Raise max_iter or tol"
            progress.total = progress.n
        model = best or model_of(trainer.solution())
        if trouble:
            warn_not_converged(type(self).__name__, trouble)
        return {
            "_fitted": model,
            "n_iter_": len(losses),
            "n_weights_": len(trainer.solution()),
            "loss_curve_": losses,
            "validation_scores_": scores if held_out else None,
        }

    def _report(self, progress: tqdm, loss: float) -> None:
        """Called after each iteration."""
        progress.set_postfix_str(f"objective {loss:.6g}", refresh=False)
        progress.update()

    def _held_out_accuracy(self, model: ChainModel, held_out: Labelled) -> float:
        chains = Chains(model.scorer, held_out.matrix, None, count_threads(self.n_jobs))
        return held_out.targets.accuracy(self._decode(chains), held_out.sample_weight)


def warn_not_converged(name: str, trouble: str) -> None:
    warnings.warn(f"{name} did not converge: {trouble}.", ConvergenceWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The stacklevel at which a warning names the code that called into this package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("skcrf.")), 1)
