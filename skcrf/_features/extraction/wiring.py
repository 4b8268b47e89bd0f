"""The sources, and the trees of functions in them, that a plan's terms read."""

from functools import partial
from typing import Any

from ..._text.pieces import LINE_BREAK, SPACE
from ..language import macros
from ..language.syntax import GAPS, Call
from .plan import Plan
from .sources import AbbreviationSource, ColumnSource, GapSource, PhraseSource, PlaceSource, Source, Values
from .steps import Padding

_BEFORE, _AFTER = Padding("<s>"), Padding("</s>")


class Wiring:
    """Each of `sources` is made when a term first needs it, and comes after the one that it reads."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.values = plan, Values()
        self.sources: list[Source] = []
        self._nodes: dict[tuple[str, int | Call, tuple[Call, ...]], tuple[Source, int]] = {}

    def node(self, dialect: str, column: int | Call, calls: tuple[Call, ...]) -> tuple[Source, int]:
        """The source and node of a chain of calls. Chains share the start that they have in common."""
        key = dialect, column, calls
        if key in self._nodes:
            return self._nodes[key]
        if calls:
            source, node = self.node(dialect, column, calls[:-1])
            step = self.plan.steps[calls[-1]]
            if isinstance(step, dict):
                source, node = PhraseSource(source, node, step), 0
            elif calls[-1] == Call("stands_for"):
                source, node = AbbreviationSource(source, node), 0
            elif step is not None:
                node = source.add_node(node, step)
        else:
            source, node = self._source(dialect, column), 0
        if source not in self.sources:
            self.sources.append(source)
        self._nodes[key] = source, node
        return source, node

    def _source(self, dialect: str, column: int | Call) -> Source:
        if isinstance(column, Call) and column.name in GAPS:
            return GapSource(self.values, _native_padding, SPACE if column.name == "space" else LINE_BREAK)
        if isinstance(column, Call):
            cap = column.argument
            cells: list[Any] = [*map(str, range(cap)), f"{cap}+"] if isinstance(cap, int) else [True, False]
            return PlaceSource(self.values, cells, column.name in ("last", "remaining"))
        name = self.plan.columns[column] if column < len(self.plan.columns) else None
        padding = _native_padding if dialect == "native" else partial(macros.padding, dialect)
        return ColumnSource(self.values, padding, dialect == "native", column, name)


def _native_padding(distance: int) -> Padding:
    return _BEFORE if distance < 0 else _AFTER
