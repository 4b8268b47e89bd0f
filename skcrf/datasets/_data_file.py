"""A file or standard input in any format, read once: as tokens, as annotated texts, or as raw texts."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .._core import is_span_tag
from .._features.text.spans import Aligner, Triple, read_annotated
from .._features.text.tokenizers import Tokenizer, Words, tokenize
from .._utils import Hint, plural
from ._formats import (
    GRIDS,
    SPAN_FORMATS,
    SPAN_OPTIONS,
    TOKEN_FORMATS,
    TOKEN_READERS,
    FileLayout,
    holds_spans,
    recognise,
)
from ._grid import Grid, Style
from ._reading import (
    DecodingError,
    Lines,
    ReadOptions,
    Sentence,
    cut_long,
    no_sharing,
    open_lines,
    reading,
    refuse_options,
    suffix_of,
)
from ._recognising import JSON_SUFFIXES, mostly
from ._scanning import words_of
from ._span_json import first_record, has_offsets, json_texts, read_json
from ._spans import read_span_lines
from ._standoff import is_brat

Note = Callable[[str], None]

STANDARD = "-"

_TOKEN_OPTIONS = (
    "max_length",
    *dict.fromkeys(
        name for row in TOKEN_FORMATS.values() for name in row.options if name not in SPAN_OPTIONS
    ),
)


class DataFile:
    """An open file of any format. `note` is told whatever is inferred about it.

    `trained` describes the training file of the model that is to read this one.
    """

    def __init__(self, lines: Lines, options: ReadOptions, note: Note, trained: FileLayout | None) -> None:
        self.name, self.lines, self.options = lines.name, lines, options
        self.note, self.trained = note, trained

    @cached_property
    def span_format(self) -> str | None:
        """The format of an annotation file, or None for a file of tokens."""
        options, trained = self.options, self.trained
        if options.format:
            return options.format if holds_spans(options.format) else None
        if options.text_key:
            return "spans"
        if (options.columns or options.label_file or options.separator) and not os.path.isdir(self.name):
            return None
        if not is_brat(self.name) and (record := first_record(self.lines)):
            tokens_key = str(trained.columns[0]) if trained and trained.format == "jsonl" else "tokens"
            return "spans" if has_offsets(record, tokens_key) else None
        return recognise(self.lines, SPAN_FORMATS)

    def format(self) -> str:
        """The format of a file of tokens: that of the options, or else the likeliest."""
        options = self.options
        if options.format or options.label_file:
            return options.format or "parallel"
        first = self.lines.first_text()
        if first.count("\0") > max(len(first) // 4, 2):
            raise DecodingError(
                f"{self.name} is not {options.encoding} text.",
                hint="Is it a model, or in another --encoding?",
            )
        guess = recognise(self.lines, TOKEN_FORMATS) or "conll"
        return "conll" if guess == "csv" and len(options.separator or "") > 1 else guess

    def take_as_text_if_tokenized(self) -> None:
        """A file of tokens that is given a tokenizer and no format has a sentence on each line."""
        if self.options.tokenizer and not self.options.format:
            self.options = self.options._replace(format="text")

    def preview(self, format: str, style: Style) -> Grid:
        """A grid that can be read without consuming the file."""
        return GRIDS[format](self.lines.preview(), style, self.options)

    def sentences(self, layout: FileLayout) -> Iterator[Sentence]:
        if layout.format in GRIDS:
            found = self._grid(layout).sentences(layout.choice, no_sharing)
        else:
            found = TOKEN_READERS[layout.format](self.lines, layout)
        return cut_long(found, self.options.max_length)

    def row_texts(self, layout: FileLayout) -> Iterator[str] | None:
        """See `Grid.row_texts`. If it gives None, the file stays unread."""
        return self._grid(layout).row_texts(layout.choice) if layout.format in ("conll", "text") else None

    def _grid(self, layout: FileLayout) -> Grid:
        return GRIDS[layout.format](self.lines, layout.style, self.options)


@contextmanager
def open_data_file(
    path: str, options: ReadOptions, note: Note, trained: FileLayout | None = None, *, live: bool = False
) -> Iterator[DataFile]:
    if path == STANDARD and sys.stdin is None:
        raise ValueError("Standard input is closed. Name a FILE.")
    if path != STANDARD and os.path.isdir(path) and options.format in (None, "spans", "brat"):
        yield DataFile(Lines(path, iter(()), live=False), options, note, trained)
        return
    file = sys.stdin.buffer if path == STANDARD else path
    newline = "" if options.whole_file else None  # offsets count line ends as they are
    try:
        with reading(file, options.encoding, options.skip_lines, live=live, newline=newline) as lines:
            lines.name = "<stdin>" if path == STANDARD else path
            yield DataFile(lines, options, note, trained)
    except DecodingError as error:
        if trained and trained.encoding not in (None, options.encoding):
            advice = (
                f"{error.hint.on_command_line} The training file was read with --encoding {trained.encoding}."
            )
            error.restate(hint=Hint(advice, advice))
        raise


class Annotated(NamedTuple):
    texts: list[str]
    spans: list[list[Triple]]
    layout: FileLayout


class TextRecord(NamedTuple):
    text: str
    fields: dict[str, Any]  # what the output repeats, the text included


def read_annotations(source: DataFile) -> Annotated:
    format = source.span_format or "spans"
    refuse_options(source.options, _TOKEN_OPTIONS, f"{source.name}, which marks spans by offsets")
    options = source.options._replace(text_key=_text_key(source))
    texts, spans = read_span_lines(source.lines, "brat" if os.path.isdir(source.name) else format, options)
    if not texts:
        raise ValueError(f"{source.name} has no texts.")
    layout = FileLayout(format, [], None, encoding=options.encoding, text_key=options.text_key)
    return Annotated(texts, spans, layout)


def _text_key(source: DataFile) -> str | None:
    """The text key of the training file applies only to a file that has that key."""
    options, trained = source.options, source.trained
    if options.text_key or not (trained and trained.text_key):
        return options.text_key
    record = first_record(source.lines)
    keys = [*record, *(record["data"] if isinstance(record.get("data"), dict) else ())]
    return trained.text_key if trained.text_key in keys else None


def aligned(
    data: Annotated, tokenizer: Tokenizer, scheme: str, options: ReadOptions
) -> tuple[list[Words], list[list[str]], Aligner]:
    """The tokens of each text, their tags, and the aligner with its adjustments."""
    aligner = Aligner(scheme, options.on_cut or "widen", options.on_overlap or "longest")
    texts, spans = read_annotated(data.texts, data.spans)
    X = tokenize(texts, tokenizer)
    return X, aligner.tags(X, spans), aligner


def describe_annotations(data: Annotated) -> str:
    kinds = [kind for spans in data.spans for _, _, kind in spans]
    return f"{plural(len(data.texts), 'text')}, {plural(len(kinds), 'span')} of {plural(len(set(kinds)), 'type')}"


def text_records(source: DataFile) -> Iterator[TextRecord]:
    """The texts of a file, in which a model is to find spans. Annotations that it has are dropped."""
    options = source.options
    refuse_options(options, _TOKEN_OPTIONS, "raw text")
    if os.path.isdir(source.name):
        return _files_in(Path(source.name), options.encoding)
    if options.whole_file:
        return iter([_plain(source.lines.read())])
    format = source.span_format or options.format or _format_of_texts(source)
    if format == "text":
        return (_plain(line.removesuffix("\n")) for _, line in source.lines if line)
    is_json = format in SPAN_FORMATS and SPAN_FORMATS[format].read is read_json
    if is_json or format == "jsonl" or (format == "spans" and first_record(source.lines)):
        return map(TextRecord._make, json_texts(source.lines, _text_key(source)))
    if not source.span_format:
        raise ValueError(
            f"{source.name} holds tokens, but spans are found in raw text. Give --format text for a text on each "
            "line, or make texts of the tokens with skcrf convert --to doccano."
        )
    return map(_plain, read_annotations(source).texts)


def _plain(text: str) -> TextRecord:
    return TextRecord(text, {"text": text})


def _format_of_texts(source: DataFile) -> str:
    """Each line is taken for a text, unless the file is plainly JSON or a column file."""
    suffix = suffix_of(source.name)
    if first_record(source.lines) or suffix in JSON_SUFFIXES:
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
