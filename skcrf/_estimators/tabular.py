"""A classifier of the rows of one table, over any of the sequence learners."""

import inspect
import traceback
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._core import Labels, Lattices, ParsedTags, RawLabels, SequenceMatrix, split
from .._predict.labeller import ProbabilisticLabeller
from .._predict.reports import Explanation, TopFeatures
from .._predict.spans import spans_of
from .._utils import ParameterError, as_native, check_number, describe, on_snapshot, shallow_copy, suggestion
from .._utils.types import Floats, Int32s, Int64s, Label, Positions
from ..pickles import Versioned, pickled_by_name
from .base import DECODER, ChainEstimator
from .crf import CRF, SymbolCRF
from .hmm import HMM
from .tables import Ordering, Table, as_table, column_of, encode, encoded_names, learn_encoding, ordering_of

ColumnNames = str | int | list[Any] | tuple[Any, ...] | None

_SMOOTHING = 0.03  # added to a probability before its logarithm is taken, since a forest's may be 0
# Log-probabilities are shrunk, so that one penalty holds their many weights back and leaves the transitions free.
_LOG_SCALE = 0.25


@pickled_by_name
class Segment(NamedTuple):
    """A run of one label, over the rows ``[start:end]`` of its sequence.

    `probability` is that of a run with exactly these boundaries, or None if the learner has no probabilities.
    `sequence` is the id, and `first_row` and `last_row` are positions in the whole table.
    """

    start: int
    end: int
    label: Label
    probability: float | None
    sequence: Any
    first_row: int
    last_row: int


def _has_probabilities(model: "TabularCRF") -> bool:
    return model.crf is None or hasattr(model.crf, "predict_proba")


class TabularCRF(Versioned, ClassifierMixin, BaseEstimator):
    """A sequence model on one table with a row for each token: a DataFrame of pandas or polars, or an array.

    `y` and the predictions are flat and aligned with the rows, so scikit-learn's scorers and tools work.

    Parameters
    ----------
    crf : estimator of skcrf, optional
        The learner, by default ``CRF()``. It is cloned, and given an intercept.
    sequence : column, list of columns or None
        What says which sequence a row belongs to; in an array, by position. None makes all rows one sequence.
    sort_by : column or list of columns, optional
        What orders the rows of a sequence. By default they are in order. Neither this nor `sequence` is a feature.
    transformer : scikit-learn transformer or "passthrough", optional
        Makes features of the other columns. By default numbers are standardised unless all are 0 or 1, a missing
        one becomes 0 and gets an indicator, and strings and categories are one-hot encoded.
    classifier : classifier with predict_proba, optional
        It reads those features, and the learner reads its log-probabilities, which in `fit` are out-of-fold.
    cv : int, default=5
        The folds for that. They hold whole sequences, or consecutive rows if one sequence is most of the table.
    decoder : {"marginal", "viterbi"}, default="marginal"
        Replaces that of `crf`. A learner without probabilities always uses Viterbi.

    Attributes
    ----------
    crf_, transformer_, classifier_ : estimator or None
        The fitted parts. `crf_` has the weights, under the names of the columns.
    encoding_ : list or None
        Without a transformer, ``(name, mean, scale, categories)`` for each column.
    """

    crf_: ChainEstimator
    classifier_: Any

    def __init__(
        self,
        crf: ChainEstimator | None = None,
        *,
        sequence: ColumnNames,
        sort_by: ColumnNames = None,
        transformer: Any = None,
        classifier: Any = None,
        cv: int = 5,
        decoder: str = "marginal",
    ) -> None:
        self.crf = crf
        self.sequence = sequence
        self.sort_by = sort_by
        self.transformer = transformer
        self.classifier = classifier
        self.cv = cv
        self.decoder = decoder

    def fit(self, X: Table, y: ArrayLike) -> "TabularCRF":
        """Learn from a label for each row. With ``CRF(partial_labels=True)``, labels may be missing."""
        check_number("cv", self.cv, 2, integer=True)
        if not isinstance(self.crf, ChainEstimator | None):
            raise ParameterError(f"crf must be a learner of skcrf, such as CRF(), not {describe(self.crf)}.")
        if self.classifier is not None and not hasattr(self.classifier, "predict_proba"):
            raise ParameterError(f"classifier must have predict_proba, unlike {describe(self.classifier)}.")
        new = clone(self)  # so that a failed refit leaves the earlier model whole
        new._fit(X, y)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(new).items() if name.endswith("_")})
        return self

    @on_snapshot
    def predict(self, X: Table, *, allowed: Any = None) -> NDArray[Any]:
        """The label of each row. `allowed` has None, a label or a set of labels for each row."""
        lattices, ordering = self._lattices(X, allowed)
        return self.classes_[ordering.by_row(self.crf_._decode(lattices))]

    @available_if(_has_probabilities)
    @on_snapshot
    def predict_proba(self, X: Table, *, allowed: Any = None) -> Floats:
        """For each row, p(label) given its whole sequence, in `classes_` order."""
        lattices, ordering = self._lattices(X, allowed)
        return ordering.by_row(lattices.marginals()[0])

    @on_snapshot
    def predict_segments(self, X: Table, *, allowed: Any = None) -> list[Segment]:
        """The runs of one label in `predict`, by sequence and start."""
        lattices, (rows, offsets) = self._lattices(X, allowed)
        labels, table = self.crf_._model.labels.values, as_table(X)
        tags = ParsedTags(np.full(len(labels), "I"), np.arange(len(labels)), labels)
        path = self.crf_._decode(lattices)
        runs = spans_of(tags, path, lattices, with_probabilities=_has_probabilities(self))
        columns = [column_of(table, key)[rows[offsets[:-1]]] for key in self._positions("sequence", table)]
        keys = [list(key) if key.dtype.kind in "mM" else key.tolist() for key in columns]
        ids: list[Any] = keys[0] if len(keys) == 1 else list(zip(*keys, strict=True)) or [None]
        return [
            Segment(start, end, label, probability, name, own[start], own[end - 1])
            for name, own, found in zip(ids, split(rows.tolist(), offsets), runs, strict=True)
            for start, end, label, probability, _ in found
        ]

    @on_snapshot
    def explain(self, X: Table) -> Explanation:
        """For each row, what favours its label over the runner-up, as in `CRF.explain`."""
        sequences, ordering = self._sequences(X)
        tokens = (token for found in self.crf_.explain(sequences) for token in found)
        return Explanation(ordering.by_row(np.fromiter(tokens, dtype=object)))

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that `predict` labels as `y` does, with a weight for each row."""
        return super().score(X, y, sample_weight)

    def top_features(self, n: int = 10, *, lowest: bool = False) -> TopFeatures:
        """For each label, the `n` features with the highest weights, or the lowest."""
        check_is_fitted(self)
        return self.crf_.top_features(n, lowest=lowest)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        check_is_fitted(self)
        return self.crf_._model.labels.as_array()

    def _fit(self, X: Table, y: Any) -> None:
        self.crf_ = self._with_decoder(CRF() if self.crf is None else self.crf)
        table, names, ordering = self._read(X, reset=True)
        is_list = isinstance(y := as_native(y), (list, tuple)) and not any(isinstance(v, list) for v in y)
        raw = RawLabels(ordering.by_sequence(y if is_list else column_or_1d(y, warn=True).tolist(), "y"))
        labels = Labels.in_order(raw.mentioned())
        codes, classes = raw.codes_in(labels), labels.as_array()
        if (codes < 0).any() and not getattr(self.crf_, "partial_labels", False):
            row = ordering.rows[codes < 0].min()
            raise ValueError(f"Row {row} has no single label. To allow that, use CRF(partial_labels=True).")
        known = np.flatnonzero(codes >= 0)
        check_classification_targets(classes[codes[known]])
        features = self._fit_rows(_safe_indexing(table, known), names, classes[codes[known]])
        if self.classifier is not None:
            features = self._out_of_fold(table, names, classes, codes, ordering.offsets)
        elif len(known) < len(codes):
            features = self._transform(table)
        self.crf_.fit(self._as_sequences(features, names, ordering), split(raw.flat, raw.offsets))

    def _fit_rows(self, table: Table, names: list[str], y: NDArray[Any]) -> Any:
        """Fit the parts that see each row alone, and return the features that the classifier learnt from."""
        self.encoding_ = learn_encoding(table, names) if self.transformer is None else None
        self.transformer_ = None if self.transformer in (None, "passthrough") else clone(self.transformer)
        features = (
            self._transform(table) if self.transformer_ is None else self.transformer_.fit_transform(table, y)
        )
        self.classifier_ = None
        if self.classifier is not None:  # many classifiers refuse a single class, which a fold may have
            classifier = clone(self.classifier) if (y != y[0]).any() else DummyClassifier()
            self.classifier_ = classifier.fit(features, y)
        return features

    def _out_of_fold(
        self, table: Table, names: list[str], classes: Any, codes: Int32s, offsets: Int64s
    ) -> Floats:
        """The probabilities of each row, whose label is ``classes[code]``, or unknown if its code is -1."""
        lengths, labels = np.diff(offsets), Labels(self.classifier_.classes_)
        result = np.zeros((len(codes), len(labels)))
        if lengths.max() > 0.75 * len(codes):
            folds = KFold(min(self.cv, len(codes))).split(codes)
        else:
            groups = np.repeat(np.arange(len(lengths)), lengths)
            folds = GroupKFold(min(self.cv, len(lengths))).split(codes, groups=groups)
        unseen = np.ones(len(codes), dtype=bool)
        for train, test in folds:
            if len(train := train[codes[train] >= 0]):
                fold = shallow_copy(self)
                fold._fit_rows(_safe_indexing(table, train), names, classes[codes[train]])
                columns = Labels(fold.classifier_.classes_).positions_in(labels)
                result[np.ix_(test, columns)] = fold._probabilities(_safe_indexing(table, test))
                unseen[test] = ~np.isin(codes[test], [-1, *np.unique(codes[train])])
        # A label that only one fold has would have probability 0 just where it is true, and the learner would
        # never predict it. Its rows get the probabilities of the classifier that has seen all rows.
        if unseen.any():
            result[unseen] = self._probabilities(_safe_indexing(table, np.flatnonzero(unseen)))
        return result

    def _transform(self, table: Table) -> Any:
        if self.encoding_ is not None:
            return encode(table, self.encoding_)
        return table if self.transformer_ is None else self.transformer_.transform(table)

    def _probabilities(self, table: Table) -> Floats:
        return self.classifier_.predict_proba(self._transform(table))

    def _feature_names(self, features: Any, names: list[str]) -> list[str]:
        if self.classifier_ is not None:
            return [f"log p({label})" for label in self.classifier_.classes_]
        if self.encoding_ is not None:
            return encoded_names(self.encoding_)
        try:
            given = names if self.transformer_ is None else self.transformer_.get_feature_names_out()
        except AttributeError:  # a Pipeline has the method even if one of its steps lacks it
            given = getattr(features, "columns", [f"x{i}" for i in range(features.shape[1])])
        return list(map(str, given))

    def _as_sequences(self, features: Any, names: list[str], ordering: Ordering) -> Any:
        """What the learner reads, from the features or the classifier's probabilities."""
        if isinstance(self.crf_, (HMM, SymbolCRF)):  # these read symbols
            features = features.toarray() if sparse.issparse(features) else np.asarray(features, dtype=float)
            symbols = np.rint(2 * features) if self.classifier_ is None else features.argmax(axis=1)[:, None]
            return split([tuple(map(str, row)) for row in symbols.astype(int).tolist()], ordering.offsets)
        if self.classifier_ is not None:
            features = _LOG_SCALE * np.log(features + _SMOOTHING)
            features -= features.mean(axis=1, keepdims=True)
        ones, lengths = np.ones((len(ordering.rows), 1)), np.diff(ordering.offsets)
        names = [*self._feature_names(features, names), "intercept"]
        if sparse.issparse(features):
            return SequenceMatrix.from_arrays(features, lengths, dense=ones, feature_names=names)
        return SequenceMatrix.from_arrays(np.hstack([features, ones]), lengths, feature_names=names)

    def _names(self, table: Table) -> list[Any]:
        return list(getattr(table, "columns", getattr(self, "feature_names_in_", range(table.shape[1]))))

    def _positions(self, parameter: str, table: Table) -> list[int]:
        chosen, names = getattr(self, parameter), self._names(table)
        chosen = [] if chosen is None else chosen if isinstance(chosen, (list, tuple)) else [chosen]
        for name in chosen:
            if names.count(name) != 1:
                is_frame = hasattr(table, "columns")
                hint = suggestion(str(name), map(str, names)) if is_frame else "Give its position."
                raise ParameterError(f"{parameter} names {name!r}, which is not one column of X.", hint=hint)
        return list(map(names.index, chosen))

    def _read(self, X: Table, *, reset: bool = False) -> tuple[Table, list[str], Ordering]:
        """The columns that are features, with their rows in the order of the sequences; their names; that order."""
        table = validate_data(self, as_table(X), reset=reset, skip_check_array=True)
        names, keys = self._names(table), [self._positions(name, table) for name in ("sequence", "sort_by")]
        ordering = ordering_of(table, names, *keys)
        kept = [position for position in range(len(names)) if position not in keys[0] + keys[1]]
        if not kept:
            raise ValueError(
                f"X has no columns but those of sequence and sort_by (n_features = {len(names)})."
            )
        kept_names = [names[i] if isinstance(names[i], str) else f"x{names[i]}" for i in kept]
        return _safe_indexing(_safe_indexing(table, kept, axis=1), ordering.rows), kept_names, ordering

    def _sequences(self, X: Table) -> tuple[Any, Ordering]:
        table, names, ordering = self._read(X)
        features = self._transform(table) if self.classifier_ is None else self._probabilities(table)
        return self._as_sequences(features, names, ordering), ordering

    def _lattices(self, X: Table, allowed: Any) -> tuple[Lattices, Ordering]:
        sequences, ordering = self._sequences(X)
        allowed = None if allowed is None else ordering.by_sequence(allowed, "allowed")
        return self.crf_._lattices(sequences, allowed), ordering

    def _axis(self, X: Table) -> tuple[Positions, Any, Any]:
        """For a plot of one sequence: its rows in order, the name of what orders them, and its values."""
        table, (rows, offsets) = as_table(X), self._read(X)[2]
        if len(offsets) > 2:
            raise ValueError(f"A plot takes the rows of one sequence, but these are of {len(offsets) - 1}.")
        if not (keys := self._positions("sort_by", table)):
            return rows, "Row", range(len(rows))
        values = column_of(table, keys[-1])[rows]
        ticks = np.datetime_as_string(values, "auto") if values.dtype.kind == "M" else values
        return rows, self._names(table)[keys[-1]], ticks

    def _with_decoder(self, learner: ChainEstimator) -> ChainEstimator:
        DECODER("decoder", self.decoder)
        if isinstance(learner, ProbabilisticLabeller):
            learner.decoder = self.decoder
        return learner

    def _snapshot(self) -> "TabularCRF":
        check_is_fitted(self)
        twin = shallow_copy(self)
        twin.crf_ = self._with_decoder(twin.crf_._snapshot())
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.transformer is None
        # Scorers and displays need a classifier, but a classifier's cv=5 is stratified, which takes rows out of
        # the middle of sequences. One tag decides both, so it is withheld from a function that is choosing folds.
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            caller = frame.f_back
            if frame.f_code.co_name == "is_classifier" and caller and "check_cv" in caller.f_code.co_names:
                tags.estimator_type = None
        return tags
