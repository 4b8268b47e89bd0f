from .._utils.types import Floats, Int64s
from .reports import Contribution

def ranked(
    titles: list[tuple[str, str]], offsets: Int64s, ids: Int64s, values: Floats
) -> list[list[Contribution]]: ...
