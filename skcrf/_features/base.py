"""What the vectorizers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._matrix import Columns, FeatureSpace, Rows, SequenceMatrix
from .._utils import check_number
from .._utils.types import Sequences
from .dict_matrix import dicts_of


class SequenceVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose output is a SequenceMatrix with the columns `_space`."""

    min_count: int
    n_features: int | None
    _space: FeatureSpace

    def __init_subclass__(cls, **options: Any) -> None:
        # The option is not inherited, and a global transform_output="pandas" would wrap the subclass.
        super().__init_subclass__(**options | {"auto_wrap_output_keys": None})

    def fit(self, X: Sequences, y: object = None) -> Any:
        """Learn the features of `X`, and return the vectorizer. `y` is ignored."""
        self.fit_transform(X)
        return self

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The name of each column of the output. `input_features` is ignored."""
        check_is_fitted(self)
        return self._space.names()

    def inverse_transform(self, X: SequenceMatrix) -> list[list[dict[str, float]]]:
        """The features of each token of `X` that are not zero, as a ``{name: value}`` dict."""
        check_is_fitted(self)
        if not isinstance(X, SequenceMatrix):
            raise TypeError(f"inverse_transform takes a SequenceMatrix, not a {type(X).__name__}.")
        space = self._space
        X._space.check_matches(space)
        return dicts_of(X, space)

    def set_output(self, *, transform: str | None = None) -> Any:
        """Return the vectorizer unchanged: its output is always a SequenceMatrix."""
        return self

    def _check_size_parameters(self) -> None:
        check_number("min_count", self.min_count, 1, integer=True)
        if self.n_features is not None:
            check_number("n_features", self.n_features, 1, 2**30, integer=True)
            if self.min_count != 1:
                raise ValueError("min_count needs a vocabulary, so it cannot be used with n_features.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_space")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def drop_rare(rows: Rows, columns: Columns, min_count: int) -> tuple[Rows, Columns]:
    """Without the columns that occur fewer than `min_count` times, whatever their values."""
    if min_count == 1 or columns.names is None:
        return rows, columns
    counts = np.zeros(columns.width, dtype=np.int64)
    np.add.at(counts, rows.indices, 1)
    kept = counts >= min_count
    return rows.keep_columns(kept), columns.keep(kept)
