import numpy as np
from numpy.typing import NDArray

from .._core import Rows
from .._utils.types import Int64s

def observed_pairs(rows: Rows, keys: NDArray[np.int32], n_columns: int, n_keys: int) -> NDArray[np.int64]: ...
def column_moments(rows: Rows, n_columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def last_by_column(
    rows: Rows, offsets: Int64s, by_sequence: NDArray[np.uint16], n_columns: int
) -> NDArray[np.uint16]: ...
def split_entries(
    rows: Rows,
    offsets: Int64s,
    order: Int64s,
    locations: NDArray[np.int32],
    labels: NDArray[np.int32],
    width: int,
) -> tuple[Rows, Rows, NDArray[np.uint32]]: ...
