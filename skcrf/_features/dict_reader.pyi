from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from .._core import Rows, Vocabulary
from .._utils.types import Int64s

class DictReader:
    sequence: int
    token: int
    vectors: dict[str, tuple[list[int], list[NDArray[Any]]]]
    def __init__(
        self,
        vocabulary: Vocabulary | None,
        n_hashed: int,
        growing: bool,
        keep_zeros: bool,
        takes_tuples: bool = False,
    ) -> None: ...
    def read(self, sequence: Iterable[Any]) -> None: ...
    def on_threads(self, n_threads: int) -> AbstractContextManager[None]: ...
    def finish(self) -> tuple[Int64s, Rows]: ...

def read_sequence(vocabulary: Vocabulary | None, sequence: Iterable[Any]) -> tuple[Int64s, Rows] | None: ...
