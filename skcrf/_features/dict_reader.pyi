from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Rows, Vocabulary

class DictReader:
    sequence: int
    vectors: dict[str, tuple[list[int], list[NDArray[Any]]]]
    def __init__(
        self, vocabulary: Vocabulary | None, n_hashed: int, growing: bool, keep_zeros: bool
    ) -> None: ...
    def read(self, sequence: Iterable[Any]) -> None: ...
    def finish(self) -> tuple[NDArray[np.int64], Rows]: ...
