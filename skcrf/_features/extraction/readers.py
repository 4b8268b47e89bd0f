"""Building the compiled extractors for a plan: one that makes rows, and one that makes word features."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..._core import Columns, FeatureSpace, SequenceMatrix
from ..language import macros
from ..language.syntax import GAPS, Call, Template
from ..text.pieces import LINE_BREAK, SPACE
from . import extractor as compiled
from .embeddings import ArrayReader, DenseBlock, VectorTemplate, WordReader
from .extractor import IdArray, Source
from .lexicons import Layout, Phrases, layout_of
from .plan import Plan
from .vector_templates import vectors_read_by

_BEFORE, _AFTER = compiled.Padding("<s>"), compiled.Padding("</s>")
_MAX_REACH = 16  # each sequence gets this many positions of padding, on either side
_MAY_GIVE_SEVERAL = ("ngrams", "lexicon")

_Term = tuple[int, int, int]  # its row, the number of its source, and its node
_Member = tuple[int, int, list[int]]  # see TemplateGroup.add_row


class SourceGraph:
    """The sources that a plan's terms read. Each is made when first needed, after the one that it reads."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.values = plan, compiled.Values()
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
            if isinstance(step, Phrases):
                cells, find = self.node(dialect, column, ())[0], step.find_matches if step.patterns else None
                source, node = compiled.PhraseSource(source, node, step.trie, cells, find), 0
            elif calls[-1] == Call("stands_for"):
                source, node = compiled.AbbreviationSource(source, node), 0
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
            min_gap = SPACE if column.name == "space" else LINE_BREAK
            return compiled.GapSource(self.values, _native_padding, min_gap)
        if isinstance(column, Call):
            cap = column.argument
            cells: list[Any] = [*map(str, range(cap)), f"{cap}+"] if isinstance(cap, int) else [True, False]
            return compiled.PositionSource(self.values, cells, column.name in ("last", "remaining"))
        name = self.plan.columns[column] if column < len(self.plan.columns) else None
        padding = _native_padding if dialect == "native" else partial(macros.padding, dialect)
        return compiled.ColumnSource(self.values, padding, dialect == "native", column, name)


def _native_padding(distance: int) -> compiled.Padding:
    return _BEFORE if distance < 0 else _AFTER


class TokenReader:
    """Encodes tokens in `space`, or if `growing` in a copy of it with their new features added.

    It caches words from call to call. It serves one thread at a time, and is unusable after an error.
    """

    def __init__(self, plan: Plan, space: FeatureSpace, *, growing: bool = False) -> None:
        self.plan, self.space, self.growing = plan, space, growing
        self.graph = SourceGraph(plan)
        self.names = {kind: getattr(space, kind).vocabulary(growing=growing) for kind in ("sparse", "edge")}
        self.template_sets = {
            "sparse": self._template_set("sparse", [each for each in plan.state if not each.is_dense])
        }
        if plan.edge:
            self.template_sets["edge"] = self._template_set("edge", plan.edge)
        self.dense = self._dense_block([each for each in plan.state if each.is_dense])
        self.extractor = compiled.Extractor(
            self.graph.values, self.graph.sources, list(self.template_sets.values())
        )

    def read(self, sequences: Iterable[Any], layouts: list[Layout] | None = None) -> SequenceMatrix:
        """Pass the `layouts` if the sequences are copies that have lost their texts."""
        for index, sequence in enumerate(sequences):
            tokens = tuple(sequence) if type(sequence) is list else _tokens(sequence, index)
            if self.plan.reads_layout:
                layout = layout_of(sequence) if layouts is None else layouts[index]
                for source in self.graph.sources:
                    source.layout = layout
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

    def _grown_space(self) -> FeatureSpace:
        grown = {kind: Columns.named(names) for kind, names in self.names.items() if names}
        return self.space._replace(**grown, dense=self.dense.columns if self.dense else self.space.dense)

    def _template_set(self, kind: str, templates: list[Template]) -> compiled.TemplateSet:
        finder = compiled.ColumnFinder(self.names[kind], getattr(self.space, kind).width, self.growing)
        template_set = compiled.TemplateSet(self.graph.values, finder, skips_first=kind == "edge")
        for _, terms, literals, dialect in templates:
            bound = [(*self.graph.node(dialect, t.column, t.calls), t.row, t.absolute) for t in terms]
            template_set.add_template(bound, literals, dialect == "native")
        return template_set

    def _dense_block(self, templates: list[Template]) -> DenseBlock | None:
        readers: dict[object, ArrayReader | WordReader] = {}
        bound = []
        for text, (term,), _, dialect in templates:
            embedding = self.plan.embeddings.get(term.calls[-1])
            key = term.column, term.calls[:-1], embedding is None
            if key not in readers:
                node = self.graph.node(dialect, term.column, term.calls)
                readers[key] = WordReader(*node) if embedding else ArrayReader(*node)
            bound.append(VectorTemplate(text, readers[key], embedding, term.row))
        return DenseBlock(bound, self.space.dense, self.growing) if bound else None


def _tokens(sequence: Any, index: int) -> tuple[Any, ...]:
    if isinstance(sequence, np.ndarray):
        return tuple(sequence.tolist() if sequence.ndim <= 2 else sequence)
    if not isinstance(sequence, (list, tuple)):
        raise TypeError(f"X[{index}] (sequence {index}) is a matrix of features, but templates read tokens.")
    return tuple(sequence)


def suits_word_features(plan: Plan) -> bool:
    """Whether all features are sparse or of WordVectors, depend on tokens nearby alone, and need no user's code."""
    others = [each for each in plan.state if not (each.is_dense and vectors_read_by(each, plan))]
    return bool(others) and not plan.edge and all(map(_suits_word_features, others))


def _suits_word_features(template: Template) -> bool:
    calls = [call for term in template.terms for call in term.calls]
    if template.is_dense or any(call.is_users for call in calls):
        return False
    if len(template.terms) > 1 and any(call.name in _MAY_GIVE_SEVERAL for call in calls):
        return False
    return not any(term.absolute or abs(term.row) > _MAX_REACH for term in template.terms)


def word_feature_extractor(plan: Plan, columns: Columns) -> compiled.WordFeatureExtractor:
    """An extractor for a plan that `suits_word_features`, whose features have these columns."""
    graph, finder = SourceGraph(plan), compiled.ColumnFinder(columns.vocabulary(), columns.width, False)
    sparse = [template for template in plan.state if not template.is_dense]
    bound = [_terms_of(template, graph) for template in sparse]
    arrays = _IdArrays(graph.sources)
    members: dict[tuple[IdArray, int], dict[int, list[_Member]]] = defaultdict(lambda: defaultdict(list))
    for template, terms in zip(sparse, bound, strict=True):
        in_order = sorted(terms)
        row, _, node = in_order[0] if terms else (0, 0, 0)
        pattern = finder.add_pattern(template.literals, template.dialect == "native")
        members[arrays.keys_of(in_order), len(terms)][row].append(
            (pattern, node, list(map(in_order.index, terms)))
        )
    groups = []
    for (keys, n_terms), by_row in members.items():
        groups.append(compiled.TemplateGroup(keys, n_terms))
        for row, templates in by_row.items():
            groups[-1].add_row(row, templates)
    return compiled.WordFeatureExtractor(graph.values, finder, arrays.in_order(), groups)


def _terms_of(template: Template, graph: SourceGraph) -> list[_Term]:
    terms = []
    for term in template.terms:
        source, node = graph.node(template.dialect, term.column, term.calls)
        source.reach_to(term.row)
        terms.append((term.row, graph.sources.index(source), node))
    return terms


class _IdArrays:
    """Makes each IdArray once. Templates that differ only by a shift share their keys."""

    def __init__(self, sources: list[Source]) -> None:
        self.zeros, self.words = compiled.ZeroIds(), list(map(compiled.WordIds, sources))
        self.values: dict[tuple[int, int], compiled.ValueIds] = {}
        self.pairs: dict[tuple[IdArray, compiled.ValueIds, int], compiled.NgramIds] = {}

    def keys_of(self, terms: list[_Term]) -> IdArray:
        """The ids of the word or n-gram that these sorted terms read, at the position of the first term."""
        if not terms:
            return self.zeros
        (first_row, source, node), *others = terms
        if not others:
            return self.words[source]
        ids: IdArray = self._values_of(source, node)
        for row, source, node in others:
            key = ids, self._values_of(source, node), row - first_row
            if key not in self.pairs:
                self.pairs[key] = compiled.NgramIds(*key)
            ids = self.pairs[key]
        return ids

    def in_order(self) -> list[IdArray]:
        return [self.zeros, *self.words, *self.values.values(), *self.pairs.values()]

    def _values_of(self, source: int, node: int) -> compiled.ValueIds:
        if (source, node) not in self.values:
            self.values[source, node] = compiled.ValueIds(self.words[source], node)
        return self.values[source, node]
