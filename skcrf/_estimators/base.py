"""Prediction and fitted attributes, the same for every chain model."""

from typing import Any, ClassVar, TypeVar

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._features.encoding import matrix_for_predict
from .._labels import RawLabels, SequenceList, Targets, accuracy_of, fill_none_sequences, read_aligned
from .._matrix import SequenceMatrix
from .._model import (
    ChainModel,
    Lattices,
    NewWeights,
    read_only,
    with_edge_weights,
    with_state_weights,
    with_transition_weights,
)
from .._review.confidence import Span, read_tags, spans_of
from .._review.explanation import explanations, top_features
from .._review.reports import Explanations, TopFeatures
from .._utils import check_flags, check_number, check_sample_weight, count_threads, on_snapshot, shallow_copy
from .._utils.types import Floats, Int32s, Int64s, LabelSequences, OptionalLabels, SampleWeight, Sequences
from .parameters import Rule

Self = TypeVar("Self", bound="ChainEstimator")


def _has_free_weights(estimator: "ChainEstimator") -> bool:
    return estimator._WEIGHTS_ARE_FREE


class ChainEstimator(BaseEstimator):
    """An estimator whose fitted state is a ChainModel.

    It is no ClassifierMixin: scikit-learn would then stratify folds, which ragged labels do not allow.
    """

    # These tables can take gigabytes.
    _BUILT_ON_DEMAND: tuple[str, ...] = ("coef_", "state_features_", "transition_features_", "edge_features_")

    _RULES: ClassVar[dict[str, Rule]] = {}
    _WEIGHTS_ARE_FREE = True  # not derived from something else, such as probabilities

    n_jobs: int | None
    _fitted: ChainModel  # replaced at a stroke, so that a failed refit leaves the earlier model whole

    @on_snapshot
    def predict(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[list[Any]]:
        """The most likely labels of each sequence.

        Parameters
        ----------
        X : SequenceMatrix or list of sequences
            In any form that `fit` accepts.
        allowed : list of sequences, optional
            For each token None, a label or a set of labels. Only paths within them are considered. None
            may also stand for a whole sequence.

        Returns
        -------
        list of list
            A label per token.
        """
        lattices = self._lattices(X, allowed)
        return self._model.labels.decode(self._decode(lattices), lattices.offsets)

    @on_snapshot
    def predict_nbest(
        self, X: Sequences, n: int = 5, *, allowed: OptionalLabels = None
    ) -> list[list[tuple[list[Any], float]]]:
        """The exact `n` best labellings of each sequence, or all if there are fewer.

        Returns
        -------
        list of list of (labels, score)
            Best first. The score is log p(labels | sequence) if the model has probabilities, and otherwise
            the sum of the path's weights.
        """
        check_number("n", n, 1, integer=True)
        lattices = self._lattices(X, allowed)
        paths, scores = lattices.nbest(n)
        rows = zip(
            map(self._model.labels.decode_rows, paths),
            self._reported_scores(scores, lattices).tolist(),
            strict=True,
        )
        return SequenceList(list(zip(labels, ranked, strict=False)) for labels, ranked in rows)

    @on_snapshot
    def predict_spans(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[list[Span]]:
        """The spans that the labels of `predict` mark, read by conlleval's rules.

        Returns
        -------
        list of list of Span
            Each has `start`, `end` (exclusive), `type` and `probability`: the exact sum over all labellings
            that have a span of this type with these boundaries, or None if the model has no probabilities.
        """
        tags, lattices = read_tags(self._model.labels.values), self._lattices(X, allowed)
        return spans_of(
            tags, self._decode(lattices), lattices, with_probabilities=hasattr(self, "predict_proba")
        )

    @on_snapshot
    def explain(self, X: Sequences, *, allowed: OptionalLabels = None) -> Explanations:
        """For each token, what favours the label of `predict` over the runner-up.

        The runner-up is the token's label in the best labelling that gives it another.

        Returns
        -------
        list of list of TokenExplanation
            Each has `label`, `runner_up`, `margin` (the difference in score between the two labellings) and
            `contributions`, a list of ``(kind, name, value)`` that adds up to the margin. The result, and
            each sequence's part of it, prints as text and shows as a table in a notebook.
        """
        lattices = self._lattices(X, allowed)
        return explanations(self._model, lattices, self._decode(lattices))

    def top_features(self, n: int = 10, *, lowest: bool = False) -> TopFeatures:
        """For each label, the `n` of its `state_features_` with the highest weights, or the lowest.

        Returns
        -------
        dict
            ``{label: [(feature name, weight), ...]}``. It prints as text and shows as a table in a notebook.
        """
        check_number("n", n, 1, integer=True)
        check_flags(lowest=lowest)
        return top_features(self._model, n, lowest=lowest)

    @on_snapshot
    def score(self, X: Sequences, y: LabelSequences, sample_weight: SampleWeight = None) -> float:
        """The share of tokens that `predict` labels as `y` does, with a weight for each sequence.

        With ``partial_labels=True``, tokens labelled None do not count, and any label of a set is right.
        """
        return accuracy_of(*self._count_hits(X, y, sample_weight))

    @available_if(_has_free_weights)
    def set_weights(
        self: Self,
        state_features: NewWeights = None,
        transition_features: NewWeights = None,
        *,
        edge_features: NewWeights = None,
        start: NewWeights = None,
        end: NewWeights = None,
        add_features: bool = False,
    ) -> Self:
        """Set chosen weights of the fitted model, and leave all others as they are.

        If any is refused, none is set. `partial_fit` and `warm_start` go on from the new weights.

        Parameters
        ----------
        state_features, transition_features, edge_features : dict, optional
            With keys as in the attributes of those names: ``(feature name, label)``, ``(from, to)`` and
            ``(feature name, from, to)``. Where the parts of a union share a name, the first gets the
            weight, and the others 0.
        start, end : dict, optional
            ``{label: weight}``, for starting and for ending a sequence.
        add_features : bool, default=False
            Add the state features that the model lacks, where they would be refused. This is for a model
            that reads dicts: it then no longer fits the matrices of a vectorizer.

        Returns
        -------
        self
        """
        check_flags(add_features=add_features)
        model = with_state_weights(self._model, state_features, add_features=add_features)
        model = with_edge_weights(model, edge_features)
        self._fitted = with_transition_weights(model, transition_features, start, end)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of every array."""
        return self._model.labels.as_array()

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._model.space.width

    @property
    def coef_(self) -> Floats:
        """State weights of shape (n_labels, n_features), made dense on first use."""
        return self._model.coef

    @property
    def transitions_(self) -> Floats:
        """The weight of moving from each label (row) to each label (column)."""
        return read_only(self._model.weights.transitions.between)

    @property
    def start_(self) -> Floats:
        """The weight of starting with each label."""
        return read_only(self._model.weights.transitions.start)

    @property
    def end_(self) -> Floats:
        """The weight of ending with each label."""
        return read_only(self._model.weights.transitions.end)

    @property
    def state_features_(self) -> dict[tuple[Any, ...], float]:
        """``{(feature name, label): weight}``, without zeros. Only `set_weights` changes it."""
        return self._model.state_features

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """``{(from, to): weight}``, without zeros."""
        return self._model.transition_features

    @property
    def edge_features_(self) -> dict[tuple[Any, ...], float]:
        """``{(feature name, from, to): weight}``, without zeros."""
        return self._model.edge_features

    @property
    def _model(self) -> ChainModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _snapshot(self: Self) -> Self:
        """A copy that a refit in another thread leaves alone."""
        return shallow_copy(self)

    def _check_parameters(self) -> None:
        for name, rule in self._RULES.items():
            rule(name, getattr(self, name))

    def _targets(self, y: LabelSequences, lengths: Int64s) -> Targets:
        """`y` in the model's labels, for comparing with its predictions."""
        raw = self._read_labels(y, lengths)
        raw.check_comparable(self._model.labels, "the model")
        return raw.encode(self._model.labels)

    def _read_labels(self, y: LabelSequences, lengths: Int64s) -> RawLabels:
        raw = read_aligned(y, lengths)
        if not getattr(self, "partial_labels", False):
            raw.refuse_open()
        return raw

    def _count_hits(
        self, X: Sequences, y: LabelSequences, sample_weight: SampleWeight
    ) -> tuple[float, float]:
        lattices = self._lattices(X)
        targets = self._targets(y, lattices.matrix.lengths)
        return targets.count_hits(
            self._decode(lattices), check_sample_weight(sample_weight, len(lattices.matrix))
        )

    def _matrix(self, X: Sequences) -> SequenceMatrix:
        return matrix_for_predict(X, self._model.matcher)

    def _lattices(self, X: Sequences, allowed: OptionalLabels = None) -> Lattices:
        decoding_weights, matrix = self._model.decoding_weights, self._matrix(X)
        restriction = None if allowed is None else self._restriction(allowed, matrix.lengths)
        return Lattices(decoding_weights, matrix, restriction, count_threads(self.n_jobs))

    def _restriction(self, allowed: OptionalLabels, lengths: Int64s) -> Targets:
        raw = read_aligned(fill_none_sequences(allowed, lengths), lengths, "allowed")
        raw.refuse_unknown(self._model.labels)
        return raw.encode(self._model.labels)

    def _decode(self, lattices: Lattices) -> Int32s:
        return lattices.viterbi()[0]

    def _reported_scores(self, scores: Floats, lattices: Lattices) -> Floats:
        """Path scores, with a row per sequence, as users see them."""
        return scores

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__())  # a copy, as a refit may come while it is being pickled

    def __dir__(self) -> list[str]:
        # scikit-learn reads every listed attribute to show a model in a notebook.
        names = set(object.__dir__(self)).difference(self._BUILT_ON_DEMAND)
        return [name for name in names if hasattr(self, name)]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags
