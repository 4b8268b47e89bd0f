from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Rows
from .finder import ColumnFinder
from .sources import Source, Values

class TemplateSet:
    def __init__(self, values: Values, finder: ColumnFinder, skips_first: bool) -> None: ...
    def add_template(
        self, terms: list[tuple[Source, int, int, bool]], literals: tuple[str, ...], native: bool
    ) -> None: ...
    def finish(self) -> Rows: ...

class Extractor:
    def __init__(self, values: Values, sources: list[Source], blocks: list[TemplateSet]) -> None: ...
    def read(self, tokens: tuple[Any, ...]) -> None: ...
    def finish(self) -> NDArray[np.int64]: ...
