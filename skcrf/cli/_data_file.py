"""A data file or standard input, in any format, read once."""

import codecs
import os
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

from .._features.text.tokenizers import TOKENIZERS, Tokenizer, Words
from .._utils import Hint, suggestion
from ..datasets._column_file import WHITESPACE, ColumnFile
from ..datasets._conllu import conllu_sentences
from ..datasets._cutting import cut_long
from ..datasets._grid import Choice, Grid, Style
from ..datasets._guessing import guess_format
from ..datasets._jsonl import jsonl_sentences
from ..datasets._reading import DecodingError, Lines, Sentence, no_sharing, reading
from ..datasets._sentence_lines import FilePair, ParallelFile, TaggedFile, TextFile
from ..datasets._spans import reading as span_reading
from ..datasets._spans.guessing import guess_span_format
from ..datasets._table import Table
from ._attributes import attribute_sentences
from ._paths import STANDARD

# The formats that have a row of cells for each token.
GRIDS: dict[str, Any] = {
    "conll": ColumnFile,
    "csv": Table,
    "tagged": TaggedFile,
    "parallel": ParallelFile,
    "text": TextFile,
}
SPAN_FORMATS = ("spans", *span_reading.FORMATS)  # "spans" is any of the others
FORMATS = (*GRIDS, "conllu", "jsonl", "crfsuite", *SPAN_FORMATS)
TABLES = ("conll", "csv")

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class FileLayout(NamedTuple):
    """Which parts of a file are read. Columns and the label are numbers in a grid, and else names."""

    format: str
    columns: list[Any]
    label: Any  # None for no labels
    width: int | None = None  # the columns of a grid
    label_names: list[str] | None = None
    header: list[str] | None = None  # the names of a grid's columns
    sentence: list[int] | None = None
    numeric: list[int] | None = None
    separator: str | None = None  # None, like the next, if the file showed it
    comments: list[str] | None = None
    encoding: str | None = None
    text_key: str | None = None  # of an annotation file
    token_style: str | None = None  # the tokenizer that its tokens resemble

    @property
    def style(self) -> Style:
        comments = None if self.comments is None else tuple(self.comments)
        return Style(self.separator, self.header is not None, comments)

    @property
    def choice(self) -> Choice:
        return Choice(self.label, self.columns, self.sentence or [], self.numeric)

    def name_of(self, column: Any) -> str:
        """As an option would take it."""
        return (self.header and self.header[column]) or str(column)

    def as_options(self) -> str:
        words = ["--format", self.format]
        chosen = {
            "columns": self.columns,
            "label": [self.label],
            "sentence": self.sentence,
            "numeric": self.numeric,
        }
        for option, columns in chosen.items():
            if columns and self.format not in ("crfsuite", *SPAN_FORMATS):
                words += [f"--{option}", ",".join(map(self.name_of, columns))]
        if self.separator:
            words += ["--separator", "tab" if self.separator == "\t" else self.separator]
        if self.text_key:
            words += ["--text-key", self.text_key]
        return shlex.join(words)


def add_data_arguments(parser: ArgumentParser, *, labelled: bool = True) -> Any:
    parser.add_argument("file", metavar="FILE", nargs="?", default=STANDARD, help="default: standard input")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress and no summary")
    group = parser.add_argument_group(
        "reading FILE", "A column is a number from 0, a name in the header, a CoNLL-U field or a JSON key."
    )
    add = group.add_argument
    columns: dict[str, Any] = {"type": comma_list, "metavar": "A,B"}
    add(
        "--format",
        choices=FORMATS,
        metavar="NAME",
        help=f"{', '.join(FORMATS)}; by default told from the file",
    )
    add("--columns", help="the input columns", **columns)
    if labelled:
        add(
            "--label",
            metavar="COLUMN",
            help="the column of the labels; in CoNLL-U also misc:KEY or upos,feats",
        )
        add("--label-names", help="names for JSON labels 0, 1, ...", **columns)
        add("--label-file", metavar="FILE", help="the tags, if FILE has only words, a sentence on each line")
        add("--max-length", type=int, metavar="N", help="cut longer sequences, never inside a span")
    else:
        parser.set_defaults(label=None, label_names=None, label_file=None, max_length=None)
    add("--sentence", help="the column of sentence ids; '' for none", **columns)
    add("--numeric", help="input columns that hold measurements", **columns)
    add("--separator", type=_separator, metavar="TEXT", help=f"also tab, space or {WHITESPACE} (either one)")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add(
        "--comment",
        action="append",
        metavar="TEXT",
        help="skip just the lines that start so; may be repeated",
    )
    add("--skip-lines", type=int, default=0, metavar="N", help="skip a title of N lines")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add = parser.add_argument_group("raw text, and spans marked by offsets").add_argument
    add(
        "--tokenizer",
        type=tokenizer,
        metavar="NAME",
        help=f"{', '.join(TOKENIZERS)}, or a regular expression that matches a token",
    )
    add("--text-key", metavar="KEY", help="the JSON key of the text (default: text)")
    add("--utf16", action=BooleanOptionalAction, help="whether offsets count UTF-16 units, as a browser's do")
    return group


def tokenizer(text: str) -> Tokenizer:
    if text in TOKENIZERS:
        return text
    if text.isalpha() or not text:
        raise ArgumentTypeError(f"there is no tokenizer {text!r}. {suggestion(text, TOKENIZERS)}")
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def refuse_options(options: Namespace, names: Iterable[str], subject: str) -> None:
    for name in names:
        value = getattr(options, name, None)
        if value or (value is False and name in ("header", "utf16")):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}.")


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _separator(text: str) -> str:
    if not text:
        raise ArgumentTypeError("it cannot be empty")
    return _SEPARATORS.get(text, text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ArgumentTypeError(f"there is no text encoding {name!r}") from None


class DataFile:
    def __init__(self, lines: Lines, options: Namespace, trained: FileLayout | None) -> None:
        self.name, self.lines, self._options = lines.name, lines, options
        self._tokens_key = str(trained.columns[0]) if trained and trained.format == "jsonl" else "tokens"

    @cached_property
    def span_format(self) -> str | None:
        """That of an annotation file, or None for a file of tokens."""
        options = self._options
        if options.format:
            return options.format if options.format in SPAN_FORMATS else None
        if options.text_key:
            return "spans"
        is_folder = os.path.isdir(self.name)
        if (options.columns or options.label_file or options.separator) and not is_folder:
            return None
        guess = guess_span_format(self.lines, self._tokens_key)
        return "spans" if guess == "json" else guess

    def format(self) -> str:
        """Of a file of tokens: that of the options, or else the likeliest."""
        options = self._options
        if options.format or options.label_file:
            return options.format or "parallel"
        first = next((line for _, line in self.lines.ahead() if line.strip()), "")
        if first.count("\0") > max(len(first) // 4, 2):
            raise DecodingError(
                f"{self.name} is not {options.encoding} text.",
                hint="Is it a model, or in another --encoding?",
            )
        guess = guess_format(self.lines)
        is_for_columns = options.separator == WHITESPACE or len(options.separator or "") > 1
        return "conll" if guess == "csv" and is_for_columns else guess

    def preview(self, format: str, style: Style) -> Grid:
        """A grid to read, which leaves the file unread."""
        return self._grid(self.lines.preview(), format, style)

    def _grid(self, lines: Lines, format: str, style: Style) -> Grid:
        if self._options.label_file:
            return FilePair(lines, self._options.label_file, self._options.encoding)
        if format == "text" and (chosen := self._options.tokenizer):
            return TextFile(lines, style, partial(Words, tokenizer=chosen))
        return GRIDS[format](lines, style)

    def sentences(self, layout: FileLayout) -> Iterator[Sentence]:
        lines, label, columns = self.lines, layout.label, layout.columns
        match layout.format:
            case "conllu":
                found = conllu_sentences(lines, label, columns, no_sharing)
            case "jsonl":
                found = jsonl_sentences(lines, label, columns, layout.label_names, no_sharing)
            case "crfsuite":
                found = attribute_sentences(lines, label is not None)
            case _:
                found = self._grid(lines, layout.format, layout.style).sentences(layout.choice, no_sharing)
        return cut_long(found, self._options.max_length)

    def row_texts(self, layout: FileLayout) -> Iterator[str] | None:
        """See `Grid.row_texts`. If it gives None, the file stays unread."""
        if layout.format not in ("conll", "text"):
            return None
        return self._grid(self.lines, layout.format, layout.style).row_texts(layout.choice)


@contextmanager
def open_data_file(
    path: str, options: Namespace, trained: FileLayout | None = None, *, live: bool = False
) -> Iterator[DataFile]:
    if path == STANDARD and sys.stdin is None:
        raise ValueError("Standard input is closed. Name a FILE.")
    if path != STANDARD and os.path.isdir(path) and options.format in (None, "spans", "brat"):
        yield DataFile(Lines(path, iter(()), live=False), options, trained)
        return
    file = sys.stdin.buffer if path == STANDARD else path
    newline = "" if getattr(options, "whole_file", False) else None  # offsets count line ends as they are
    try:
        with reading(file, options.encoding, options.skip_lines, live=live, newline=newline) as lines:
            lines.name = "<stdin>" if path == STANDARD else path
            yield DataFile(lines, options, trained)
    except DecodingError as error:
        if trained and trained.encoding not in (None, options.encoding):
            advice = (
                f"{error.hint.on_command_line} The training file was read with --encoding {trained.encoding}."
            )
            error.restate(hint=Hint(advice, advice))
        raise
