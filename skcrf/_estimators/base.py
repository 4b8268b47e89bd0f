"""Prediction and fitted attributes, the same for every chain model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._chains import Chains
from .._features.encoding import matrix_for_predict
from .._labels import RawLabels, SequenceList, Targets
from .._matrix import SequenceMatrix
from .._model import ChainModel, read_only
from .._review.confidence import Span, read_tags, spans_of
from .._review.explanation import explanations, top_features
from .._review.reports import Explanations, TopFeatures
from .._threads import count_threads
from .._validation import check_flags, check_number, check_same_lengths, check_sample_weight

Floats = NDArray[np.float64]


class ChainEstimator(BaseEstimator):
    """An estimator whose fitted state is a ChainModel.

    It is no ClassifierMixin: scikit-learn would then stratify folds, which ragged labels do not allow.
    """

    # These tables can take gigabytes.
    _BUILT_ON_DEMAND: tuple[str, ...] = ("coef_", "state_features_", "transition_features_", "edge_features_")

    n_jobs: int | None
    _fitted: ChainModel  # replaced at a stroke, so that a failed refit leaves the earlier model whole

    def predict(self, X: Any, *, allowed: Any = None) -> list[list[Any]]:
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
        chains = self._chains(X, allowed)
        return self._model.labels.decode(self._decode(chains), chains.offsets)

    def predict_nbest(
        self, X: Any, n: int = 5, *, allowed: Any = None
    ) -> list[list[tuple[list[Any], float]]]:
        """The exact `n` best labellings of each sequence, or all if there are fewer.

        Returns
        -------
        list of list of (labels, score)
            Best first. The score is log p(labels | sequence) if the model has probabilities, and otherwise
            the sum of the path's weights.
        """
        check_number("n", n, 1, integer=True)
        chains = self._chains(X, allowed)
        paths, scores = chains.nbest(n)
        rows = zip(
            map(self._model.labels.decode_rows, paths), self._shown(scores, chains).tolist(), strict=True
        )
        return SequenceList(list(zip(labels, ranked, strict=False)) for labels, ranked in rows)

    def predict_spans(self, X: Any, *, allowed: Any = None) -> list[list[Span]]:
        """The spans that the labels of `predict` mark, read by conlleval's rules.

        Returns
        -------
        list of list of Span
            Each has `start`, `end` (exclusive), `type` and `probability`: the exact sum over all labellings
            that have a span of this type with these boundaries, or None if the model has no probabilities.
        """
        tags, chains = read_tags(self._model.labels.values), self._chains(X, allowed)
        return spans_of(tags, self._decode(chains), chains, with_probabilities=hasattr(self, "predict_proba"))

    def explain(self, X: Any, *, allowed: Any = None) -> Explanations:
        """For each token, what favours the label of `predict` over the runner-up.

        The runner-up is the token's label in the best labelling that gives it another.

        Returns
        -------
        list of list of TokenExplanation
            Each has `label`, `runner_up`, `margin` (the difference in score between the two labellings) and
            `contributions`, a list of ``(kind, name, value)`` that adds up to the margin. The result, and
            each sequence's part of it, prints as text and shows as a table in a notebook.
        """
        chains = self._chains(X, allowed)
        return explanations(self._model, chains, self._decode(chains))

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

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of tokens that `predict` labels as `y` does, with a weight for each sequence.

        With ``partial_labels=True``, tokens labelled None do not count, and any label of a set is right.
        """
        chains, raw = self._chains(X), RawLabels(y)
        check_same_lengths(np.diff(chains.offsets), np.diff(raw.offsets))
        if not getattr(self, "partial_labels", False):
            raw.refuse_open()
        weights = check_sample_weight(sample_weight, len(chains.matrix))
        return raw.encode(self._model.labels).accuracy(self._decode(chains), weights)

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
        return read_only(self._model.weights.transitions)

    @property
    def start_(self) -> Floats:
        """The weight of starting with each label."""
        return read_only(self._model.weights.start)

    @property
    def end_(self) -> Floats:
        """The weight of ending with each label."""
        return read_only(self._model.weights.end)

    @property
    def state_features_(self) -> dict[tuple[Any, ...], float]:
        """``{(feature name, label): weight}``, without zeros."""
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

    def _matrix(self, X: Any) -> SequenceMatrix:
        model = self._model
        if model.kept is not None and isinstance(X, SequenceMatrix):
            X = X._pruned(*model.kept)
        return matrix_for_predict(X, model.space)

    def _chains(self, X: Any, allowed: Any = None) -> Chains:
        scorer, matrix = self._model.scorer, self._matrix(X)
        restriction = None if allowed is None else self._restriction(allowed, matrix.lengths)
        return Chains(scorer, matrix, restriction, count_threads(self.n_jobs))

    def _restriction(self, allowed: Any, lengths: NDArray[np.int64]) -> Targets:
        if isinstance(allowed, (list, tuple)) and len(allowed) == len(lengths):
            allowed = [[None] * n if item is None else item for item, n in zip(allowed, lengths, strict=True)]
        raw = RawLabels(allowed, "allowed")
        check_same_lengths(lengths, np.diff(raw.offsets), ("X", "allowed"))
        raw.refuse_unknown(self._model.labels)
        return raw.encode(self._model.labels)

    def _decode(self, chains: Chains) -> NDArray[np.int32]:
        return chains.viterbi()[0]

    def _shown(self, scores: Floats, chains: Chains) -> Floats:
        """Path scores, with a row per sequence, as users see them."""
        return scores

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
