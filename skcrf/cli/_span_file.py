"""Annotation files with spans by offset, and raw texts to find spans in."""

import io
import os
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._core import is_span_tag
from .._features.text.spans import Aligner, Triple, read_annotated
from .._features.text.tokenizers import Tokenizer, Words, tokenize
from .._utils import plural
from ..datasets._guessing import mostly, suffix_of
from ..datasets._reading import open_lines
from ..datasets._scanning import words_of
from ..datasets._spans import read_spans
from ..datasets._spans.json_formats import first_record, json_texts
from ..datasets._spans.reading import JSON_FORMATS
from ._data_file import DataFile, FileLayout, refuse_options

_TOKEN_OPTIONS = (
    "columns",
    "label",
    "label_names",
    "label_file",
    "max_length",
    "sentence",
    "numeric",
    "separator",
    "header",
    "comment",
)


class Annotated(NamedTuple):
    texts: list[str]
    spans: list[list[Triple]]
    layout: FileLayout


class TextRecord(NamedTuple):
    text: str
    fields: dict[str, Any]  # what the output repeats, the text included


def add_alignment_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("spans that do not fit the tokens").add_argument
    add("--on-cut", choices=("widen", "drop", "error"), help="for one that cuts a token (default: widen)")
    add("--on-overlap", choices=("longest", "shortest", "error"), help="which to keep (default: longest)")


def read_annotations(source: DataFile, options: Namespace, trained: FileLayout | None = None) -> Annotated:
    format = source.span_format or "spans"
    refuse_options(options, _TOKEN_OPTIONS, f"{source.name}, which marks spans by offsets")
    text_key, file = _text_key(source, options, trained), source.name
    texts, spans = read_spans(
        file if format == "brat" or os.path.isdir(file) else _as_stream(source),
        format="auto" if format == "spans" else format,
        text_key=text_key,
        utf16=options.utf16,
        encoding=options.encoding,
    )
    if not texts:
        raise ValueError(f"{source.name} has no texts.")
    return Annotated(texts, spans, FileLayout(format, [], None, encoding=options.encoding, text_key=text_key))


def _as_stream(source: DataFile) -> io.StringIO:
    stream = io.StringIO("".join(line for _, line in source.lines))
    stream.name = source.name
    return stream


def _text_key(source: DataFile, options: Namespace, trained: FileLayout | None) -> str | None:
    """That of the training file holds only for a file that has it."""
    if options.text_key or not (trained and trained.text_key):
        return options.text_key
    record = first_record(source.lines)
    keys = [*record, *(record["data"] if isinstance(record.get("data"), dict) else ())]
    return trained.text_key if trained.text_key in keys else None


def aligned(
    data: Annotated, tokenizer: Tokenizer, scheme: str, options: Namespace
) -> tuple[list[Words], list[list[str]], Aligner]:
    """The tokens of each text, their tags, and the aligner with its adjustments."""
    aligner = Aligner(scheme, options.on_cut or "widen", options.on_overlap or "longest")
    texts, spans = read_annotated(data.texts, data.spans)
    X = tokenize(texts, tokenizer)
    return X, aligner.tags(X, spans), aligner


def warn_of_adjustments(aligner: Aligner, data: Annotated, more: str = "") -> None:
    """With the first case of each kind."""
    firsts = {each.reason: each for each in reversed(aligner.adjustments)}
    cases = [
        f"{each.text[:50]!r} in record {each.record} ({reason})" for reason, each in sorted(firsts.items())
    ]
    if cases:
        summary = aligner.summary(sum(map(len, data.spans)))
        advice = f"See --tokenizer, --on-cut and --on-overlap. {more}".rstrip()
        warnings.warn(f"{summary} For example: {', '.join(cases)}. {advice}", stacklevel=1)


def describe_annotations(data: Annotated) -> str:
    types = {kind for spans in data.spans for _, _, kind in spans}
    counts = (
        plural(len(data.texts), "text"),
        plural(sum(map(len, data.spans)), "span"),
        plural(len(types), "type"),
    )
    return "{}, {} of {}".format(*counts)


def text_records(source: DataFile, options: Namespace, trained: FileLayout | None) -> Iterator[TextRecord]:
    """The texts of a file, in which a model is to find spans. Annotations that it has are dropped."""
    refuse_options(options, _TOKEN_OPTIONS, "raw text")
    if os.path.isdir(source.name):
        return _files_in(Path(source.name), options.encoding)
    if options.whole_file:
        return iter([_plain("".join(line for _, line in source.lines))])
    format = source.span_format or options.format or _format_of_texts(source)
    if format == "text":
        return (_plain(line.removesuffix("\n")) for _, line in source.lines if line)
    if format in ("jsonl", "spans", *JSON_FORMATS) and (format != "spans" or first_record(source.lines)):
        return map(TextRecord._make, json_texts(source.lines, _text_key(source, options, trained)))
    if not source.span_format:
        raise ValueError(
            f"{source.name} holds tokens, but spans are found in raw text. Give --format text for a text on each "
            "line, or make texts of the tokens with skcrf convert --to doccano."
        )
    return map(_plain, read_annotations(source, options, trained).texts)


def _plain(text: str) -> TextRecord:
    return TextRecord(text, {"text": text})


def _format_of_texts(source: DataFile) -> str:
    """Any lines are texts, unless they plainly are JSON or rows."""
    suffix = suffix_of(source.name)
    if first_record(source.lines) or suffix in ("json", "jsonl", "ndjson"):
        return "jsonl"
    if source.lines.live:
        return "text"
    source.format()  # refuses what is no text
    rows = [words_of(text) for _, text in source.lines.sample() if text]
    have_tags = len(rows) > 2 and mostly([2 <= len(row) <= 4 and is_span_tag(row[-1]) for row in rows])
    return "conll" if have_tags or suffix in ("conll", "conllu", "csv", "tsv") else "text"


def _files_in(folder: Path, encoding: str) -> Iterator[TextRecord]:
    paths = [path for path in sorted(folder.rglob("*.txt")) if not path.name.startswith("._")]
    if not paths:
        raise ValueError(f"{folder} holds no .txt files.")
    for path in paths:
        with open_lines(path, encoding, newline="") as lines:
            text = "".join(line for _, line in lines)
        yield TextRecord(text, {"file": path.relative_to(folder).as_posix(), "text": text})
