"""The fit and partial_fit of learners that update after every sequence, and can go on later."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._labels import RawLabels
from .._matrix import FeatureSpace
from .._model import ChainModel
from .._training.ledger import Ledger, State, keys_of, narrowed, support_from
from .._training.loop import Trainer
from .._training.online import Job, OnlineTrainer
from .._training.problem import Problem
from .._utils import Threads, check_memory, describe
from .._utils.types import Floats, Label, LabelSequences, SampleWeight, Sequences
from .discriminative import DiscriminativeEstimator, FitStart
from .preparation import BYTES_PER_WEIGHT, Labelled, class_weights, label_totals


def _has_partial_fit(estimator: "OnlineEstimator") -> bool:
    if not estimator._learns_online():
        raise AttributeError("partial_fit needs solver='sgd'.")
    return True


class OnlineEstimator(DiscriminativeEstimator):
    """A subclass makes an online trainer. The trainer's state is kept in `_ledger`, beside the model."""

    @available_if(_has_partial_fit)
    def partial_fit(
        self,
        X: Sequences,
        y: LabelSequences,
        sample_weight: SampleWeight = None,
        *,
        classes: Iterable[Label] | None = None,
    ) -> Any:
        """Make one pass over a batch, going on from any earlier `fit` or `partial_fit`.

        Features and labels may be new. `max_iter`, `tol` and `early_stopping` play no part.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. A SequenceMatrix must keep the features of earlier batches: hash them, or grow
            the vectorizer with its own `partial_fit`.
        classes : iterable, optional
            Labels that the model should have before they occur, such as those that `constraints` names.

        Returns
        -------
        self
        """
        self._check_parameters()
        earlier = self._ledger_of_model() if self.__sklearn_is_fitted__() else None
        model = earlier.model if earlier else None
        batch = self._prepare(
            X, y, sample_weight, model, classes=_checked_classes(classes), whole=False
        ).problem
        space, labels = batch.matrix._space, batch.targets.labels
        batch.check_magnitudes()  # now, as narrowed() numbers the features anew
        keys, state = keys_of(batch.support), State({}, {})
        totals = _totals_by_label(batch)
        if earlier:
            _check_nothing_lost(earlier.model, space)
            keys, state = earlier.extended(batch)
            totals.update(earlier.label_totals)
        check_memory(BYTES_PER_WEIGHT * len(keys), f"training {len(keys):,} weights")
        so_far = np.array([totals[label] for label in labels.values], dtype=np.float64)
        batch = replace(
            batch, class_weight=class_weights(self.class_weight, labels, so_far, labels_are_final=False)
        )

        support = support_from(keys, space, len(labels))
        part, places = narrowed(batch, support)
        trainer = self._online_trainer(self._job(part, state.take(places), whole=False))
        loss = trainer.step()
        state = state.updated(places, trainer.state(), len(keys))
        model = replace(batch, support=support).model(state.solution())
        fitted = {"n_iter_": 1, "n_weights_": len(keys), "loss_curve_": [loss], "validation_scores_": None}
        ledger = Ledger(model, keys, state, dict(totals))
        self.__dict__.update(fitted | self._attributes_of(trainer), _fitted=model, _ledger=ledger)
        return self

    def _learns_online(self) -> bool:
        return True

    def _online_trainer(self, job: Job) -> OnlineTrainer:
        raise NotImplementedError

    def _attributes_of(self, trainer: OnlineTrainer) -> dict[str, Any]:
        """Fitted attributes that only this kind of learner has."""
        return {}

    def _job(self, problem: Problem, state: State, whole: bool = True) -> Job:
        random = check_random_state(self.random_state) if getattr(self, "shuffle", True) else None
        return Job(problem, state, whole, random, self.tol)

    def _trainer(self, problem: Problem, weights: Floats | None, threads: Threads) -> Trainer:
        return self._online_trainer(
            self._job(problem, State({} if weights is None else {"weights": weights}, {}))
        )

    def _train(self, start: FitStart) -> None:
        if not self._learns_online():
            super()._train(start)
            self.__dict__.pop("_ledger", None)
            return
        problem, state = start.problem, State({}, {})
        keys, totals = keys_of(problem.support), dict(_totals_by_label(problem))
        if start.weights is not None:
            earlier = self._ledger_of_model()
            known, state = earlier.extended(problem)
            state = state.take(np.searchsorted(known, keys))
            if totals != earlier.label_totals:  # other data, on which the old average would be a drag
                state = state.settled()
        trainer = self._online_trainer(self._job(problem, state))
        fitted = self._iterate(trainer, problem.model, start.held_out)
        ledger = Ledger(fitted["_fitted"], keys, trainer.state(), totals)
        self.__dict__.update(fitted | self._attributes_of(trainer), _ledger=ledger)

    def _ledger_of_model(self) -> Ledger:
        """A model that was loaded, pruned or fitted by another solver has only its weights."""
        ledger = self.__dict__.get("_ledger")
        return ledger if ledger and ledger.model is self._model else Ledger.of_weights(self._model)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_ledger" in state and state["_ledger"].model is not state.get("_fitted"):
            del state["_ledger"]
        return state


def _totals_by_label(problem: Problem) -> Counter[Any]:
    totals = label_totals(Labelled(problem.matrix, problem.targets, problem.sample_weight))
    return Counter(dict(zip(problem.targets.labels.values, totals.tolist(), strict=True)))


def _checked_classes(classes: Iterable[Label] | None) -> list[Any]:
    if classes is None:
        return []
    if isinstance(classes, (str, bytes)) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of labels, not {describe(classes)}.")
    raw = RawLabels([classes if isinstance(classes, np.ndarray) else list(classes)], "classes")
    raw.refuse_open()
    return raw.single


def _check_nothing_lost(model: ChainModel, space: FeatureSpace) -> None:
    for old, new in zip(model.space, space, strict=True):
        lost = np.flatnonzero(old.positions_in(new) < 0)
        if old.names and len(lost):
            raise ValueError(
                f"X has no column for the feature {old.names[lost[0]]!r} of earlier batches, so the "
                "model would forget it. Grow one vectorizer with its partial_fit, or hash with n_features=."
            )
