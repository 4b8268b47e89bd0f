"""`read_spans` and `write_spans`, for files that mark spans by their offsets in raw text."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._features.text.spans import SpanLists, read_annotated
from .._utils import Hint, InputError, ParameterError, check_flags, check_option, describe
from .._utils.types import FilePath
from ._annotators import Annotation
from ._files import Member, files_in
from ._formats import SPAN_FORMATS, SPAN_WRITERS, TOOLS, SpanFormat
from ._json_records import is_span_table
from ._reading import File, Lines, ReadOptions, name_of, reading
from ._span_json import KEY_ROLES
from ._span_records import Records
from ._standoff import read_brat, write_brat
from ._writing import write_text


def read_spans(
    path: File | Sequence[FilePath],
    *,
    format: str = "auto",
    text_key: str | None = None,
    utf16: bool | None = None,
    encoding: str = "utf-8",
    unannotated: str | None = None,
    annotator: str | int | None = None,
    record: str | None = None,
    keys: Mapping[str, str] | None = None,
    on_error: str = "raise",
    keep_input: bool = False,
) -> tuple[list[Any], ...]:
    """Read texts and their spans from an annotation tool's export.

    Where the file quotes a span's text, its offsets are checked against that. One warning counts whatever
    was left out or converted.

    Parameters
    ----------
    path : path, list of paths, or open file
        A path may name a folder or a zip archive. A name that ends in ``.gz`` is decompressed.
    format : {"auto", "doccano", "prodigy", "spacy", "label-studio", "brat", "pubtator", "xml", "webanno"}
        "auto" goes by the content.
    text_key : str, optional
        The key of the text in JSON, if it is not "text".
    utf16 : bool, optional
        Whether offsets count UTF-16 units, in which most emoji are two. By default doccano's do, and others
        count characters, unless the file shows otherwise.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    unannotated : {"keep", "drop"}, optional
        What becomes of texts without spans, where the export does not say whether anybody opened them. "drop"
        leaves out the runs of them that chance does not explain, or all of them if there is no such run. By
        default they are kept, and such a run from doccano or brat is an error.
    annotator : str or int, optional
        Read only this person's annotations. By default those of one text are merged.
    record : str, optional
        The XML element that holds one text. By default each child of the root does.
    keys : dict, optional
        Where JSON or CSV keeps its "records", a record's "text" and "spans", and a span's "start", "end" or
        inclusive "last", "type" and "quote". A key may be a path, such as ``"points.0.start"``. In XML and
        WebAnno, "type" names the attribute or feature that holds the types.
    on_error : {"raise", "skip"}, default="raise"
        "skip" leaves bad records out, and counts them.
    keep_input : bool, default=False
        Return `fields` too.

    Returns
    -------
    texts : list of str
    spans : list of lists of (start, end, type)
        For each text, its spans in characters, with `end` exclusive.
    fields : list of dict
        With `keep_input`, each record's other keys, such as its "id", and the "file" in a folder or an archive.
    """
    check_option("format", format, ("auto", *SPAN_FORMATS))
    if utf16 is not None:
        check_flags(utf16=utf16)
    if unannotated is not None:
        check_option("unannotated", unannotated, ("keep", "drop"))
    check_option("on_error", on_error, ("raise", "skip"))
    check_flags(keep_input=keep_input)
    options = ReadOptions(
        format,
        encoding,
        text_key=text_key,
        utf16=None if utf16 is None else bool(utf16),
        unannotated=unannotated,
        annotator=None if annotator is None else str(annotator),
        record=record,
        keys=None if keys is None else checked_keys(keys),
        on_error=on_error,
    )
    paths: Any = [path] if isinstance(path, (str, os.PathLike)) else path
    is_list = isinstance(paths, (list, tuple))
    if files := files_in(paths) if is_list else None:
        found = read_annotated_files(files, ", ".join(map(name_of, paths)), options)
    else:
        with reading(paths[0] if is_list else paths, encoding) as lines:
            found = read_annotated_files(lines, lines.name, options)
    return as_lists(found)[: 3 if keep_input else 2]


def checked_keys(keys: object) -> dict[str, str]:
    if not (isinstance(keys, Mapping) and all(isinstance(key, str) and key for key in keys.values())):
        raise ParameterError(f"keys must be a dict of strings, not {describe(keys)}.")
    for role in keys:
        check_option("each role in keys", role, KEY_ROLES)
    return dict(keys)


def as_lists(found: list[Annotation]) -> tuple[list[Any], ...]:
    spans = [[span[:3] for span in each.spans] for each in found]
    return [each.text for each in found], spans, [each.fields for each in found]


def read_annotated_files(source: Lines | list[Member], name: str, options: ReadOptions) -> list[Annotation]:
    records = Records(name, options)
    if options.format == "brat" and not (isinstance(source, list) and is_brat(source)):
        raise InputError(
            f"{name} holds no .ann files. brat keeps them beside its texts, so give their folder."
        )
    if isinstance(source, Lines):
        _format_of(source, options).read(source, options, records)
    else:
        others = data_files(source)
        if is_brat(source) and options.format in (None, "auto", "spans", "brat"):
            read_brat(source, options.encoding, records)
            others = [file for file in others if file.is_named and not file.name.endswith((".txt", ".ann"))]
        for file in others:
            records.file = file.path
            with records.at(file.name), reading(file.file(), options.encoding, options.skip_lines) as lines:
                _format_of(lines, options).read(lines, options, records)
    found = records.finish()
    if warning := records.warning():
        warnings.warn(warning, stacklevel=3)
    return found


def is_brat(files: list[Member]) -> bool:
    return any(file.name.endswith(".ann") for file in files)


def data_files(files: list[Member]) -> list[Member]:
    """The export of an INCEpTION project also holds its settings, and the documents as they were imported."""
    own = [
        file for file in files if file.path.match("annotation/*/*.tsv") or file.path.match("curation/*/*.tsv")
    ]
    if not own and (project := [file for file in files if file.path.match("exportedproject*.json")]):
        raise InputError(
            f"{project[0].name} belongs to a project of INCEpTION that was exported without WebAnno TSV.",
            hint="Export it again, with WebAnno TSV 3 as the secondary format.",
        )
    return own or files


def _format_of(lines: Lines, options: ReadOptions) -> SpanFormat:
    first = lines.first_text().lstrip().rstrip("\r\n")
    found = (row for row in SPAN_FORMATS.values() if row.start and re.match(row.start, first))
    row = SPAN_FORMATS.get(options.format or "") or next(found, None)
    if options.record and row is not SPAN_FORMATS["xml"]:
        raise InputError(
            f"{lines.name} is not XML, so it has no element {options.record!r} to take as a record."
        )
    if row or options.keys or is_span_table(lines):
        return row or SPAN_FORMATS["label-studio"]
    raise InputError(
        f"{lines.name} is not JSON, XML, PubTator, WebAnno TSV or Label Studio's CSV: "
        f"it starts with {describe(first)}.",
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
    fields: Iterable[Mapping[str, Any]] | None = None,
) -> None:
    """Write texts with spans in UTF-8, as doccano's lines, Label Studio's predictions or brat's files.

    An existing file is replaced only once the new one is whole. In brat's folder, none is replaced.

    Parameters
    ----------
    texts : list of str
    spans : list of lists of spans
        What `SpanExtractor.predict` gives, or ``(start, end, type)`` tuples.
    path : path or open file
        A name that ends in ``.gz`` is compressed. For brat, a folder.
    format : {"auto", "doccano", "label-studio", "brat"}, default="auto"
        "auto" is "label-studio" for a name that ends in ``.json``, and otherwise "doccano". Label Studio
        also gets each span's probability as its score, and the lowest of them as the task's.
    from_name, to_name : str, default="label" and "text"
        The names of the ``Labels`` and the ``Text`` tag in the Label Studio project.
    fields : list of dict, optional
        Further keys of each text, such as its "id", as ``read_spans(keep_input=True)`` gives them. brat's files
        are named after "file" or "id" if those are distinct, and are otherwise numbered.
    """
    check_option("format", format, ("auto", *TOOLS))
    texts, checked = read_annotated(texts, spans)
    others = [{}] * len(texts) if fields is None else list(map(dict, fields))
    if len(others) != len(texts):
        raise InputError(f"There are {len(texts)} texts, but fields has {len(others)} items.")
    records = list(zip(texts, checked, others, strict=True))
    if format == "brat":
        write_brat(records, path)
        return
    if format == "auto":
        format = "label-studio" if name_of(path).lower().endswith((".json", ".json.gz")) else "doccano"
    write_text(path, iter(SPAN_WRITERS[format](records, from_name, to_name)), "utf-8")
