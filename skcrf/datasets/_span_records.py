"""What the readers of spans share: checking offsets, and counting what was left out or converted."""

from collections import Counter
from typing import Any

from .._features.text.spans import TextSpan, Triple, as_span, check_within
from .._utils import Explained, Hint, InputError, describe
from ._reading import Lines

_LAST_SINGLE_UNIT = "\uffff"  # any later character takes two units in UTF-16
_SEEM_UTF16 = "texts whose offsets seem to count UTF-16 units"
_IF_UTF16 = Hint("If they do, pass utf16=True.", "If they do, give --utf16.")


class SpanFileWarning(Explained, UserWarning):
    """Part of an annotation file was left out or converted, or looks wrong."""


def quoted_span(start: Any, end: Any, kind: Any, quote: object = None) -> TextSpan:
    """A span whose `text` is what the file says it is, if it says."""
    start, end = map(_whole_number, (start, end))
    kind = kind.strip() if isinstance(kind, str) else kind
    return as_span((start, end, kind))._replace(text=quote if isinstance(quote, str) else None)


def _whole_number(offset: object) -> object:
    """A table that passed through pandas or a spreadsheet may give 3 as 3.0 or as "3"."""
    if isinstance(offset, float) and offset.is_integer():
        return int(offset)
    return int(offset) if isinstance(offset, str) and offset.isdecimal() and len(offset) < 20 else offset


class Records:
    """The texts and spans that have been read, and how often each remark on them applies."""

    def __init__(self, utf16: bool | None) -> None:
        self.utf16 = utf16
        self.texts: list[str] = []
        self.spans: list[list[Triple]] = []
        self.remarks: Counter[str] = Counter()

    def add(self, text: str, spans: list[TextSpan]) -> None:
        if self.utf16 is not False and spans and not text.isascii() and max(text) > _LAST_SINGLE_UNIT:
            spans = self._in_characters(text, spans)
        for span in spans:
            check_within(span, text)
            if not _matches_quote(span, text):
                self._check_nearly_quoted(span, text)
        self.texts.append(text)
        self.spans.append([span[:3] for span in spans])

    def warning(self, name: str) -> SpanFileWarning | None:
        counts = sorted(self.remarks.items(), key=lambda pair: pair[0] == _SEEM_UTF16)  # last, for its hint
        remarks = "; ".join(f"{remark}: {count:,}" for remark, count in counts if count)
        hint = _IF_UTF16 if self.remarks[_SEEM_UTF16] else ""
        return SpanFileWarning(f"{name} has {remarks}.", hint=hint) if remarks else None

    def _in_characters(self, text: str, spans: list[TextSpan]) -> list[TextSpan]:
        converted = _from_utf16(text, spans)
        if self.utf16:
            if converted is None:
                raise InputError(
                    "a span ends past its text, or inside a character, if it counts UTF-16 units."
                )
            return converted
        if converted is None or converted == spans:
            return spans
        if any(span.text is not None for span in spans):
            as_given, as_units = (
                all(_matches_quote(span, text) for span in each) for each in (spans, converted)
            )
            if as_units and not as_given:
                self.remarks["texts whose offsets counted UTF-16 units, and were converted"] += 1
                return converted
        elif any(span.end > len(text) for span in spans):
            raise InputError(
                "a span ends past its text, but fits if its offsets count UTF-16 units, as a browser's do.",
                hint=_IF_UTF16,
            )
        elif _count_odd_edges(converted, text) < _count_odd_edges(spans, text):
            self.remarks[_SEEM_UTF16] += 1
        return spans

    def _check_nearly_quoted(self, span: TextSpan, text: str) -> None:
        found, quote = text[span.start : span.end], span.text or ""
        if list(filter(str.isalnum, found)) != list(filter(str.isalnum, quote)):
            raise InputError(
                f"the span {span[:3]} should be {describe(quote)}, but there the text has {describe(found)}.",
                hint="Were its spaces, line ends, encoding or Unicode normal form changed after it was annotated?",
            )
        self.remarks["spans whose quoted text differs in punctuation, and whose offsets were kept"] += 1


def _matches_quote(span: TextSpan, text: str) -> bool:
    """Tools trim a quote, or write its line breaks as spaces or as a backslash and an n."""
    found = text[span.start : span.end]
    if span.text is None or span.text == found:
        return True
    return found.split() == span.text.replace("\\n", " ").split()


def _from_utf16(text: str, spans: list[TextSpan]) -> list[TextSpan] | None:
    """The spans in characters, or None if they cannot be in UTF-16 units."""
    places: list[int | None] = []
    for place, character in enumerate(text):
        places += (place, None) if character > _LAST_SINGLE_UNIT else (place,)
    places.append(len(text))
    converted = []
    for span in spans:
        start, end = (places[span.start], places[span.end]) if span.end < len(places) else (None, None)
        if start is None or end is None:
            return None
        converted.append(span._replace(start=start, end=end))
    return converted


def _count_odd_edges(spans: list[TextSpan], text: str) -> int:
    """How often a span starts or ends within a word, or has a space at its edge."""
    inner = [edge for span in spans for edge in span[:2] if 0 < edge < len(text)]
    covered = [text[span.start : span.end] for span in spans]
    return sum(text[edge - 1 : edge + 1].isalnum() for edge in inner) + sum(c != c.strip() for c in covered)


def text_of(lines: Lines) -> str:
    return lines.read().replace("\r\n", "\n")
