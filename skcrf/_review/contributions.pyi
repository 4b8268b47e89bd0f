from .._utils.types import Floats, Int64s
from .reports import Contribution

def numbered(codes: Int64s) -> tuple[Int64s, Int64s]: ...
def ranked(
    kinds: list[str], names: list[str], offsets: Int64s, ids: Int64s, values: Floats
) -> list[list[Contribution]]: ...
