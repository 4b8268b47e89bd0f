"""Texts with the spans found in them: as JSON lines, highlighted, or for an annotation tool."""

import html
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from .._features.text.spans import SpanLists, TextSpan
from .._utils import printable
from ..datasets._spans import write_spans
from ..datasets._spans.writing import json_line
from ._data_file import refuse_options
from ._paths import STANDARD, destination, write_parts
from ._span_file import TextRecord

TOOL_FORMATS = ("doccano", "label-studio")
SPAN_OUTPUTS = ("spans", "highlight", "html", *TOOL_FORMATS)

_PAGE_START = """\
<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
</head>
<body style="font-family:system-ui,sans-serif;max-width:55em;margin:2em auto;padding:0 1em">
"""

Batch = tuple[list[TextRecord], list[list[TextSpan]]]


def add_tool_arguments(group: Any) -> None:
    group.add_argument("--from-name", metavar="NAME", help="Label Studio's Labels tag (default: label)")
    group.add_argument("--to-name", metavar="NAME", help="Label Studio's Text tag (default: text)")


def check_tool_options(to: str, options: Namespace) -> None:
    if to != "label-studio":
        refuse_options(options, ("from_name", "to_name"), "any output but --to label-studio")


def is_for_terminal(options: Namespace) -> bool:
    return options.output == STANDARD and sys.stdout.isatty()


def write_for_tool(texts: list[str], spans: SpanLists, to: str, options: Namespace) -> None:
    names = {"from_name": options.from_name or "label", "to_name": options.to_name or "text"}
    write_spans(texts, spans, destination(options.output), format=to, **names)


def write_found(batches: Iterable[Batch], to: str, types: list[str], title: str, options: Namespace) -> None:
    if to in TOOL_FORMATS:
        pairs = [pair for batch in batches for pair in zip(*batch, strict=True) if pair[0].text.strip()]
        write_for_tool([record.text for record, _ in pairs], [spans for _, spans in pairs], to, options)
    else:
        write_parts(options.output, _parts(batches, to, types, title, options), "utf-8")


def _parts(
    batches: Iterable[Batch], to: str, types: list[str], title: str, options: Namespace
) -> Iterator[str]:
    from .._predict.highlighting import highlight_part  # a run on tokens need not wait for it

    has_color = is_for_terminal(options) and not os.environ.get("NO_COLOR")
    if to == "html":
        yield _PAGE_START.format(title=html.escape(printable(title)))
    for batch in batches:
        if to == "spans":
            for record, spans in zip(*batch, strict=True):
                yield json_line(record.fields | {"spans": [span._asdict() for span in spans]}) + "\n"
        else:
            shown = highlight_part([record.text for record in batch[0]], batch[1], types)
            yield (shown.to_html() if to == "html" else shown.to_text(has_color)) + "\n"
        yield ""
    if to == "html":
        yield "</body>\n</html>\n"
