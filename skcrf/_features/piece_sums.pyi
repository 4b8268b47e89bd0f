import numpy as np
from numpy.typing import NDArray

from .._core import Vocabulary

def add_piece_sums(
    pieces: Vocabulary,
    codes: NDArray[np.uint8],
    scales: NDArray[np.float32],
    words: list[str],
    are_whole: bool,
    vectors: NDArray[np.float64],
    counts: NDArray[np.float32],
) -> None: ...
