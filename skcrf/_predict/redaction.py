"""Texts with their spans taken out."""

from collections.abc import Iterable
from string import Formatter

from .._features.text.spans import SpanLists, read_annotated
from .._utils import ParameterError, describe


def redact(texts: Iterable[str], spans: SpanLists, replacement: str = "[{type}]") -> list[str]:
    """Replace every character that lies in a span.

    Spans that overlap or nest are replaced together, under the type of the longest.

    Parameters
    ----------
    texts : list of str
    spans : list of lists of spans
        What `SpanExtractor.predict` gives, or ``(start, end, type)`` tuples.
    replacement : str, default="[{type}]"
        Its only field is ``{type}``, so it cannot quote the text. Write ``{{`` and ``}}`` for braces.

    Returns
    -------
    list of str

    Examples
    --------
    >>> redact(["Ana left New York Post."], [[(0, 3, "PER"), (9, 17, "LOC"), (9, 22, "ORG")]])
    ['[PER] left [ORG].']
    """
    check_replacement(replacement)
    redacted = []
    for text, found in zip(*read_annotated(texts, spans), strict=True):
        parts: list[str] = []
        place = longest = 0
        for start, end, name in sorted(span[:3] for span in found if span.start < span.end):
            if start >= place:
                parts += text[place:start], ""
                longest = 0
            if end - start > longest:
                parts[-1], longest = replacement.format(type=name), end - start
            place = max(place, end)
        redacted.append("".join(parts) + text[place:])
    return redacted


def check_replacement(replacement: str) -> None:
    try:
        fields = {part[1:] for part in Formatter().parse(replacement)}
        if fields <= {(None, None, None), ("type", "", None)}:
            return
    except (TypeError, ValueError):
        pass
    raise ParameterError(
        f"replacement must be a string whose only field is {{type}}, not {describe(replacement)}.",
        hint="Write {{ and }} for braces.",
    )
