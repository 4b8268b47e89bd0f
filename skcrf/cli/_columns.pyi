from collections.abc import Iterable, Iterator

from .._utils.types import Floats, Int32s

def added_cells(
    names: list[str], ids: Int32s, confidences: Floats | None, marginals: Floats | None
) -> Iterator[str]: ...
def column_text(row_texts: Iterable[str], cells: Iterator[str]) -> Iterator[str]: ...
