"""The vectorizer for feature dicts."""

from sklearn.utils.validation import check_is_fitted

from .._matrix import Columns, FeatureSpace, SequenceMatrix
from .._utils import iter_sequences, pickled_in
from .._utils.types import Sequences
from .base import SequenceVectorizer, drop_rare
from .dict_matrix import read_dicts


@pickled_in("skcrf")
class DictSequenceVectorizer(SequenceVectorizer):
    """Turn sequences of per-token feature dicts into a SequenceMatrix.

    The estimators do this themselves when they are handed dicts. Use it to encode once for many fits,
    to drop rare features, to hash, or in a `FeatureUnion`. `X` may be a generator, which is read once.

    The dicts follow python-crfsuite: ``{"k": "v"}`` is the feature ``k:v`` with value 1; a number or a
    bool is the value of ``k``; nested dicts join their keys with ``:``; a list or set of strings gives
    ``k:a``, ``k:b``; and a token may be a plain list of names. Besides, None means absent, and an array
    or a list of numbers is a dense vector with the columns ``k:0``, ``k:1`` and so on.

    Parameters
    ----------
    min_count : int, default=1
        Keep the sparse features that occur at least this often.
    n_features : int, optional
        Hash the sparse features into this many columns, and keep no vocabulary.
    """

    def __init__(self, *, min_count: int = 1, n_features: int | None = None) -> None:
        self.min_count = min_count
        self.n_features = n_features

    def fit_transform(self, X: Sequences, y: object = None) -> SequenceMatrix:
        """Learn the features of `X` and return its matrix, in one pass. `y` is ignored."""
        self._check_size_parameters()
        matrix = read_dicts(iter_sequences(X), self._empty_space(), growing=True)
        matrix._sparse, columns = drop_rare(matrix._sparse, matrix._space.sparse, self.min_count)
        self._space = matrix._space = matrix._space._replace(sparse=columns)
        return matrix

    def partial_fit(self, X: Sequences, y: object = None) -> "DictSequenceVectorizer":
        """Add the new features of `X` after the known ones, and return the vectorizer."""
        self._check_size_parameters()
        if self.min_count != 1:
            raise ValueError("min_count needs all the data at once, so it cannot be used with partial_fit.")
        known = self._space if self.__sklearn_is_fitted__() else self._empty_space()
        self._space = read_dicts(iter_sequences(X), known, growing=True)._space
        return self

    def transform(self, X: Sequences) -> SequenceMatrix:
        """The matrix of `X`. Features that `fit` did not see are left out."""
        check_is_fitted(self)
        return read_dicts(iter_sequences(X), self._space)

    def _empty_space(self) -> FeatureSpace:
        return FeatureSpace(Columns.hashed(self.n_features or 0))
