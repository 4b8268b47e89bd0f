from typing import Any, TypeVar

from .types import Int64s

_Record = TypeVar("_Record", bound=tuple[Any, ...])

def lists_of_records(
    record: type[_Record], columns: list[list[Any]], offsets: Int64s
) -> list[list[_Record]]: ...
