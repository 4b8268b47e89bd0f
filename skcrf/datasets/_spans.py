"""`read_spans` and `write_spans`, for files that mark spans by their offsets in raw text."""

import os
import re
import warnings
from collections.abc import Iterable

from .._features.text.spans import SpanLists, Triple, read_annotated
from .._utils import Hint, InputError, check_flags, check_option, describe
from ._formats import SPAN_FORMATS, SPAN_WRITERS, SpanFormat
from ._reading import File, Lines, ReadOptions, name_of, reading
from ._span_records import Records
from ._standoff import is_brat
from ._writing import write_text


def read_spans(
    path: File,
    *,
    format: str = "auto",
    text_key: str | None = None,
    utf16: bool | None = None,
    encoding: str = "utf-8",
) -> tuple[list[str], list[list[Triple]]]:
    """Read texts and their spans from an annotation tool's export.

    Where the file quotes a span's text, its offsets are checked against that. One warning counts whatever
    was left out or converted.

    Parameters
    ----------
    path : path or open file
        For brat, a folder or one ``.ann`` file. A name that ends in ``.gz`` is decompressed.
    format : {"auto", "doccano", "prodigy", "spacy", "label-studio", "brat", "pubtator", "xml"}
        "auto" goes by the content.
    text_key : str, optional
        The key of the text in JSON, if it is not "text".
    utf16 : bool, optional
        Whether offsets count UTF-16 units, in which most emoji are two. By default they count characters,
        unless the quoted texts of a record's spans show otherwise.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    texts : list of str
    spans : list of lists of (start, end, type)
        For each text, its spans in characters, with `end` exclusive.
    """
    check_option("format", format, ("auto", *SPAN_FORMATS))
    if utf16 is not None:
        check_flags(utf16=utf16)
    options = ReadOptions(encoding=encoding, text_key=text_key, utf16=None if utf16 is None else bool(utf16))
    is_path = isinstance(path, (str, os.PathLike))
    if format == "brat" or (format == "auto" and is_path and is_brat(name_of(path))):
        if not is_path:
            raise InputError(
                "brat keeps texts and spans in separate files, so give the path of their folder."
            )
        return read_span_lines(Lines(name_of(path), iter(()), live=False), "brat", options)
    with reading(path, encoding) as lines:
        return read_span_lines(lines, format, options)


def read_span_lines(lines: Lines, format: str, options: ReadOptions) -> tuple[list[str], list[list[Triple]]]:
    records = Records(options.utf16)
    (SPAN_FORMATS.get(format) or _format_by_start(lines)).read(lines, options, records)
    if warning := records.warning(lines.name):
        warnings.warn(warning, stacklevel=3)
    return records.texts, records.spans


def _format_by_start(lines: Lines) -> SpanFormat:
    first = lines.first_text().lstrip().rstrip("\r\n")
    for row in SPAN_FORMATS.values():
        if row.start and re.match(row.start, first):
            return row
    raise InputError(
        f"{lines.name} is not JSON, XML or PubTator: it starts with {describe(first)}.",
        hint=Hint(
            "For brat, give the folder. For a token on each line, use read_conll.",
            "For brat, give the folder. For a token on each line, give --format conll.",
        ),
    )


def write_spans(
    texts: Iterable[str],
    spans: SpanLists,
    path: File,
    *,
    format: str = "auto",
    from_name: str = "label",
    to_name: str = "text",
) -> None:
    """Write texts with spans in UTF-8, as doccano's lines or as Label Studio's tasks with predictions.

    An existing file is replaced only once the new one is whole.

    Parameters
    ----------
    texts : list of str
    spans : list of lists of spans
        What `SpanExtractor.predict` gives, or ``(start, end, type)`` tuples.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    format : {"auto", "doccano", "label-studio"}, default="auto"
        "auto" is "label-studio" for a name that ends in ``.json``, and otherwise "doccano". Label Studio
        also gets each span's probability as its score, and the lowest of them as the task's.
    from_name, to_name : str, default="label" and "text"
        The names of the ``Labels`` and the ``Text`` tag in the Label Studio project.
    """
    check_option("format", format, ("auto", *SPAN_WRITERS))
    records = zip(*read_annotated(texts, spans), strict=True)
    if format == "auto":
        format = "label-studio" if name_of(path).lower().endswith((".json", ".json.gz")) else "doccano"
    write_text(path, iter(SPAN_WRITERS[format](records, from_name, to_name)), "utf-8")
