"""Column files: a token on each line, and a blank line after each sequence."""

import numbers
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from .._utils import Hint, ParameterError, describe
from .._utils.types import LabelSequences, Sequences
from ._reading import (
    ColumnNumbers,
    Dataset,
    File,
    FormatError,
    Interner,
    Sentence,
    as_columns,
    collect,
    error_at,
    no_sharing,
    open_lines,
    sharing,
    stream,
    token_maker,
)
from ._writing import USE_JSONL, as_blocks, format_rows, tab_separated, write_text

# Most lines of a corpus have occurred before, so they are parsed once and share their tuples.
_REMEMBERED_LINES = 1 << 16
_NO_COMMENTS = Hint(
    "Column files have no comments; for CoNLL-U, use read_conllu.",
    "Column files have no comments; for CoNLL-U, use --format conllu.",
)


def read_conll(
    path: File, *, label: int | None = -1, columns: ColumnNumbers | None = None, encoding: str = "utf-8"
) -> Dataset:
    """Read a column file, as used by the CoNLL shared tasks, CRF++ and Wapiti.

    Columns are split on tabs if the first row has one, or else on runs of spaces. A blank line ends a
    sequence. ``-DOCSTART-`` lines are dropped. There are no comments, quotes or headers.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : int or None, default=-1
        The column of the labels, counted from 0, or from the end if negative. None if there are no labels.
    columns : int or list of int, optional
        The input columns. By default all but the label.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input column, or else a tuple of strings.
    y : list of lists of str, or None
        None if `label` is.
    """
    return collect(_sentences(path, label, columns, encoding, sharing()), label is not None)


def iter_conll(
    path: File,
    *,
    label: int | None = -1,
    columns: ColumnNumbers | None = None,
    encoding: str = "utf-8",
    keep_input: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Read a column file one sequence at a time, in constant memory.

    Parameters
    ----------
    path, label, columns, encoding
        As for `read_conll`.
    keep_input : bool, default=False
        Yield a third item: for each token, a tuple of all the columns of its line.

    Yields
    ------
    tokens : list
    labels : list of str, or None
    """
    return stream(_sentences(path, label, columns, encoding, no_sharing), keep_input)


def write_conll(X: Sequences, y: LabelSequences | None, path: File, *, encoding: str = "utf-8") -> None:
    """Write a tab-separated column file, with the label last.

    What `read_conll` would not give back the same is refused, and an existing file then stays as it was.

    Parameters
    ----------
    X : iterable of sequences
        Each token is a string or a tuple of strings.
    y : iterable of sequences of str, or None
        The labels, if any.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    """
    width = 0

    def format_row(position: int, values: list[Any], label: list[Any]) -> str:
        nonlocal width
        row, is_first = values + label, not width
        line, width = tab_separated(row, encoding), width or len(row)
        if not values or len(row) != width:
            raise FormatError(f"it has {len(values)} columns, but {max(width - len(label), 1)} are expected.")
        if _is_break(line) or _split(line, width > 1) != row or (is_first and line[0] == "\ufeff"):
            raise FormatError(f"{row} would not read back the same.", hint=USE_JSONL)
        return line

    write_text(path, as_blocks(format_rows(X, y, format_row)), encoding)


def _is_break(line: str) -> bool:
    text = line.strip(" \t\r\n")
    return not text or (text.startswith("-DOCSTART-") and text[10:11] in " \t")


def _split(line: str, on_tabs: bool) -> list[str]:
    line = line.rstrip(" \t\r\n")
    if on_tabs:
        # Spaces around a value are padding, but a value of only spaces is a token.
        return [value.strip(" ") or value for value in line.split("\t")] if " " in line else line.split("\t")
    if "\t" in line:
        raise FormatError("this row has a tab, but the first row has none.")
    row = line.split(" ")
    return [value for value in row if value] if "" in row else row


def _position(name: str, column: int, width: int) -> int:
    if isinstance(column, bool) or not isinstance(column, numbers.Integral):
        raise ParameterError(f"{name} must give columns by number, not {describe(column)}.")
    if not -width <= int(column) < width:
        raise FormatError(f"{name} asks for column {column}, but the columns are 0 to {width - 1}.")
    return int(column) % width


def _line_parser(
    first: str, label: int | None, columns: ColumnNumbers | None, share: Interner
) -> Callable[[str], tuple[Any, ...] | None]:
    """A function from a line laid out like `first` to (token, label, row), or to None between sequences."""
    on_tabs = "\t" in first.rstrip(" \t\r\n")
    width = len(_split(first, on_tabs))
    target = None if label is None else _position("label", label, width)
    if width == 1 and target is not None:
        raise FormatError(
            f"{first.strip()[:50]!r} is one column, but a token and a label need two, with a tab or spaces "
            "between them.",
            hint=Hint(
                "For a file without labels, pass label=None; for CSV, see from_frame.", "CSV is not read."
            ),
        )
    inputs = [position for position in range(width) if position != target]
    if columns is not None:
        inputs = as_columns([_position("columns", column, width) for column in as_columns(columns)], target)
    make_token = token_maker(inputs, share)

    @lru_cache(_REMEMBERED_LINES)
    def parse(line: str) -> tuple[Any, ...] | None:
        if _is_break(line):
            return None
        row = _split(line, on_tabs)
        if len(row) != width:
            raise FormatError(
                f"found {len(row)} columns in {line.strip()[:50]!r}, but the first row has {width}, "
                f"separated by {'tabs' if on_tabs else 'spaces'}."
            )
        if target is not None and not row[target]:
            raise FormatError("the label is empty.")
        return make_token(row), None if target is None else share(row[target]), tuple(row)

    return parse


def _sentences(
    file: File, label: int | None, columns: ColumnNumbers | None, encoding: str, share: Interner
) -> Iterator[Sentence]:
    with open_lines(file, encoding) as lines:
        number, first = next((pair for pair in lines if not _is_break(pair[1])), (0, ""))
        if not first:
            return
        entries = []
        try:
            parse = _line_parser(first, label, columns, share)
            for number, line in chain([(number, first)], lines, [(0, "")]):  # noqa: B007, B020
                if entry := parse(line):
                    entries.append(entry)
                elif entries:
                    tokens, labels, rows = map(list, zip(*entries, strict=True))
                    yield tokens, None if label is None else labels, rows
                    entries = []
        except FormatError as error:
            if first.startswith("# "):
                error.restate(
                    hint=Hint(
                        *(
                            f"{own} {more}".lstrip()
                            for own, more in zip(error.hint, _NO_COMMENTS, strict=True)
                        )
                    )
                )
            raise error_at(file, number, error) from None
