"""A plan wired to the compiled extractor: sequences of tokens in, a SequenceMatrix out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._matrix import Columns, FeatureSpace, SequenceMatrix, Vocabulary
from ..._text.tokenizers import gaps_of
from ..language.syntax import Template
from .embeddings import DenseBlock, VectorTap, VectorTemplate
from .extractor import Extractor, TemplateSet
from .finder import ColumnFinder
from .plan import Plan
from .sources import GapSource, Source
from .wiring import Wiring


class TokenReader:
    """Encodes tokens in `space`, or if `growing` in a copy of it with their new features added.

    It remembers words from call to call. It serves one thread at a time, and is spoilt by an error.
    """

    def __init__(self, plan: Plan, space: FeatureSpace, *, growing: bool = False) -> None:
        self.plan, self.space, self.growing = plan, space, growing
        self.wiring = Wiring(plan)
        self.names = {kind: self._names(getattr(space, kind)) for kind in ("sparse", "edge")}
        self.template_sets = {
            "sparse": self._template_set("sparse", [each for each in plan.state if not each.is_dense])
        }
        if plan.edge:
            self.template_sets["edge"] = self._template_set("edge", plan.edge)
        self.dense = self._dense_block([each for each in plan.state if each.is_dense])
        self.gap_sources = [source for source in self.wiring.sources if isinstance(source, GapSource)]
        self.extractor = Extractor(self.wiring.values, self.wiring.sources, list(self.template_sets.values()))

    def read(self, sequences: Iterable[Any], gaps: list[bytes] | None = None) -> SequenceMatrix:
        """`gaps` are those of each sequence, if the sequences no longer know them."""
        for index, sequence in enumerate(sequences):
            tokens = tuple(sequence) if type(sequence) is list else _tokens(sequence, index)
            for source in self.gap_sources:
                source.gaps = gaps_of(sequence) if gaps is None else gaps[index]
            self.extractor.read(tokens)
            if self.dense:
                self.dense.read()
        offsets = self.extractor.finish()
        dense = self.dense.finish(offsets) if self.dense else None
        edge = self.template_sets["edge"].finish() if "edge" in self.template_sets else None
        space = self._grown_space() if self.growing else self.space
        matrix = SequenceMatrix._of(offsets, space, self.template_sets["sparse"].finish(), dense, edge)
        if self.dense:
            matrix._check()
        return matrix

    def _names(self, columns: Columns) -> Vocabulary | None:
        if columns.names is None:
            return None if columns.width else Vocabulary()
        return columns.names.copy() if self.growing else columns.names

    def _grown_space(self) -> FeatureSpace:
        grown = {kind: Columns.named(names) for kind, names in self.names.items() if names}
        return self.space._replace(**grown, dense=self.dense.columns if self.dense else self.space.dense)

    def _template_set(self, kind: str, templates: list[Template]) -> TemplateSet:
        finder = ColumnFinder(self.names[kind], getattr(self.space, kind).width, self.growing)
        template_set = TemplateSet(self.wiring.values, finder, skips_first=kind == "edge")
        for _, terms, literals, dialect in templates:
            wired = [(*self.wiring.node(dialect, t.column, t.calls), t.row, t.absolute) for t in terms]
            template_set.add_template(wired, literals, dialect == "native")
        return template_set

    def _dense_block(self, templates: list[Template]) -> DenseBlock | None:
        taps: dict[tuple[Source, int], VectorTap] = {}
        wired = []
        for text, (term,), _, dialect in templates:
            node = self.wiring.node(dialect, term.column, term.calls)
            if node not in taps:
                taps[node] = VectorTap(*node, self.plan.embeddings.get(term.calls[-1]))
            wired.append(VectorTemplate(text, taps[node], term.row))
        return DenseBlock(wired, self.space.dense, self.growing) if wired else None


def _tokens(sequence: Any, index: int) -> tuple[Any, ...]:
    if isinstance(sequence, np.ndarray):
        return tuple(sequence.tolist() if sequence.ndim <= 2 else sequence)
    if not isinstance(sequence, (list, tuple)):
        raise TypeError(f"X[{index}] (sequence {index}) is a matrix of features, but templates read tokens.")
    return tuple(sequence)
