"""The formats that list offsets in rows beside their text: brat and PubTator."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .._features.text.spans import TextSpan
from .._utils import InputError, describe
from ._reading import NAME_THE_ENCODING, Lines, ReadOptions, errors_at, open_lines
from ._span_records import Records, quoted_span, text_of

PUBTATOR_TEXT = re.compile(r"([^|\s]+)\|([ta])\|(.*)")

_BRAT_SPAN = re.compile(r"T\S*\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\s(.*))?")
_BRAT_OTHER = re.compile(r"(?:[REAMN]\S*|[*#]\S*)\s|\s*$")  # relations, events, attributes, notes and blanks


def is_brat(path: str) -> bool:
    return os.path.isdir(path) or path.endswith(".ann")


def read_brat(lines: Lines, options: ReadOptions, records: Records) -> None:
    """Only the name of `lines` is used: that of a folder, or of one file."""
    path, encoding = Path(lines.name), options.encoding
    files = sorted(path.rglob("*.ann")) if path.is_dir() else [path.with_suffix(".ann")]
    files = [file for file in files if not file.name.startswith("._")]  # what macOS adds to an archive
    if not files:
        raise InputError(f"{path} holds no .ann files of brat.")
    if path.is_dir():
        lone = sum(not file.with_suffix(".ann").exists() for file in path.rglob("*.txt"))
        records.remarks["texts that have no .ann file, and are left out"] += lone
    for file in files:
        spans = list(_brat_spans(file, encoding, records))
        source = file.with_suffix(".txt")
        try:
            text = source.read_bytes().decode(encoding)  # offsets count line ends as they are
        except UnicodeError as error:
            raise InputError(f"{source} is not {encoding} text ({error}).", hint=NAME_THE_ENCODING) from None
        # Offsets count a byte-order mark only if it was there when the text was annotated.
        if not any(span.text == text[span.start : span.end] for span in spans):
            text = text.removeprefix("\ufeff")
        with errors_at(str(file)):
            records.add(text, spans)


def _brat_spans(file: Path, encoding: str, records: Records) -> Iterator[TextSpan]:
    with open_lines(file, encoding) as lines:
        for number, line in lines:
            if _BRAT_OTHER.match(line):
                continue
            with errors_at(f"{file}, line {number}"):
                row = _BRAT_SPAN.fullmatch(line.rstrip("\n"))
                if row is None:
                    raise InputError(
                        f"expected a row such as 'T1<tab>PER 0 3<tab>Ana', not {describe(line)}."
                    )
                fragments = [(int(start), int(end)) for start, end in map(str.split, row[2].split(";"))]
                if len(fragments) == 1:
                    yield quoted_span(*fragments[0], row[1], row[3] or None)
                    continue
                records.remarks["discontinuous spans, which were read as a span for each fragment"] += 1
                place = 0  # the quote is the fragments, with a space between each two
                for start, end in fragments:
                    yield quoted_span(start, end, row[1], (row[3] or "")[place : place + end - start] or None)
                    place += end - start + 1


def is_pubtator(lines: Lines) -> bool:
    title = PUBTATOR_TEXT.match(lines.first_text().strip())
    if lines.live or not title:  # the format cannot be read as it arrives
        return False
    texts = [text.strip() for _, text in lines.sample() if text]
    return len(texts) > 1 and texts[1].startswith((f"{title[1]}|a|", f"{title[1]}\t"))


def read_pubtator(lines: Lines, options: ReadOptions, records: Records) -> None:
    documents: list[tuple[str, list[str], list[TextSpan]]] = []
    for number, line in enumerate(text_of(lines).split("\n"), 1):
        if not line.strip():
            continue
        with errors_at(f"{lines.name}, line {number}"):
            part, row = PUBTATOR_TEXT.fullmatch(line), line.split("\t")
            if part and part[2] == "t":
                documents.append((part[1], [part[3]], []))
            elif not documents or (part[1] if part else row[0]) != documents[-1][0]:
                raise InputError(
                    f"expected a title, or a row with the id of the last one, not {describe(line)}."
                )
            elif part:
                documents[-1][1].append(part[3])
            elif len(row) >= 5 and row[1].isdecimal() and row[2].isdecimal():
                documents[-1][2].append(quoted_span(int(row[1]), int(row[2]), row[4].strip(), row[3]))
            elif len(row) < 4 or not row[1].strip()[:1].isalpha():  # else it is a relation, named by a word
                raise InputError(f"expected an id, a start, an end, a text and a type, not {describe(line)}.")
    for identifier, parts, spans in documents:
        text = " ".join(parts)
        # Offsets count spaces at the end of a title only if they were there when it was annotated.
        if any(span.text != text[span.start : span.end] for span in spans):
            trimmed = " ".join(part.rstrip(" \t") for part in parts)
            text = trimmed if all(span.text == trimmed[span.start : span.end] for span in spans) else text
        with errors_at(f"{lines.name}, document {identifier}"):
            records.add(text, spans)
