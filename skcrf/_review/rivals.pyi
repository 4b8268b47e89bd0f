from typing import TypeVar

from .._matrix import Rows
from .._utils.types import Floats, Int32s, Int64s

_Tuple = TypeVar("_Tuple")

class Products:
    def __init__(self, rows: Rows, weights: Rows) -> None: ...
    def add_to(self, scores: Floats) -> None: ...
    def differences(self, pairs: Int64s) -> Floats: ...

class Side:
    totals: Floats
    def __init__(
        self, scores: Floats, moves: Floats, edges: Products | None, offsets: Int64s, is_left: bool
    ) -> None: ...
    def neighbours(self, tokens: Int64s, pairs: Int64s, path: Int32s) -> tuple[Int64s, Floats]: ...

def named_values(
    kind: type[_Tuple], titles: list[tuple[str, str]], ids: Int64s, values: Floats
) -> list[_Tuple]: ...
