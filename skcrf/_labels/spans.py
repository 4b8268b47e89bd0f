"""From the tags of tokens to the spans that they mark, and back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._matrix import positions_in_runs, runs_of, split, split_records
from .._utils.types import Int32s, Int64s, Mask, Positions
from .schemes import SCHEMES, ParsedTags, continues, write_tag


class Spans(NamedTuple):
    """Spans over the tokens of all sequences, end to end. Ends are exclusive; `kinds` indexes `type_names`."""

    starts: Positions
    ends: Positions
    kinds: Positions
    type_names: list[str]

    def types(self) -> set[str]:
        return {self.type_names[kind] for kind in np.unique(self.kinds)}

    def by_sequence(self, offsets: Int64s, *more: list[Any], record: type = tuple) -> list[list[Any]]:
        """For each sequence a `record` ``(start, end, type, *more)`` of each span, counted from its first token."""
        origins = offsets[runs_of(self.starts, offsets)]
        types = np.array(self.type_names, dtype=object)[self.kinds].tolist()
        columns = [(self.starts - origins).tolist(), (self.ends - origins).tolist(), types, *more]
        return split_records(record, columns, np.searchsorted(self.starts, offsets))


def find_spans(tags: ParsedTags, codes: Int32s, offsets: Int64s, scheme: str | None = None) -> Spans:
    """All spans by conlleval's rules or, with a scheme, the well-formed ones. `codes` indexes `tags`."""
    joined = np.zeros(len(codes) + 1, dtype=bool)  # whether token t is in the span of token t - 1
    joined[1:-1] = continues(tags, codes[:-1], codes[1:])
    joined[offsets] = False
    kinds = tags.kinds[codes]
    if scheme == "iob1":
        return _strict_iob1_spans(kinds, tags.prefixes[codes], joined, offsets, tags.type_names)
    spans = _runs(kinds, joined, tags.type_names)
    if scheme is None:
        return spans
    rules, first, last = (
        SCHEMES[scheme],
        tags.prefixes[codes[spans.starts]],
        tags.prefixes[codes[spans.ends - 1]],
    )
    is_single = spans.ends - spans.starts == 1
    kept = np.where(is_single, first == rules.single, (first == rules.first) & (last == rules.last))
    return Spans(spans.starts[kept], spans.ends[kept], spans.kinds[kept], spans.type_names)


def tags_of(spans: Spans, offsets: Int64s, scheme: str) -> list[list[str]]:
    """For each sequence, the well-formed tags that mark these spans, which must not overlap."""
    lengths = spans.ends - spans.starts
    kinds = np.full(offsets[-1], -1)
    kinds[positions_in_runs(spans.starts, lengths)] = np.repeat(spans.kinds, lengths)
    single, first, inside, last = range(4)  # the fields of a Scheme
    roles = np.full(len(kinds), inside)
    roles[spans.ends - 1] = last
    roles[spans.starts] = np.where(lengths == 1, single, first)
    if scheme == "iob1":
        roles[~_after_own_type(kinds, offsets)[:-1]] = inside
    names = [[write_tag(prefix, name, scheme) for prefix in SCHEMES[scheme]] for name in spans.type_names]
    return split(np.array([*names, ["O"] * 4], dtype=object)[kinds, roles].tolist(), offsets)


def _runs(kinds: Positions, joined: Mask, type_names: list[str]) -> Spans:
    starts = np.flatnonzero((kinds >= 0) & ~joined[:-1])
    return Spans(starts, np.flatnonzero((kinds >= 0) & ~joined[1:]) + 1, kinds[starts], type_names)


def _after_own_type(kinds: Positions, offsets: Int64s) -> Mask:
    """Whether each token follows one of its own span type. One False is added for the end."""
    same = np.zeros(len(kinds) + 1, dtype=bool)
    same[1:-1] = kinds[1:] == kinds[:-1]
    same[offsets] = False
    return same


def _strict_iob1_spans(
    kinds: Positions,
    prefixes: NDArray[np.str_],
    joined: Mask,
    offsets: Int64s,
    type_names: list[str],
) -> Spans:
    """As seqeval reads IOB1: a B that follows no tag of its type is in no span, nor is a B just before it."""
    is_b = np.append(prefixes == "B", False)
    stray = is_b & ~_after_own_type(kinds, offsets)
    spoils_previous = stray.copy()
    spoils_previous[offsets] = False
    outside = stray[:-1] | (is_b[:-1] & spoils_previous[1:])
    return _runs(np.where(outside, -1, kinds), joined & ~np.append(False, outside), type_names)
