"""The records in JSON lines, in a JSON array, or in CSV whose cells may hold JSON."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .._utils import InputError, describe
from ._json_keys import Keys, Record, listed, value_at
from ._reading import Lines, errors_at
from ._recognising import likeliest_delimiter

Parts = Iterable[tuple[int, str]]  # pieces of whole JSON, each with the line on which it starts

JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([\[{"]|$))')

_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_ANNOTATION_ID = re.compile(r'(^|[,;\t]) *"?annotation_id"? *[,;\t]')
_LIST_START = re.compile(r"""\s*\[\s*(\{\s*["']|\[\s*\d+,|\]\s*$)""")


def json_parts(lines: Lines) -> Parts:
    """Each line as it comes, or the whole file if it is an array or its first value has several lines."""
    first = lines.first_text().strip()
    return [(lines.first, lines.read())] if first[:1] == "[" or first.endswith((",", "[", "{")) else lines


def json_values(parts: Parts, name: str) -> Iterator[tuple[int, Any]]:
    """Each value, with the line on which it starts."""
    for first, content in parts:
        line, counted, end = first, 0, 0
        while start := _NOT_SPACE.search(content, end):
            line += content.count("\n", counted, counted := start.start())
            try:
                value, end = _DECODER.raw_decode(content, counted)
            except json.JSONDecodeError as error:
                line = first + min(error.lineno - 1, content.rstrip().count("\n"))
                raise InputError(f"{name}, line {line}: this is not JSON. {error.msg}.") from None
            except (RecursionError, ValueError) as error:
                raise InputError(f"{name}, line {line}: this is not JSON: {error}.") from None
            yield line, value


def json_records(parts: Parts, name: str, keys: Keys) -> Iterator[tuple[str, Record]]:
    """Each record of a text with its place, without what a tool puts around them."""
    for line, value in json_values(parts, name):
        match value:
            case dict() if "records" in keys:
                if (found := value_at(value, keys["records"])) is None:
                    raise InputError(f"{name} has no key {keys['records']!r}. It has {listed(value)}.")
                value = found
            case {"classes": _, "annotations": list(pairs)}:  # a whole set of spaCy's pairs
                value = [pair for pair in pairs if pair]
            case {"documents": [{"passages": _}, *_]}:  # BioC
                value = value["documents"]
        is_array = isinstance(value, list) and not (value and isinstance(value[0], str))
        for index, item in enumerate(value if is_array else [value]):
            place = f"{name}, record {index}" if is_array else f"{name}, line {line}"
            match item:
                case {"result": _, "task": {"data": dict()} as task}:  # from Label Studio's storage
                    item = task | {"annotations": [item]}
                case [str(text), dict(annotations)]:
                    item = {**annotations, "text": text}
            if not isinstance(item, dict):
                raise InputError(f"{place}: expected an object with a text and spans, not {describe(item)}.")
            yield place, item


def is_span_table(lines: Lines) -> bool:
    """Whether this is CSV as Label Studio exports it, with each text's spans as JSON in a cell."""
    if JSON_START.match(lines.first_text()):
        return False
    sample = () if lines.live else lines.sample()
    return bool(_studio_header(lines)) or any(re.search(r'""start"": ?\d', line) for _, line in sample)


def _studio_header(lines: Lines) -> tuple[int, str] | None:
    """Label Studio's header with its line, which may be below a title."""
    top = islice(lines.ahead(), 1 if lines.live else 10)
    return next((pair for pair in top if "lead_time" in pair[1] and _ANNOTATION_ID.search(pair[1])), None)


def table_records(lines: Lines) -> Iterator[tuple[str, Record]]:
    first, top = _studio_header(lines) or (lines.first, lines.first_text())
    content, line = "".join(text for number, text in lines if number >= first), first
    header: list[str] = []
    delimiter = likeliest_delimiter([top.strip()])
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, strict=True)
    limit = csv.field_size_limit(max(len(content), csv.field_size_limit()))  # a cell may hold a whole book
    try:
        for cells in reader:
            place, line = f"{lines.name}, line {line}", first + reader.line_num
            if not "".join(cells).strip() or cells == header:
                continue
            if not header:
                header = [cell.strip() for cell in cells]
                continue
            with errors_at(place):
                if "".join(cells[len(header) :]).strip() or len(cells) < len(list(filter(None, header))):
                    raise InputError(f"found {len(cells)} cells, but the header has {len(header)}.")
                item = {key: _cell(cell) for key, cell in zip(header, cells, strict=False) if key}
            yield place, item
    except csv.Error as error:
        raise InputError(f"{lines.name}, line {line}: this is not CSV: {error}.") from None
    finally:
        csv.field_size_limit(limit)


def _cell(text: str) -> Any:
    try:
        return json.loads(text) if _LIST_START.match(text) else text
    except (ValueError, RecursionError):
        raise InputError(f"the list {describe(text)} is not whole JSON.") from None
