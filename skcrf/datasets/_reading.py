"""What all readers share: options, numbered lines, sentences, and errors that name their place."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, count, islice
from operator import itemgetter
from typing import IO, Any, NamedTuple

from .._core import may_share_a_span
from .._utils import Hint, InputError, check_number, describe
from .._utils.types import FilePath
from ._binary import as_json_lines

File = FilePath | IO[Any]
ColumnNumbers = int | Iterable[int]
ColumnNames = str | Iterable[str]
Dataset = tuple[list[list[Any]], Any]
Interner = Callable[[Any], Any]
# A tokenizer, a function that chooses one for each text, or None to split on spaces.
TextTokenizer = str | re.Pattern[str] | Callable[[str], str | None] | None

SAMPLE_LINES = 200
NAME_THE_ENCODING = Hint(
    "Name its encoding with the encoding option, such as encoding='cp1252', 'latin-1' or 'utf-16'.",
    "Name its encoding with --encoding, such as cp1252, latin-1 or utf-16.",
)

_FULL_STOPS = tuple(".!?。！？।؟")


class FormatError(InputError):
    """Something that a format cannot hold. The caller that knows the file and line adds them."""


class DecodingError(InputError):
    """Bytes that are not text in the encoding that was named."""


class Sentence(NamedTuple):
    tokens: list[Any]
    labels: list[Any] | None
    rows: Any  # the input that they came from: rows of cells, or a JSON object
    lines: Sequence[int]  # the line of each token, where that is known


class Lines:
    """Numbered lines that can be looked at before they are read, even if they come from a pipe.

    They are `live` if the writer may be waiting for an answer to each sequence before it sends the next.
    """

    def __init__(self, name: str, numbered: Iterator[tuple[int, str]], *, live: bool, first: int = 1) -> None:
        self.name, self.live, self.first, self._numbered = name, live, first, numbered
        self._seen: list[str] = []
        self.sample_size = SAMPLE_LINES
        self.mark = ""  # the byte-order mark that the first line lost, once that is read

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return chain(enumerate(self._seen, self.first), self._numbered)

    def ahead(self) -> Iterator[tuple[int, str]]:
        """Iterate over the lines without consuming them."""
        yield from enumerate(self._seen, self.first)
        for number, line in self._numbered:
            self._seen.append(sys.intern(line))  # most lines of a corpus repeat
            yield number, line

    def first_text(self) -> str:
        """The first line that is not blank, or "". It stays unread."""
        return next((line for _, line in self.ahead() if line.strip()), "")

    def read(self) -> str:
        return "".join(map(itemgetter(1), self))

    def preview(self) -> "Lines":
        """A copy that can be read without consuming these lines."""
        copy = Lines(self.name, self.ahead(), live=self.live, first=self.first)
        copy.sample_size = self.sample_size
        return copy

    def sample(self, is_row: Callable[[str], object] = bool) -> list[tuple[int, str]]:
        """The first lines that pass `is_row`, and the blank ones among them. If `live`, up to a blank one."""
        found: list[tuple[int, str]] = []
        for number, line in self.ahead():
            if is_row(line) if line.strip(" \t\r\n") else found:
                found.append((number, line.rstrip(" \t\r\n")))
                if len(found) == self.sample_size or (self.live and not found[-1][1]):
                    break
        return found

    def error(self, number: int, error: FormatError) -> FormatError:
        return error.restate(f"{self.name}, line {number}: ")


class _Pool(dict[Any, Any]):
    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


def sharing() -> Interner:
    """A function that returns one object for all equal values, so a corpus holds each word once."""
    return _Pool().__getitem__


def no_sharing(value: Any) -> Any:
    """The replacement of `sharing` for streams, where a pool of words would grow without end."""
    return value


def is_gzip(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def name_of(file: File) -> str:
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return os.fspath(name) if isinstance(name, (str, os.PathLike)) else "<stream>"


@contextmanager
def reading(
    file: File, encoding: str, skip_lines: int = 0, *, live: bool = False, newline: str | None = None
) -> Iterator[Lines]:
    """The lines of a file, without its byte-order mark. A caller's stream is left open.

    `newline` is that of `open`. If it is "", offsets count the text as it is, so the mark stays too.
    """

    def first_line() -> Iterator[str]:
        if (line := text.readline()).startswith("\ufeff") and newline != "":
            lines.mark = line[0]
        yield line.removeprefix(lines.mark)

    check_number("skip_lines", skip_lines, 0, sys.maxsize, integer=True)
    with ExitStack() as stack:
        numbers = count(1)
        try:
            text = _open_text(file, encoding, newline, stack)
            numbered = zip(numbers, chain(first_line(), text), strict=False)
            rest = islice(numbered, skip_lines, None) if skip_lines else numbered
            lines: Lines = Lines(name_of(file), rest, live=live, first=skip_lines + 1)
            yield lines
        except UnicodeEncodeError:  # of the caller's output
            raise
        except UnicodeError as error:
            place = _place(error, next(numbers) - 1)
            cause = f"{name_of(file)} is not {getattr(text, 'encoding', encoding)} text ({place})."
            raise DecodingError(cause, hint=NAME_THE_ENCODING) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{name_of(file)} is not a whole gzip file: {error}.") from None


def is_stream(file: File) -> bool:
    """Whether the file may be a pipe."""
    return not (isinstance(file, (str, os.PathLike)) and os.path.isfile(file))


def _place(error: UnicodeError, line: int) -> str:
    """Python decodes a chunk at a time. The chunk that failed starts within `line`."""
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    near = f"{error.reason} in {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
    if error.encoding.startswith(("utf-16", "utf-32")):  # their line breaks are not single bytes
        return near
    return f"line {line - 1 + len(error.object[: error.start + 1].splitlines())}: {near}"


def _open_text(file: Any, encoding: str, newline: str | None, stack: ExitStack) -> IO[str]:
    name = name_of(file)
    if isinstance(file, (str, os.PathLike)):
        opener: Any = gzip.open if is_gzip(file) else open
        file = stack.enter_context(opener(file, "rb"))
    elif not hasattr(file, "read"):
        raise TypeError(f"path must be a path or an open file, not {describe(file)}.")
    elif isinstance(file.read(0), str):
        return file
    if (records := as_json_lines(file, name)) is not None:
        return io.StringIO(records)
    text = io.TextIOWrapper(file, encoding=encoding, newline=newline)
    stack.callback(lambda: file.closed or text.detach())  # or else the wrapper would close the stream
    return text


def collect(sentences: Iterable[Sentence], labelled: bool) -> Dataset:
    X, y = [], []
    for tokens, labels, _, _ in sentences:
        X.append(tokens)
        y.append(labels)
    return X, y if labelled else None


def stream(sentences: Iterator[Sentence], keep_input: bool) -> Iterator[tuple[Any, ...]]:
    return (sentence[: 3 if keep_input else 2] for sentence in sentences)


def as_columns(columns: object, label: Hashable = None) -> list[Any]:
    """The `columns` argument, which is one column or several, as a list."""
    chosen = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    if not chosen or any(chosen.count(column) > 1 for column in chosen):
        raise ValueError(f"columns must name one or more columns, each once, not {chosen}.")
    if label is not None and label in chosen:
        raise ValueError(f"The label column {label!r} cannot be among the input columns too.")
    return chosen


class ReadOptions(NamedTuple):
    """What the user says about a file. None leaves it to the file, or to the model that reads it."""

    format: str | None = None
    encoding: str = "utf-8"
    skip_lines: int = 0
    columns: list[str] | None = None
    label: str | None = None
    label_names: list[str] | None = None
    label_file: str | None = None
    max_length: int | None = None
    sentence: list[str] | None = None
    numeric: list[str] | None = None
    separator: str | None = None
    header: bool | None = None
    comment: list[str] | None = None
    tokenizer: str | re.Pattern[str] | None = None
    trained_tokenizer: TextTokenizer = None  # applies if there is no `tokenizer`
    text_key: str | None = None
    utf16: bool | None = None
    on_cut: str | None = None
    on_overlap: str | None = None
    whole_file: bool = False
    unannotated: str | None = None
    annotator: str | None = None
    record: str | None = None
    keys: dict[str, str] | None = None
    on_error: str | None = None
    more_files: Sequence[str] = ()


def refuse_options(options: object, names: Iterable[str], subject: str) -> None:
    """Raise if one of the named fields of `options` was given."""
    for name in names:
        value = getattr(options, name)
        if value or (value is False and name in ("header", "utf16")):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}.")


def suffix_of(path: str) -> str:
    return path.lower().removesuffix(".gz").rpartition(".")[2]


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.restate(f"{place}: ") from None


def cut_long(sentences: Iterator[Sentence], max_length: int | None) -> Iterator[Sentence]:
    """Cut sequences into parts of at most `max_length` tokens, unless a span is longer."""
    if max_length is None:
        return sentences
    check_number("max_length", max_length, 1, integer=True)
    joins = cache(may_share_a_span)
    return (_part(sentence, part) for sentence in sentences for part in _cuts(sentence, max_length, joins))


def _part(sentence: Sentence, part: slice) -> Sentence:
    tokens, labels, rows, lines = sentence
    has_token_rows = isinstance(rows, tuple)  # the input of other formats cannot be cut
    return Sentence(
        tokens[part], labels and labels[part], rows[part] if has_token_rows else rows, lines[part]
    )


def _cuts(sentence: Sentence, max_length: int, joins: Callable[[Any, Any], bool]) -> Iterator[slice]:
    """A part ends after the last full stop that fits, or else as late as it can, or else where the span ends."""
    tokens, labels, _, _ = sentence
    start = 0
    while (limit := start + max_length) < len(tokens):
        within = range(limit, start, -1)
        stops = (end for end in within if word_of(tokens[end - 1]) in _FULL_STOPS)
        ends = chain(stops, within, range(limit + 1, len(tokens)))
        end = next((end for end in ends if labels is None or not joins(labels[end - 1], labels[end])), None)
        if end is None:
            break
        yield slice(start, end)
        start = end
    yield slice(start, None)


def word_of(token: Any) -> Any:
    return token[0] if isinstance(token, tuple) else token
