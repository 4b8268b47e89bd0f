"""Column files: a token on each line, and a blank line after each sequence."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._utils import PLACE, InputError
from .._utils.types import LabelSequences, Sequences
from ._column_file import ColumnFile, is_break, split_on_tabs
from ._comments import is_metadata
from ._cutting import cut_long
from ._grid import Choice, Column, Columns, Style
from ._headers import is_known_header
from ._reading import Dataset, File, FormatError, collect, is_stream, no_sharing, reading, sharing
from ._writing import USE_JSONL, as_blocks, format_rows, tab_separated, write_text


def read_conll(
    path: File,
    *,
    label: Column | None = -1,
    columns: Columns | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header: bool | None = None,
    comment: str | Iterable[str] | None = None,
    skip_lines: int = 0,
    sentence: Columns | None = None,
    numeric: Columns | None = None,
    max_length: int | None = None,
) -> Dataset:
    """Read a column file, as used by the CoNLL shared tasks, CRF++ and Wapiti.

    A blank line ends a sequence. ``-DOCSTART-`` lines, comments, markup and a header are dropped.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : int, str or None, default=-1
        The column of the labels: a number from 0, or from the end if negative, or a name in the header.
        None if there are no labels.
    columns : column or list of columns, optional
        The input columns. By default all but the label and the sentence id.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    separator : str, optional
        The text between columns, or "whitespace" for any run of tabs and spaces, as in CRF++ and Wapiti. By
        default a tab if the first row has one, or else a run of spaces.
    header : bool, optional
        Whether the first row names the columns. By default it does if it has usual names, such as "word"
        and "tag", or if a column is chosen by name.
    comment : str or list of str, optional
        Skip exactly the lines that start with this; "" skips none. By default comments that start with
        ``#`` and markup such as ``<doc>`` are told from tokens such as ``#tag`` by their form.
    skip_lines : int, default=0
        Skip this many lines at the top, such as a title.
    sentence : column or list of columns, optional
        A sequence also ends where this id changes. By default a column with a name like "sentence_id".
    numeric : column or list of columns, optional
        Input columns to read as floats.
    max_length : int, optional
        Cut longer sequences: after a full stop if there is one, and never inside a span.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input column, or else a tuple.
    y : list of lists of str, or None
        None if `label` is.
    """
    choice = Choice.of(label, columns, sentence, numeric)
    with reading(path, encoding, skip_lines) as lines:
        grid = ColumnFile(lines, Style.of(separator, header, comment, choice), keeps_rows=False)
        return collect(cut_long(grid.sentences(choice, sharing()), max_length), label is not None)


def iter_conll(
    path: File,
    *,
    label: Column | None = -1,
    columns: Columns | None = None,
    encoding: str = "utf-8",
    keep_input: bool = False,
    separator: str | None = None,
    header: bool | None = None,
    comment: str | Iterable[str] | None = None,
    skip_lines: int = 0,
    sentence: Columns | None = None,
    numeric: Columns | None = None,
    max_length: int | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Read a column file one sequence at a time, in constant memory.

    Parameters
    ----------
    path, label, columns, encoding, separator, header, comment, skip_lines, sentence, numeric, max_length
        As for `read_conll`.
    keep_input : bool, default=False
        Yield a third item: for each token, a tuple of all the columns of its line.

    Yields
    ------
    tokens : list
    labels : list of str, or None
    """
    choice = Choice.of(label, columns, sentence, numeric)
    with reading(path, encoding, skip_lines, live=is_stream(path)) as lines:
        grid = ColumnFile(lines, Style.of(separator, header, comment, choice))
        for tokens, labels, rows, _ in cut_long(grid.sentences(choice, no_sharing), max_length):
            yield (tokens, labels, list(rows)) if keep_input else (tokens, labels)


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
        cells = split_on_tabs(line) if width > 1 else [cell for cell in line[:-1].split(" ") if cell]
        if is_break(line) or is_metadata(line) or cells != row or (is_first and line[0] == "\ufeff"):
            raise FormatError(f"{row} would not read back the same.", hint=USE_JSONL)
        return line

    write_text(path, as_blocks(_without_header(format_rows(X, y, format_row))), encoding)


def _without_header(sequences: Iterator[list[str]]) -> Iterator[list[str]]:
    for index, lines in enumerate(sequences):
        if index == 0 and lines and is_known_header(list(map(split_on_tabs, lines))):
            raise InputError(f"Cannot write {PLACE}: it would read back as a header.", 0, 0, hint=USE_JSONL)
        yield lines
