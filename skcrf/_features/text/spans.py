"""Spans in characters: checking those that users give, and turning them into tags of tokens and back."""

import operator
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import SCHEMES, SequenceList, Spans, offsets_of, tags_of
from ..._utils import InputError, InputTypeError, check_option, describe, is_ordered_collection
from ...pickles import pickled_by_name
from .tokenizers import Words, read_texts

SpanLists = Iterable[Iterable[Sequence[Any] | Mapping[str, Any]]]  # as users give them
Triple = tuple[int, int, str]

_SUMMARIES = {
    "spaces": "had stray spaces, which were trimmed",
    "empty": "held no token and were dropped",
    "cut": "cut a token and were {on_cut}",
    "duplicate": "repeated another and were dropped",
    "overlap": "overlapped another and were dropped",
    "merged": "ran on from another of their type, which the scheme cannot tell apart",
}


@pickled_by_name
class TextSpan(NamedTuple):
    """The characters ``[start:end]`` of a text, which `text` holds.

    `probability` is that of a span with exactly these ends and this type, or None if the model has none.
    """

    start: int
    end: int
    type: str
    probability: float | None = None
    text: str | None = None


def in_characters(sequences: Iterable[Words], token_spans: Iterable[Iterable[Sequence[Any]]]) -> SequenceList:
    """TextSpans for each text, from its spans of tokens, which begin (start, end, type, probability)."""
    result = SequenceList()
    for words, spans in zip(sequences, token_spans, strict=True):
        text, starts, ends, found = words.text, words.starts, words.ends, []
        for span in spans:
            start, end = starts[span[0]], ends[span[1] - 1]
            found.append(TextSpan(start, end, span[2], span[3], text[start:end]))
        result.append(found)
    return result


def read_annotated(texts: Iterable[str], spans: SpanLists) -> tuple[list[str], list[list[TextSpan]]]:
    texts = read_texts(texts)
    return texts, read_span_lists(spans, texts)


def read_span_lists(
    spans: Any, texts: Sequence[str] | None = None, name: str = "spans"
) -> list[list[TextSpan]]:
    """Users' spans, checked. If `texts` are given, each span must lie within its text."""
    if not is_ordered_collection(spans) or hasattr(spans, "columns"):
        raise InputTypeError(f"{name} must hold a list of spans for each text, not {describe(spans)}.")
    records = spans.to_pylist() if hasattr(spans, "to_pylist") else list(spans)
    if texts is not None and len(records) != len(texts):
        raise InputError(f"There are {len(texts)} texts, but {name} has {len(records)} lists of spans.")
    result = []
    for record, given in enumerate(records):
        try:
            result.append(_read_record(given, None if texts is None else texts[record]))
        except InputError as error:
            raise error.restate(f"{name}, record {record}: ") from None
    return result


def _read_record(given: Any, text: str | None) -> list[TextSpan]:
    if isinstance(given, Mapping) and "entities" in given:  # as spaCy's training examples have them
        given = given["entities"]
    if not is_ordered_collection(given):
        raise InputTypeError(f"expected a list of spans, not {describe(given)}.", hint="For none, give [].")
    spans = list(map(as_span, given))
    if text is not None:
        for span in spans:
            check_within(span, text)
    return spans


def as_span(given: Any) -> TextSpan:
    """From a TextSpan, from (start, end, type), or from a dict with start, end, and type or label."""
    try:
        if isinstance(given, Mapping):
            start, end, kind = given["start"], given["end"], given["type" if "type" in given else "label"]
        else:
            start, end, kind, *_ = given
        start, end = operator.index(start), operator.index(end)
    except (TypeError, ValueError, KeyError):
        raise InputTypeError(
            f"a span must be (start, end, type), with whole numbers as offsets, not {describe(given)}."
        ) from None
    if not (isinstance(kind, str) and kind):
        raise InputTypeError(f"the type of the span {start}:{end} must be a name, not {describe(kind)}.")
    if not 0 <= start <= end:
        raise InputError(f"the span {(start, end, kind)} must have 0 <= start <= end.")
    return TextSpan(start, end, str.__str__(kind), given.probability if isinstance(given, TextSpan) else None)


def check_within(span: TextSpan, text: str) -> None:
    if span.end > len(text):
        raise InputError(
            f"the span {span[:3]} ends past its text, which has {len(text)} characters.",
            hint="Offsets count characters, not bytes or UTF-16 units, and end is exclusive.",
        )


def without_overlaps(ranges: Sequence[Sequence[Any]], order: Iterable[int], length: int) -> list[bool]:
    """Whether each (start, end, ...) is kept, going in `order` and dropping any that overlaps a kept one."""
    taken, stays = bytearray(length), [False] * len(ranges)
    for index in order:
        start, end = ranges[index][:2]
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            stays[index] = True
    return stays


@pickled_by_name
class Adjustment(NamedTuple):
    """A span of the text `record` that could not be learned as it was given.

    `span` is the given ``(start, end, type)`` and `text` its characters. `reason` is "spaces", "empty",
    "cut", "duplicate", "overlap" or "merged". `result` is the span after that step, or None if it was dropped.
    """

    record: int
    span: Triple
    text: str
    reason: str
    result: Triple | None


class _Placed(NamedTuple):
    """A span on the tokens ``[first:stop]``."""

    first: int
    stop: int
    span: TextSpan
    length: int  # in characters, without stray spaces


class Aligner:
    """Turns spans into tags of tokens, and records in `adjustments` each span that it had to change."""

    def __init__(self, scheme: str, on_cut: str, on_overlap: str) -> None:
        check_option("scheme", scheme, SCHEMES)
        check_option("on_cut", on_cut, ("widen", "drop", "error"))
        check_option("on_overlap", on_overlap, ("longest", "shortest", "error"))
        self.scheme, self.on_cut, self.on_overlap = scheme, on_cut, on_overlap
        self.adjustments: list[Adjustment] = []
        self.types: list[str] = []

    def tags(self, sequences: Sequence[Words], spans: Sequence[Sequence[TextSpan]]) -> list[list[str]]:
        offsets = offsets_of([len(words) for words in sequences])
        placed = [
            (origin + each.first, origin + each.stop, each.span.type)
            for record, (words, origin) in enumerate(zip(sequences, offsets.tolist(), strict=False))
            for each in self._align(record, words, spans[record])
        ]
        self.types = sorted({name for _, _, name in placed})
        numbers = {name: number for number, name in enumerate(self.types)}
        rows = np.array([(first, stop, numbers[name]) for first, stop, name in placed], dtype=np.intp)
        starts, ends, kinds = rows.reshape(-1, 3).T
        return tags_of(Spans(starts, ends, kinds, self.types), offsets, self.scheme)

    def summary(self, n_spans: int) -> str:
        counts = Counter(adjustment.reason for adjustment in self.adjustments)
        on_cut = "widened" if self.on_cut == "widen" else "dropped"
        parts = (f"{counts[r]:,} {text.format(on_cut=on_cut)}" for r, text in _SUMMARIES.items() if counts[r])
        return f"Not all spans fit the tokens. Of {n_spans:,}: {'; '.join(parts)}."

    def _align(self, record: int, words: Words, spans: Sequence[TextSpan]) -> list[_Placed]:
        distinct: dict[Triple, _Placed] = {}
        for span in spans:
            placed = self._place(record, words, span)
            if placed is not None and distinct.setdefault((*placed[:2], span.type), placed) is not placed:
                self._note(record, words, span, "duplicate", None)
        kept = sorted(self._without_overlaps(record, words, list(distinct.values())))
        if len(set(SCHEMES[self.scheme])) == 1:  # no tag marks where a span starts or ends
            self._note_merged(record, words, kept)
        return kept

    def _place(self, record: int, words: Words, span: TextSpan) -> _Placed | None:
        covered = words.text[span.start : span.end]
        start = span.end - len(covered.lstrip())
        end = start + len(covered.strip())
        first, stop = bisect_right(words.ends, start), bisect_left(words.starts, end)
        if start == end or first >= stop:
            self._note(record, words, span, "empty", None)
            return None
        if end - start < len(covered):
            self._note(record, words, span, "spaces", (start, end))
        whole = words.starts[first], words.ends[stop - 1]
        if whole != (start, end):
            if self.on_cut == "error":
                raise InputError(
                    f"In record {record}, the span {span[:3]}, {describe(covered)}, cuts a token: the nearest "
                    f"whole tokens are {describe(words.text[whole[0] : whole[1]])}.",
                    hint="Correct it, or choose a finer tokenizer.",
                )
            self._note(record, words, span, "cut", whole if self.on_cut == "widen" else None)
            if self.on_cut == "drop":
                return None
        return _Placed(first, stop, span, end - start)

    def _without_overlaps(self, record: int, words: Words, placed: list[_Placed]) -> list[_Placed]:
        sign = 1 if self.on_overlap == "shortest" else -1
        order = sorted(range(len(placed)), key=lambda i: (sign * placed[i].length, placed[i].first))
        kept = []
        for each, stays in zip(placed, without_overlaps(placed, order, len(words)), strict=True):
            if stays:
                kept.append(each)
            elif self.on_overlap == "error":
                other = next(
                    o for o in placed if o is not each and o.first < each.stop and each.first < o.stop
                )
                raise InputError(
                    f"In record {record}, the spans {each.span[:3]} and {other.span[:3]} share a token.",
                    hint="Keep one, or train an extractor for each type.",
                )
            else:
                self._note(record, words, each.span, "overlap", None)
        return kept

    def _note_merged(self, record: int, words: Words, kept: list[_Placed]) -> None:
        first = 0
        for before, each in zip([None, *kept], kept, strict=False):
            if before and before.stop == each.first and before.span.type == each.span.type:
                self._note(
                    record, words, each.span, "merged", (words.starts[first], words.ends[each.stop - 1])
                )
            else:
                first = each.first

    def _note(
        self, record: int, words: Words, span: TextSpan, reason: str, to: tuple[int, int] | None
    ) -> None:
        result = None if to is None else (*to, span.type)
        self.adjustments.append(
            Adjustment(record, span[:3], words.text[span.start : span.end], reason, result)
        )
