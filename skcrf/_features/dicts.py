"""Feature dicts to a SequenceMatrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from sklearn.utils.validation import check_is_fitted

from .._matrix import Columns, FeatureSpace, Rows, SequenceMatrix, Vocabulary, locate
from .._utils import PLACE, InputError, iter_sequences, pickled_in
from .._utils.types import Int64s, Reals, Sequences
from .base import SequenceVectorizer, drop_rare
from .dict_reader import DictReader

_Vectors = dict[str, tuple[list[int], list[NDArray[Any]]]]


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


def read_dicts(
    sequences: Iterable[Any], space: FeatureSpace, *, growing: bool = False, keep_zeros: bool = True
) -> SequenceMatrix:
    """Encode dicts in `space`, or if `growing` in a copy of it with their new features added."""
    hashed = space.sparse.names is None and space.sparse.width > 0
    names = None if hashed else space.sparse.names or Vocabulary()
    if growing and names is not None:
        names = names.copy()
    reader = DictReader(names, space.sparse.width, growing, keep_zeros)
    # A dense column may also come as a number under its own name, as inverse_transform gives it.
    singles = None if growing or not space.dense.names else DictReader(space.dense.names, 0, False, False)
    for sequence in sequences:
        reader.read(sequence)
        if singles is not None:
            singles.read(sequence)
            singles.vectors.clear()
    offsets, rows = reader.finish()
    if growing:
        sparse = space.sparse if names is None else Columns.named(names)
        space = FeatureSpace(sparse, _with_new_vectors(space.dense, reader.vectors), space.edge)
    matrix = SequenceMatrix._of(offsets, space, _with_sparse_vectors(rows, reader.vectors, space))
    if space.dense.names:
        matrix._dense = _dense_block(reader.vectors, space.dense.names, offsets)
        if singles is not None:
            matrix._dense = _with_singles(matrix._dense, singles.finish()[1], space)
    if reader.vectors:
        matrix._check()
    return matrix


def _with_singles(block: Reals, singles: Rows, space: FeatureSpace) -> Reals:
    """Add the numbers that name a dense column, unless a sparse column of that name has taken them."""
    if space.sparse.names and space.dense.names and len(singles.indices):
        singles = singles.keep(space.sparse.names.find_all(space.dense.names)[singles.indices] < 0)
    return block + singles.to_scipy(space.dense.width).toarray() if len(singles.indices) else block


def _with_sparse_vectors(rows: Rows, vectors: _Vectors, space: FeatureSpace) -> Rows:
    """Add the vectors whose values `fit` saw one by one, and so as sparse features."""
    for key, (tokens, arrays) in vectors.items():
        if not space.sparse.names or (space.dense.names and space.dense.names.find(f"{key}:0") >= 0):
            continue
        columns = space.sparse.names.find_all(Vocabulary(f"{key}:{i}" for i in range(len(arrays[0]))))
        if (known := columns >= 0).any():
            table = rows.to_scipy(space.sparse.width)
            cells = np.repeat(tokens, known.sum()), np.tile(columns[known], len(tokens))
            rows = Rows.from_scipy(
                table + coo_array((np.array(arrays)[:, known].ravel(), cells), table.shape)
            )
    return rows


def _with_new_vectors(known: Columns, vectors: _Vectors) -> Columns:
    names = known.names or Vocabulary()
    for key, (_, arrays) in vectors.items():
        if names.find(f"{key}:0") < 0:
            names += Vocabulary(f"{key}:{i}" for i in range(len(arrays[0])))
    return Columns.named(names)


def _dense_block(vectors: _Vectors, names: Vocabulary, offsets: Int64s) -> Reals:
    narrow = all(array.dtype == np.float32 for _, arrays in vectors.values() for array in arrays)
    block: NDArray[Any] = np.zeros((offsets[-1], len(names)), dtype=np.float32 if narrow else np.float64)
    for key, (tokens, arrays) in vectors.items():
        first, size = names.find(f"{key}:0"), len(arrays[0])
        if first < 0:
            continue
        if names.find(f"{key}:{size - 1}") != first + size - 1 or names.find(f"{key}:{size}") >= 0:
            cause = f"The vector {key!r} has {size} values at {PLACE}, but had another length in fit."
            raise InputError(cause, *locate(tokens[0], offsets))
        for token, array in zip(tokens, arrays, strict=True):
            block[token, first : first + size] = array
    return block
