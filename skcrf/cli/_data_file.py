"""A data file or standard input, in any format, read once."""

import codecs
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._utils import Hint
from ..datasets._column_file import WHITESPACE, ColumnFile
from ..datasets._conllu import conllu_sentences
from ..datasets._cutting import cut_long
from ..datasets._grid import Choice, Grid, Style
from ..datasets._guessing import guess_format
from ..datasets._jsonl import jsonl_sentences
from ..datasets._reading import DecodingError, Lines, Sentence, no_sharing, reading
from ..datasets._sentence_lines import FilePair, ParallelFile, TaggedFile, TextFile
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
FORMATS = (*GRIDS, "conllu", "jsonl", "crfsuite")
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

    @property
    def style(self) -> Style:
        comments = None if self.comments is None else tuple(self.comments)
        return Style(self.separator, self.header is not None, comments)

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
            if columns and self.format != "crfsuite":
                words += [f"--{option}", ",".join(map(self.name_of, columns))]
        if self.separator:
            words += ["--separator", "tab" if self.separator == "\t" else self.separator]
        return shlex.join(words)


def add_data_arguments(parser: ArgumentParser, *, labelled: bool = True) -> Any:
    parser.add_argument("file", metavar="FILE", nargs="?", default=STANDARD, help="default: standard input")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress and no summary")
    group = parser.add_argument_group(
        "reading FILE", "A column is a number from 0, a name in the header, a CoNLL-U field or a JSON key."
    )
    add = group.add_argument
    columns: dict[str, Any] = {"type": comma_list, "metavar": "A,B"}
    add("--format", choices=FORMATS, help="default: told from the name and the first lines")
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
    return group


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
    def __init__(self, lines: Lines, options: Namespace) -> None:
        self.name, self.lines, self._options = lines.name, lines, options

    def format(self) -> str:
        """That of the options, or else the likeliest."""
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
                choice = Choice(label, columns, layout.sentence or [], layout.numeric)
                found = self._grid(lines, layout.format, layout.style).sentences(choice, no_sharing)
        return cut_long(found, self._options.max_length)


@contextmanager
def open_data_file(
    path: str, options: Namespace, trained: FileLayout | None = None, *, live: bool = False
) -> Iterator[DataFile]:
    if path == STANDARD and sys.stdin is None:
        raise ValueError("Standard input is closed. Name a FILE.")
    file = sys.stdin.buffer if path == STANDARD else path
    try:
        with reading(file, options.encoding, options.skip_lines, live=live) as lines:
            lines.name = "<stdin>" if path == STANDARD else path
            yield DataFile(lines, options)
    except DecodingError as error:
        if trained and trained.encoding not in (None, options.encoding):
            advice = (
                f"{error.hint.on_command_line} The training file was read with --encoding {trained.encoding}."
            )
            error.restate(hint=Hint(advice, advice))
        raise
