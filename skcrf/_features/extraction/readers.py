"""A plan wired to the compiled extractors, which read sequences of tokens."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..._core import Columns, FeatureSpace, SequenceMatrix, Vocabulary
from ..language import macros
from ..language.syntax import GAPS, Call, Template
from ..text.pieces import LINE_BREAK, SPACE
from ..text.tokenizers import gaps_of
from .embeddings import DenseBlock, VectorTap, VectorTemplate
from .extractor import Extractor, TemplateSet
from .finder import ColumnFinder
from .parcels import Family, PairTrack, ParcelExtractor, Track, ValueTrack, WordTrack, ZeroTrack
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


_MAX_REACH = 16  # each sequence gets this many places of padding, on either side
_MAY_GIVE_SEVERAL = ("ngrams", "lexicon")

_Term = tuple[int, int, int]  # its row, the number of its source, and its node
_Member = tuple[int, int, list[int]]  # see Family.add_row


def suits_parcels(plan: Plan) -> bool:
    """Whether all features are sparse, depend on tokens nearby alone, and come from no code of the user's."""
    return not plan.edge and all(map(_suits_parcels, plan.state))


def _suits_parcels(template: Template) -> bool:
    calls = [call for term in template.terms for call in term.calls]
    if template.is_dense or any(call.is_users for call in calls):
        return False
    if len(template.terms) > 1 and any(call.name in _MAY_GIVE_SEVERAL for call in calls):
        return False
    return not any(term.absolute or abs(term.row) > _MAX_REACH for term in template.terms)


def parcel_extractor(plan: Plan, columns: Columns) -> ParcelExtractor:
    """An extractor for a plan that `suits_parcels`, whose features have these columns."""
    names = None if columns.names is None and columns.width else columns.names or Vocabulary()
    wiring, finder = Wiring(plan), ColumnFinder(names, columns.width, False)
    wired = [_terms_of(template, wiring) for template in plan.state]
    tracks = _Tracks(wiring.sources)
    members: dict[tuple[Track, int], dict[int, list[_Member]]] = defaultdict(lambda: defaultdict(list))
    for template, terms in zip(plan.state, wired, strict=True):
        in_order = sorted(terms)
        row, _, node = in_order[0] if terms else (0, 0, 0)
        pattern = finder.add_pattern(template.literals, template.dialect == "native")
        members[tracks.keys_of(in_order), len(terms)][row].append(
            (pattern, node, list(map(in_order.index, terms)))
        )
    families = []
    for (keys, n_terms), by_row in members.items():
        families.append(Family(keys, n_terms))
        for row, templates in by_row.items():
            families[-1].add_row(row, templates)
    return ParcelExtractor(wiring.values, finder, tracks.in_order(), families)


def _terms_of(template: Template, wiring: Wiring) -> list[_Term]:
    terms = []
    for term in template.terms:
        source, node = wiring.node(template.dialect, term.column, term.calls)
        source.reach_to(term.row)
        terms.append((term.row, wiring.sources.index(source), node))
    return terms


class _Tracks:
    """Makes each track once. Templates that differ only by a shift share their keys."""

    def __init__(self, sources: list[Source]) -> None:
        self.zeros, self.words = ZeroTrack(), list(map(WordTrack, sources))
        self.values: dict[tuple[int, int], ValueTrack] = {}
        self.pairs: dict[tuple[Track, ValueTrack, int], PairTrack] = {}

    def keys_of(self, terms: list[_Term]) -> Track:
        """The track that has, at the place of the first of these sorted terms, all that they read."""
        if not terms:
            return self.zeros
        (first_row, source, node), *others = terms
        if not others:
            return self.words[source]
        track: Track = self._values_of(source, node)
        for row, source, node in others:
            key = track, self._values_of(source, node), row - first_row
            if key not in self.pairs:
                self.pairs[key] = PairTrack(*key)
            track = self.pairs[key]
        return track

    def in_order(self) -> list[Track]:
        return [self.zeros, *self.words, *self.values.values(), *self.pairs.values()]

    def _values_of(self, source: int, node: int) -> ValueTrack:
        if (source, node) not in self.values:
            self.values[source, node] = ValueTrack(self.words[source], node)
        return self.values[source, node]
