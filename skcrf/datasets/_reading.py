"""What all readers share: lines of text from a path or a stream, and errors that name their place."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from .._utils import Hint, InputError, describe
from .._utils.types import FilePath

File = FilePath | IO[Any]
ColumnNumbers = int | Iterable[int]
ColumnNames = str | Iterable[str]
Dataset = tuple[list[list[Any]], Any]
Sentence = tuple[list[Any], list[Any] | None, Any]  # tokens, labels, and the input that they came from
Interner = Callable[[Any], Any]


_NAME_THE_ENCODING = Hint(
    "Name its encoding with the encoding option, such as encoding='latin-1' or encoding='utf-16'.",
    "Name its encoding with --encoding, such as latin-1 or utf-16.",
)


class FormatError(InputError):
    """Something that a format cannot hold. Whoever knows the place adds it."""


class _Pool(dict[Any, Any]):
    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


def sharing() -> Interner:
    """A function that returns one object for all equal values, so a corpus holds each word once."""
    return _Pool().__getitem__


def no_sharing(value: Any) -> Any:
    """For streams, where a pool of words would grow without end."""
    return value


def is_gzip(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def name_of(file: File) -> str:
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return os.fspath(name) if isinstance(name, (str, os.PathLike)) else "<stream>"


def error_at(file: File, line: int, error: FormatError) -> FormatError:
    return error.restate(f"{name_of(file)}, line {line}: ")


@contextmanager
def open_lines(file: File, encoding: str) -> Iterator[Iterator[tuple[int, str]]]:
    """The numbered lines of a file, without its byte-order mark. A caller's stream is left open."""
    with ExitStack() as stack:
        text = _open_text(file, encoding, stack)
        try:
            yield enumerate(chain([text.readline().removeprefix("\ufeff")], text), 1)
        except UnicodeError as error:
            cause = f"{name_of(file)} is not {getattr(text, 'encoding', encoding)} text ({_near(error)})."
            raise InputError(cause, hint=_NAME_THE_ENCODING) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{name_of(file)} is not a whole gzip file: {error}.") from None


def _near(error: UnicodeError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"{error.reason} in {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
    return str(error)


def _open_text(file: Any, encoding: str, stack: ExitStack) -> IO[str]:
    if isinstance(file, (str, os.PathLike)):
        opener: Any = gzip.open if is_gzip(file) else open
        return stack.enter_context(opener(file, "rt", encoding=encoding))
    if not hasattr(file, "read"):
        raise TypeError(f"path must be a path or an open file, not {describe(file)}.")
    if isinstance(file.read(0), str):
        return file
    text = io.TextIOWrapper(file, encoding=encoding)
    stack.callback(lambda: file.closed or text.detach())  # or else the wrapper would close the stream
    return text


def collect(sentences: Iterable[Sentence], labelled: bool) -> Dataset:
    X, y = [], []
    for tokens, labels, _ in sentences:
        X.append(tokens)
        y.append(labels)
    return X, y if labelled else None


def stream(sentences: Iterator[Sentence], keep_input: bool) -> Iterator[tuple[Any, ...]]:
    return sentences if keep_input else (sentence[:2] for sentence in sentences)


def as_columns(columns: object, label: Hashable = None) -> list[Any]:
    """The `columns` argument, which is one column or several, as a list."""
    chosen = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    if not chosen or any(chosen.count(column) > 1 for column in chosen):
        raise ValueError(f"columns must name one or more columns, each once, not {chosen}.")
    if label is not None and label in chosen:
        raise ValueError(f"The label column {label!r} cannot be among the input columns too.")
    return chosen


def token_maker(positions: list[int], share: Interner) -> Callable[[list[str]], Any]:
    """A function from a row to its token: a word if there is one input column, or else a tuple."""
    if len(positions) == 1:
        position = positions[0]
        return lambda row: share(row[position])
    return lambda row: tuple([share(row[position]) for position in positions])
