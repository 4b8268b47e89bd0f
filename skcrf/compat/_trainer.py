"""python-crfsuite's trainers."""

import os
import time
from collections.abc import Hashable, Iterable, Mapping, Set
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from .._core import ChainModel, Columns, FeatureSpace, RawLabels, Rows, SequenceMatrix, Vocabulary
from .._utils import (
    PLACE,
    InputError,
    ParameterError,
    as_sequence,
    atomic_write,
    check_number,
    check_option,
    describe,
    is_missing,
)
from .._utils.types import FilePath, Label, Token
from ..io._crfsuite import chain_bytes, check_labels, check_names
from ..pickles import Versioned, pickled_by_name
from ._items import add_features, as_label
from ._log import TrainLogParser
from ._parameters import DEFAULTS, PARAMETERS, algorithm_named, checked
from ._run import CRFsuiteRun, LabelledMatrix


@pickled_by_name
class _Instance(NamedTuple):
    rows: Rows
    labels: list[Any]
    group: int


def _checked_label(label: object, sequence: int, token: int) -> Label:
    if is_missing(label) or isinstance(label, Set) or not isinstance(label, Hashable):
        raise InputError(f"y has {describe(label)}, which is not a label, at {PLACE}.", sequence, token)
    return as_label(label)


class BaseTrainer(Versioned):
    """Collects sequences, trains on them, and writes a model that CRFsuite can open.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default="lbfgs"
    params : dict, optional
        Values for some of the names that `params` lists.
    verbose : bool, default=True
        Print the training log.
    n_jobs : int, optional
        Threads for "lbfgs" and for scoring held-out data. None is one, and -1 all cores.
    """

    verbose: Any = None
    n_jobs: int | None = None
    _fitted: ChainModel  # from the last call of train
    _losses: list[float]

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        # Subclasses written for python-crfsuite need not call __init__.
        trainer = super().__new__(cls)
        BaseTrainer.select(trainer, "lbfgs")
        BaseTrainer.clear(trainer)
        return trainer

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        verbose: bool = True,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.verbose, self.n_jobs = verbose, n_jobs
        if algorithm is not None:
            self.select(algorithm)
        self.set_params(params or {})

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, and set all parameters to its defaults."""
        check_option("type", type, ["crf1d"])
        self._algorithm = algorithm_named(algorithm)
        self._values = dict(DEFAULTS[self._algorithm])

    def params(self) -> list[str]:
        """The names of this algorithm's parameters."""
        return list(self._values)

    def get(self, name: str) -> Any:
        """The value of a parameter."""
        return self._values[self._known(name)]

    def set(self, name: str, value: Any) -> None:
        """Change a parameter."""
        self._values[name] = checked(self._known(name), value, name)

    def help(self, name: str) -> str:
        """What a parameter does."""
        return PARAMETERS[self._known(name)].help

    def get_params(self) -> dict[str, Any]:
        """The values of all parameters."""
        return dict(self._values)

    def set_params(self, params: Mapping[str, Any]) -> None:
        """Change several parameters."""
        for name, value in params.items():
            self.set(name, value)

    def append(self, xseq: Iterable[Token], yseq: Iterable[Label], group: int = 0) -> None:
        """Add a sequence. It is read at once, and a refused one leaves the others as they were.

        Parameters
        ----------
        xseq : iterable or ItemSequence
            The features of each token.
        yseq : iterable of str
            The label of each token.
        group : int, default=0
            `train` can hold one group out.
        """
        check_number("group", group, -(2**31), integer=True)
        number = len(self._instances)
        labels = list(as_sequence(yseq, number, "y"))
        rows = add_features(xseq, self._names, number)
        if len(labels) != len(rows.indptr) - 1:
            raise ValueError(
                f"The lengths of sequence {number} differ: {len(rows.indptr) - 1} tokens, but {len(labels)} labels."
            )
        if set(map(type, labels)) - {str, int}:
            labels = [_checked_label(label, number, token) for token, label in enumerate(labels)]
        self._instances.append(_Instance(rows, labels, group))

    def clear(self) -> None:
        """Forget all sequences."""
        self._instances: list[_Instance] = []
        self._names = Vocabulary()

    def train(self, model: FilePath, holdout: int = -1) -> None:
        """Train on the sequences appended so far.

        Parameters
        ----------
        model : path
            The file to write; none if this is empty. An existing one is replaced once the new one is whole.
        holdout : int, default=-1
            Leave this group out, and log its scores after each iteration.
        """
        check_number("holdout", holdout, -1, integer=True)
        training = self._part([item for item in self._instances if holdout < 0 or item.group != holdout])
        held_out = self._part([item for item in self._instances if 0 <= holdout == item.group])
        if model:
            check_labels(training.y.single)
            check_names("feature", self._names)
        # The file is opened first, so that a wrong path does not cost a whole run.
        with atomic_write(os.fsdecode(model)) if model else nullcontext() as file:
            self._before_train()
            for line in [f"Holdout group: {holdout + 1}\n", "\n"] if holdout >= 0 else []:
                self.message(line)
            run = CRFsuiteRun(self._algorithm, dict(self._values), self.n_jobs, self.message)
            fitted = run.fit(training, held_out if held_out.y.flat else None)
            started = time.perf_counter()
            self.message("Storing the model\n")
            if file is not None:
                file.write(chain_bytes(fitted))
        self._fitted, self._losses = fitted, run.losses
        n_weights = len(fitted.weights.state.indices) + np.count_nonzero(fitted.weights.transitions.between)
        self.message(f"Number of active features: {n_weights} ({run.n_weights})\n")
        self.message(f"Number of active attributes: {fitted.space.width} ({len(self._names)})\n")
        self.message(f"Number of active labels: {len(fitted.labels)} ({len(fitted.labels)})\n")
        self.message(f"Seconds required: {time.perf_counter() - started:.3f}\n")
        self.message("\n")

    def message(self, message: str) -> None:
        """Receive a piece of the training log, and print it if `verbose`. A subclass may do otherwise."""
        if self.verbose:
            print(message, end="")

    def _before_train(self) -> None:
        pass

    def _known(self, name: str) -> str:
        if name not in self._values:
            raise ParameterError(
                f"The algorithm {self._algorithm!r} has no parameter {name!r}. It has {', '.join(self._values)}."
            )
        return name

    def _part(self, instances: list[_Instance]) -> LabelledMatrix:
        y = RawLabels([instance.labels for instance in instances])
        rows = Rows.end_to_end([instance.rows for instance in instances])
        return LabelledMatrix(
            SequenceMatrix._of(y.offsets, FeatureSpace(Columns.named(self._names)), rows), y
        )


class Trainer(BaseTrainer):
    """A `BaseTrainer` that reads its own log into `logparser`.

    If `verbose`, it hands each part of the log to one of the ``on_`` methods. They print it, and a subclass
    may do otherwise.
    """

    logparser: Any = None

    def _before_train(self) -> None:
        self.logparser = TrainLogParser()

    def message(self, message: str) -> None:
        """Feed `logparser`, and if `verbose` call the ``on_`` method of the event that this completes."""
        event = self.logparser.feed(message)
        if event and self.verbose:
            more = {
                "iteration": [self.logparser.last_iteration],
                "featgen_progress": [self.logparser.featgen_percent],
            }
            getattr(self, f"on_{event}")(self.logparser.last_log, *more.get(event, ()))

    def on_start(self, log: str) -> None:
        """Training has begun."""
        print(log, end="")

    def on_featgen_progress(self, log: str, percent: int) -> None:
        """This much of the choice of weights has been reported."""
        print(log, end="")

    def on_featgen_end(self, log: str) -> None:
        """The weights have been chosen."""
        print(log, end="")

    def on_prepared(self, log: str) -> None:
        """The first iteration is about to be reported."""
        print(log, end="")

    def on_prepare_error(self, log: str) -> None:
        """Not even one step could be taken."""
        print(log, end="")

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        """An iteration has ended. `info` is the last item of ``logparser.iterations``."""
        print(log, end="")

    def on_optimization_end(self, log: str) -> None:
        """The last iteration has ended."""
        print(log, end="")

    def on_end(self, log: str) -> None:
        """The model has been stored."""
        print(log, end="")
