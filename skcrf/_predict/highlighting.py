"""Spans shown in their texts, for a notebook, a web page or a terminal."""

import html
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from .._features.text.spans import SpanLists, TextSpan, read_annotated, without_overlaps
from .._utils import check_flags, printable
from ..pickles import Versioned

_TEXTS_IN_REPR = 20
_HUES = (210, 30, 130, 330, 270, 55, 175, 0, 90, 240)
_ANSI_COLORS = (34, 33, 32, 35, 36, 31)
# Controls, surrogates, and the marks that reorder text. Joiners stay, since emoji and some scripts need them.
_UNSAFE = re.compile("\r(?!\n)|[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

Marker = Callable[[str, TextSpan], str]  # from a span's escaped text and the span, to what stands for it


def highlight(texts: Iterable[str], spans: SpanLists) -> "Highlights":
    """Show spans in their texts, each with its type and any probability.

    Of spans that overlap, the most probable or else the longest is marked, and the others are listed below.

    Parameters
    ----------
    texts : list of str
    spans : list of lists of spans
        What `SpanExtractor.predict` gives, or ``(start, end, type)`` tuples.

    Returns
    -------
    Highlights
        A notebook shows it as HTML, and `print` colours it in a terminal.

    Examples
    --------
    >>> highlight(["Ana flew to Lima."], [[(0, 3, "PER"), TextSpan(12, 16, "LOC", 0.97)]]).to_text()
    '[Ana PER] flew to [Lima LOC 0.97].'
    """
    return Highlights(*read_annotated(texts, spans))


class Highlights(Versioned):
    """Texts with their spans, as `highlight` gives them."""

    def __init__(self, texts: list[str], spans: list[list[TextSpan]]) -> None:
        self._texts, self._spans = texts, spans
        self._numbers = _numbered(sorted({span.type for found in spans for span in found}))

    def to_html(self) -> str:
        """A fragment of HTML, with a block for each text."""
        return "\n".join(self._html_blocks(None))

    def to_text(self, color: bool = False) -> str:
        """Each text with its spans in brackets, and with ANSI colours if `color`."""
        check_flags(color=color)
        return "\n".join(self._text_blocks(None, color))

    def __str__(self) -> str:
        is_terminal = hasattr(sys.stdout, "isatty") and sys.stdout.isatty()
        return self.to_text(color=bool(is_terminal and not os.environ.get("NO_COLOR")))

    def __repr__(self) -> str:
        return "\n".join([*self._text_blocks(_TEXTS_IN_REPR, False), *self._left_out()])

    def _repr_html_(self) -> str:
        return "\n".join([*self._html_blocks(_TEXTS_IN_REPR), *self._left_out()])

    def _left_out(self) -> list[str]:
        count = len(self._texts) - _TEXTS_IN_REPR
        return [f"({count:,} more: to_html and to_text give all)"] if count > 0 else []

    def _text_blocks(self, most: int | None, color: bool) -> Iterator[str]:
        def mark(text: str, span: TextSpan) -> str:
            if not color:
                return f"[{text} {_caption(span)}]"
            code = _ANSI_COLORS[self._numbers[span.type] % len(_ANSI_COLORS)]
            return f"\x1b[{code}m[\x1b[1m{text}\x1b[22m {_caption(span)}]\x1b[0m"

        for text, spans in zip(self._texts[:most], self._spans, strict=False):
            yield "\n    ".join(_lines(text, spans, _harmless, mark))

    def _html_blocks(self, most: int | None) -> Iterator[str]:
        def mark(text: str, span: TextSpan) -> str:
            hue = _HUES[self._numbers[span.type] % len(_HUES)]
            opacity = 0.1 + 0.3 * (1 if span.probability is None else span.probability)
            return (
                f'<mark style="background:hsla({hue},85%,55%,{opacity:.2f});color:inherit;border-radius:3px;'
                f'border-bottom:2px solid hsl({hue},70%,50%);padding:1px 3px">{text} '
                f'<small style="font-size:70%;font-weight:bold;white-space:nowrap">'
                f"<bdi>{html.escape(_caption(span))}</bdi></small></mark>"
            )

        for text, spans in zip(self._texts[:most], self._spans, strict=False):
            lines = _lines(text, spans, lambda part: html.escape(_harmless(part)), mark)
            # A notebook typesets $x$ as mathematics anywhere but in code.
            yield (
                '<div dir="auto" style="margin:0.6em 0;line-height:1.9"><code style="font-family:inherit;'
                'font-size:inherit;color:inherit;background:none;white-space:pre-wrap;overflow-wrap:anywhere">'
                f"{'<br>&emsp;'.join(lines)}</code></div>"
            )


def highlight_part(texts: list[str], spans: list[list[TextSpan]], types: list[str]) -> Highlights:
    """For texts that are shown part by part: each of `types` has the same colour in all parts."""
    shown = Highlights(texts, spans)
    shown._numbers = _numbered(types)
    return shown


def _numbered(types: list[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(types)}


def _lines(text: str, spans: list[TextSpan], escape: Callable[[str], str], mark: Marker) -> list[str]:
    """The marked text, and a line for each span that another one hides."""
    spans = sorted(spans, key=lambda span: span[:3])
    ranks = [(-(span.probability or 0), span.start - span.end) for span in spans]
    stays = without_overlaps(spans, sorted(range(len(spans)), key=ranks.__getitem__), len(text))
    parts: list[str] = []
    hidden, place = [], 0
    for span, is_shown in zip(spans, stays, strict=True):
        marked = mark(escape(text[span.start : span.end]), span)
        if is_shown and span.start >= place:
            parts += escape(text[place : span.start]), marked
            place = span.end
        else:
            hidden.append(f"also at {span.start}:{span.end} {marked}")
    return ["".join([*parts, escape(text[place:])]), *hidden]


def _caption(span: TextSpan) -> str:
    return printable(span.type) + ("" if span.probability is None else f" {span.probability:.2f}")


def _harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: printable(match[0]), text)
