import numpy as np
from numpy.typing import NDArray

from .._matrix import Rows

def mark_pairs(rows: Rows, keys: NDArray[np.int32], n_columns: int, n_keys: int) -> NDArray[np.int64]: ...
def column_moments(rows: Rows, n_columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def split_entries(
    rows: Rows, offsets: NDArray[np.int64], homes: NDArray[np.int32], labels: NDArray[np.int32], width: int
) -> tuple[Rows, Rows, NDArray[np.uint32]]: ...
