from typing import Any

from .._utils.types import Int32s, Int64s

def lists_of_labels(labels: list[Any], ids: Int32s, offsets: Int64s) -> list[list[Any]]: ...
