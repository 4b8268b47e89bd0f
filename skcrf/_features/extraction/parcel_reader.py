"""A plan wired to the extractor of parcels, which parcels.pyx describes."""

from collections import defaultdict

from ..._matrix import Columns, Vocabulary
from ..language.syntax import Template
from .finder import ColumnFinder
from .parcels import Family, PairTrack, ParcelExtractor, Track, ValueTrack, WordTrack, ZeroTrack
from .plan import Plan
from .sources import Source
from .wiring import Wiring

_MOST_REACH = 16  # each sequence gets this many places of padding, on either side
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
    return not any(term.absolute or abs(term.row) > _MOST_REACH for term in template.terms)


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
