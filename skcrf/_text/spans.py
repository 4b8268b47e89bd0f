"""Spans in characters: checking those that users give, and making them from spans of tokens."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._labels import SequenceList
from .._utils import InputError, InputTypeError, describe, is_ordered_collection, pickled_in
from .tokenizers import Words, read_texts

SpanLists = Iterable[Iterable[Sequence[Any] | Mapping[str, Any]]]  # as users give them
Triple = tuple[int, int, str]


@pickled_in("skcrf")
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
    """Users' spans, checked, and against `texts` if those are known."""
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
    """Whether each (start, end, ...) stays, when they take their places within `length` in this order."""
    taken, stays = bytearray(length), [False] * len(ranges)
    for index in order:
        start, end = ranges[index][:2]
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            stays[index] = True
    return stays
