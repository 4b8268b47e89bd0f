from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from .._core import Rows, Vocabulary
from .._utils.types import Int64s

class DictReader:
    sequence: int
    vectors: dict[str, tuple[list[int], list[NDArray[Any]]]]
    def __init__(
        self, vocabulary: Vocabulary | None, n_hashed: int, growing: bool, keep_zeros: bool
    ) -> None: ...
    def read(self, sequence: Iterable[Any]) -> None: ...
    def finish(self) -> tuple[Int64s, Rows]: ...
