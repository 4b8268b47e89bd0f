"""Feature dicts to a SequenceMatrix, and back."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._matrix import Columns, FeatureSpace, Rows, SequenceMatrix, Vocabulary, locate, offsets_of, split
from .._utils import PLACE, InputError
from .._utils.types import Int64s, Reals
from .dict_reader import DictReader

_Vectors = dict[str, tuple[list[int], list[NDArray[Any]]]]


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
    return block + singles.to_array(space.dense.width) if len(singles.indices) else block


def _with_sparse_vectors(rows: Rows, vectors: _Vectors, space: FeatureSpace) -> Rows:
    """Add the vectors whose values `fit` saw one by one, and so as sparse features."""
    for key, (tokens, arrays) in vectors.items():
        if not space.sparse.names or (space.dense.names and space.dense.names.find(f"{key}:0") >= 0):
            continue
        columns = space.sparse.names.find_all(Vocabulary(f"{key}:{i}" for i in range(len(arrays[0]))))
        if (known := columns >= 0).any():
            n_tokens = len(rows.indptr) - 1
            indptr = offsets_of(np.bincount(tokens, minlength=n_tokens) * known.sum())
            values = np.array(arrays, dtype=np.float64)[:, known].ravel()
            more = Rows(indptr, np.tile(columns[known], len(tokens)), values)
            rows = Rows.side_by_side([rows, more], [0, 0])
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


def dicts_of(X: SequenceMatrix, space: FeatureSpace) -> list[list[dict[str, float]]]:
    """The features of each token that are not zero, by their names in `space`. Those of one name add up."""
    matrix = X.tocsr()
    matrix.eliminate_zeros()
    name_of = {column: space.name(column) for column in np.unique(matrix.indices).tolist()}
    entries = list(zip(map(name_of.get, matrix.indices.tolist()), matrix.data.tolist(), strict=True))
    return split(list(map(_summed, split(entries, matrix.indptr))), X._offsets)


def _summed(entries: list[tuple[str, float]]) -> dict[str, float]:
    token: dict[str, float] = {}
    for name, value in entries:
        token[name] = token.get(name, 0.0) + value
    return token
