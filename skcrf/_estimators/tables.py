"""Reading a table with a row for each token: which rows form sequences, and its columns as numbers."""

import datetime
import numbers
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from .._core import Labels, as_builtin, offsets_of, split
from .._utils import as_native, is_missing
from .._utils.types import Floats, Int64s, Positions

Table = Any  # a DataFrame of pandas or polars, or a 2-D array
# For each column a name, a mean, a scale, and the values that have an indicator, where None is "missing".
# A column of categories has no mean or scale. This is plain data, so that a model file can hold it.
Encoding = list[tuple[str, float | None, float | None, list[Any]]]

_MAX_DENSE_INDICATORS = 500
_TIMES = datetime.date, datetime.time, datetime.timedelta


class Ordering(NamedTuple):
    """The rows of a table, sequence after sequence, and the offsets that cut them."""

    rows: Positions
    offsets: Int64s

    def by_sequence(self, values: Any, name: str) -> list[list[Any]]:
        """One value for each row of the table, as a list for each sequence."""
        if len(values) != len(self.rows):
            raise ValueError(f"X has {len(self.rows)} rows, but {name} has {len(values)}.")
        return split(np.fromiter(as_native(values), dtype=object)[self.rows].tolist(), self.offsets)

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values of all sequences end to end, back in the order of the table."""
        result = np.empty_like(values)
        result[self.rows] = values
        return result


def as_table(X: Any) -> Table:
    if hasattr(X, "columns") and hasattr(X, "dtypes") and len(X):
        return X
    if isinstance(X := as_native(X), (list, tuple)):
        if X and np.ndim(X[0]) > 1:
            raise TypeError(
                "X must be one table, not a list. Join the parts, with a column that numbers them."
            )
        X = np.array(X, dtype=object)  # or one string would turn every number into a string
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def column_of(table: Table, position: int) -> NDArray[Any]:
    return np.asarray(_safe_indexing(table, position, axis=1))


def ordering_of(table: Table, names: list[Any], sequence: list[int], sort_by: list[int]) -> Ordering:
    """Sequences are in the order of their ids. Rows that `sort_by` does not tell apart keep their order."""
    ranks = np.zeros((1 + len(sequence) + len(sort_by), len(table)), dtype=np.intp)
    for rank, position in zip(ranks[1:], sequence + sort_by, strict=True):
        values = column_of(table, position)
        missing = list(map(is_missing, values)) if values.dtype == object else values != values
        if np.any(missing):
            raise ValueError(
                f"Row {np.argmax(missing)} has no place in a sequence: its {names[position]!r} is missing."
            )
        if values.dtype == object:
            rank[:] = list(map(Labels.in_order(values).index.get, values))
        else:
            rank[:] = np.unique(values, return_inverse=True)[1]
    rows = np.lexsort(ranks[::-1])
    starts = np.flatnonzero(np.diff(ranks[: 1 + len(sequence), rows], prepend=-1).any(axis=0))
    return Ordering(rows, offsets_of(np.diff(starts, append=len(rows))))


def learn_encoding(table: Table, names: list[str]) -> Encoding:
    encoding: Encoding = []
    for position, (name, dtype) in enumerate(zip(names, getattr(table, "dtypes", names), strict=True)):
        values = column_of(table, position)
        kinds = {type(value) for value in values if not is_missing(value)} if values.dtype == object else ()
        if values.dtype.kind in "mM" or any(issubclass(kind, _TIMES) for kind in kinds):
            raise TypeError(
                f"Column {name!r} holds times. Name it in sort_by, make numbers of it, or drop it."
            )
        are_numbers = all(issubclass(kind, (numbers.Real, Decimal, np.bool_)) for kind in kinds)
        if values.dtype.kind in "US" or not are_numbers or hasattr(dtype, "ordered"):
            encoding.append((name, None, None, Labels.in_order(_categories(values)).values))
            continue
        floats = _numbers(values, name)
        known = floats[~np.isnan(floats)]
        mean, scale = 0.0, 1.0
        if ((known != 0) & (known != 1)).any():  # standardising would let a rare indicator escape the penalty
            mean, scale = float(known.mean()), float(known.std()) if np.ptp(known) else 1.0
        encoding.append((name, mean, scale, [None] if len(known) < len(floats) else []))
    return encoding


def encode(table: Table, encoding: Encoding) -> Any:
    """Standardised numbers, where a missing one is 0, and then the indicators. Sparse if those are many."""
    standardised, indicators = [np.empty((len(table), 0))], [sparse.csr_matrix((len(table), 0))]
    for position, (name, mean, scale, categories) in enumerate(encoding):
        values = column_of(table, position)
        if mean is None or scale is None:
            index = Labels(categories).index
            codes = np.array([index.get(value, -1) for value in _categories(values)])
        else:
            floats = _numbers(values, name)
            standardised.append(np.nan_to_num((floats - mean) / scale)[:, None])
            codes = np.where(np.isnan(floats), 0, -1)
        if categories:
            rows, shape = np.flatnonzero(codes >= 0), (len(table), len(categories))
            indicators.append(sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), shape))
    if sum(block.shape[1] for block in indicators) > _MAX_DENSE_INDICATORS:
        return sparse.hstack([sparse.csr_matrix(np.hstack(standardised)), *indicators], format="csr")
    return np.hstack([*standardised, *(block.toarray() for block in indicators)])


def encoded_names(encoding: Encoding) -> list[str]:
    return [name for name, mean, _, _ in encoding if mean is not None] + [
        f"{name} is missing" if value is None else f"{name}={value}"
        for name, _, _, categories in encoding
        for value in categories
    ]


def _categories(values: NDArray[Any]) -> list[Any]:
    return [
        None if is_missing(value) else value if isinstance(value, (int, float)) else str(value)
        for value in map(as_builtin, values.tolist())
    ]


def _numbers(values: NDArray[Any], name: str) -> Floats:
    filled = [np.nan if is_missing(each) else each for each in values] if values.dtype == object else values
    try:
        floats = np.array(filled, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers, as it did in fit: {error}.") from None
    if len(infinite := floats[np.isinf(floats)]):
        raise ValueError(f"Column {name!r} holds {infinite[0]}. Use NaN for a missing value.")
    return floats
