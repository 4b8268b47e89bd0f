"""A data file or standard input, in any format, read once."""

import codecs
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

from ..datasets import iter_conll, iter_conllu, iter_jsonl
from ..datasets._reading import Sentence, open_lines
from ._attributes import iter_attributes
from ._paths import STANDARD

FORMATS = ("conll", "conllu", "jsonl", "crfsuite", "text")

_SUFFIXES = {"conllu": "conllu", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_CONLLU_START = re.compile(r"(1|1-[0-9]+|0\.1)(\t[^\t]+){9}\s*")
_MOST_COMMENTS = 1000


class FileLayout(NamedTuple):
    """Which parts of a file are read. Columns and the label are numbers in a column file, and else names."""

    format: str
    columns: list[Any]
    label: Any  # None for no labels
    width: int | None = None  # the columns of a column file
    label_names: list[str] | None = None


def add_data_arguments(parser: ArgumentParser, *, labelled: bool = True) -> Any:
    parser.add_argument("file", metavar="FILE", nargs="?", default=STANDARD, help="default: standard input")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress and no summary")
    group = parser.add_argument_group("reading FILE")
    group.add_argument("--format", choices=FORMATS, help="default: told from the name and the first lines")
    group.add_argument(
        "--columns",
        type=comma_list,
        metavar="A,B",
        help="the input columns: numbers from 0, CoNLL-U fields or JSON keys",
    )
    if labelled:
        group.add_argument("--label", metavar="COLUMN", help="the column, field or key of the labels")
        group.add_argument(
            "--label-names", type=comma_list, metavar="A,B", help="names for JSON labels 0, 1, ..."
        )
    else:
        parser.set_defaults(label=None, label_names=None)
    group.add_argument("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    return group


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ArgumentTypeError(f"there is no text encoding {name!r}") from None


def format_by_suffix(path: str) -> str | None:
    return _SUFFIXES.get(path.lower().removesuffix(".gz").rpartition(".")[2])


class _Lines:
    """Lines, as the open text file that a reader expects."""

    def __init__(self, name: str, lines: Iterator[str], encoding: str) -> None:
        self.name, self.lines, self.encoding = name, lines, encoding

    def read(self, size: int) -> str:
        return ""

    def readline(self) -> str:
        return next(self.lines, "")

    def __iter__(self) -> Iterator[str]:
        return self.lines


class DataFile:
    """Lines that can be looked at before they are read, even if they come from a pipe."""

    def __init__(self, name: str, lines: Iterator[str], encoding: str) -> None:
        self.name, self._lines, self.encoding = name, lines, encoding
        self._seen: list[str] = []

    def _ahead(self) -> Iterator[str]:
        yield from self._seen
        for line in self._lines:
            self._seen.append(line)
            yield line

    def guess_format(self) -> str:
        lines = filter(str.strip, self._ahead())
        first = next(lines, "")
        if first.count("\0") > max(len(first) // 4, 2):
            raise ValueError(
                f"{self.name} is not {self.encoding} text. Is it a model, or in another --encoding?"
            )
        if _JSON_START.match(first):
            return "jsonl"
        rows = (line for line in islice(chain([first], lines), _MOST_COMMENTS) if not line.startswith("#"))
        return format_by_suffix(self.name) or (
            "conllu" if _CONLLU_START.fullmatch(next(rows, "")) else "conll"
        )

    def first_rows(self, n_sequences: int = 1) -> list[list[tuple[str, ...]]]:
        """The rows of the first sequences of a column file."""
        file: Any = _Lines(self.name, self._ahead(), self.encoding)
        return [rows for *_, rows in islice(iter_conll(file, label=None, keep_input=True), n_sequences)]

    def sentences(self, layout: FileLayout) -> Iterator[Sentence]:
        """The tokens, the labels, and the rows or the JSON object of each sequence."""
        file: Any = _Lines(self.name, chain(self._seen, self._lines), self.encoding)
        options: dict[str, Any] = {"label": layout.label, "columns": layout.columns, "keep_input": True}
        match layout.format:
            case "conll":
                return iter_conll(file, **options)
            case "conllu":
                return iter_conllu(file, **options)
            case "jsonl":
                return iter_jsonl(file, names=layout.label_names, **options)
            case "crfsuite":
                return iter_attributes(file, self.encoding, layout.label is not None)
        sentences = (re.findall(r"[^ \t\r\n]+", line) for line in file)
        return ((words, None, [(word,) for word in words]) for words in sentences if words)


@contextmanager
def open_data_file(path: str, options: Namespace) -> Iterator[DataFile]:
    with open_lines(sys.stdin.buffer if path == STANDARD else path, options.encoding) as numbered:
        name = "<stdin>" if path == STANDARD else path
        yield DataFile(name, (line for _, line in numbered), options.encoding)
