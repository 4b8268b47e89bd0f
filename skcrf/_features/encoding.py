"""Any X that an estimator accepts, as a SequenceMatrix."""

import numbers
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from .._matrix import ColumnMatcher, FeatureSpace, Rows, SequenceMatrix
from .._utils import is_sparse, iter_sequences
from .._utils.types import Sequences
from .dict_matrix import read_dicts


def matrix_for_fit(X: Sequences, known: FeatureSpace | None = None) -> SequenceMatrix:
    """The features of dicts come after the `known` ones of an earlier fit."""
    if isinstance(X, SequenceMatrix):
        X._check()
        return X
    sequences, numeric = _look_ahead(iter_sequences(X))
    if numeric:
        return _stack(list(sequences), known)
    return read_dicts(sequences, _named(known or FeatureSpace()), growing=True)


def matrix_for_predict(X: Sequences, matcher: ColumnMatcher) -> SequenceMatrix:
    if isinstance(X, SequenceMatrix):
        return matcher.by_position(X)
    space = matcher.space
    sequences, numeric = _look_ahead(iter_sequences(X))
    if numeric is None:
        offsets = np.zeros(sum(1 for _ in sequences) + 1, dtype=np.int64)
        return SequenceMatrix._of(offsets, space, None, np.zeros((0, space.dense.width)), Rows.empty(0))
    if not numeric:
        return read_dicts(sequences, _named(space), keep_zeros=False)
    matrix = _stack(list(sequences), space)
    matrix._space.check_matches(space)
    return matrix


def _look_ahead(sequences: Iterator[Any]) -> tuple[Iterator[Any], bool | None]:
    """The same sequences, and whether the first token is a row of numbers; None if there is no token."""
    empty: list[Any] = []
    for sequence in sequences:
        if _length(sequence):
            return chain(empty, [sequence], sequences), _is_numeric(sequence)
        empty.append([])
    return iter(empty), None


def _length(sequence: Any) -> int:
    return sequence.shape[0] if is_sparse(sequence) else len(sequence)


def _is_numeric(sequence: Any) -> bool:
    if is_sparse(sequence):
        return True
    token = sequence[0]
    if isinstance(token, np.ndarray) and token.dtype != object:
        return token.dtype.kind in "biufc"
    return (
        isinstance(token, (list, tuple, np.ndarray)) and len(token) > 0 and isinstance(token[0], numbers.Real)
    )


def _named(space: FeatureSpace) -> FeatureSpace:
    if space.edge.width or not (space.sparse.is_named and space.dense.is_named):
        raise TypeError(
            "The model was fitted on arrays, hashed features or edge features, which raw tokens and dicts cannot "
            "be matched to. Transform X with the vectorizer, such as a TemplateVectorizer, that made the "
            "training data."
        )
    return space


def _stack(sequences: list[Any], like: FeatureSpace | None) -> SequenceMatrix:
    """A list of 2-D arrays, as a dense or a sparse block: whichever the fitted model has."""
    arrays = {
        index: _as_table(sequence, index) for index, sequence in enumerate(sequences) if _length(sequence)
    }
    widths = {array.shape[1]: index for index, array in reversed(arrays.items())}
    if len(widths) > 1:
        (width, index), (other_width, other) = sorted(widths.items(), key=lambda item: item[1])[:2]
        raise ValueError(f"Sequence {other} has {other_width} features, but sequence {index} has {width}.")
    has_sparse = any(map(is_sparse, arrays.values()))
    (width,) = widths
    if not has_sparse and not (like and like.sparse.width == width):
        table = np.concatenate(list(arrays.values()))
    else:
        from scipy import sparse

        parts = list(arrays.values()) if has_sparse else [np.concatenate(list(arrays.values()))]
        table = sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
        if has_sparse and like and like.dense.width == width:
            table = table.toarray()
    return SequenceMatrix.from_arrays(table, [_length(sequence) for sequence in sequences])


def _as_table(sequence: Any, index: int) -> Any:
    if is_sparse(sequence):
        if sequence.ndim != 2:
            raise ValueError(f"Sequence {index} must be a 2-D matrix, with a row for each token.")
        return Rows.from_scipy(sequence).to_scipy(sequence.shape[1])
    try:
        table = np.asarray(sequence)
        table = np.array(table.tolist(), dtype=np.float64) if table.dtype == object else table
    except (TypeError, ValueError):
        table = None
    if table is None or table.ndim != 2 or table.dtype.kind not in "biuf":
        raise ValueError(f"Sequence {index} must be a 2-D array of real numbers, with a row for each token.")
    return table
