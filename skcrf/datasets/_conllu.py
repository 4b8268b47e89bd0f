"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from .._utils import Hint, check_option
from .._utils.types import LabelSequences, Sequences
from ._reading import (
    ColumnNames,
    Dataset,
    File,
    FormatError,
    Interner,
    Sentence,
    as_columns,
    collect,
    error_at,
    name_of,
    no_sharing,
    open_lines,
    sharing,
    stream,
    token_maker,
)
from ._writing import as_blocks, check_width, format_rows, tab_separated, write_text

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")


def read_conllu(
    path: File, label: str | None = "upos", *, columns: ColumnNames = "form", encoding: str = "utf-8"
) -> Dataset:
    """Read the words of a CoNLL-U file. Comments, ranges (``3-4``) and empty nodes (``8.1``) are skipped.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : str or None, default="upos"
        The field of the labels: "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps" or
        "misc". None to read no labels.
    columns : str or list of str, default="form"
        The input fields.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input field, or else a tuple of strings.
    y : list of lists of str, or None
        None if `label` is.
    """
    X, y = collect(_sentences(path, label, columns, encoding, sharing()), label is not None)
    if y and label in ("upos", "xpos", "deprel") and all(tag == "_" for tag in chain.from_iterable(y)):
        raise ValueError(
            f"{name_of(path)} has no {label} labels: that field is '_' throughout. Choose another label "
            "field, or label=None."
        )
    return X, y


def iter_conllu(
    path: File,
    label: str | None = "upos",
    *,
    columns: ColumnNames = "form",
    encoding: str = "utf-8",
    keep_input: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Read a CoNLL-U file one sentence at a time, in constant memory.

    Parameters
    ----------
    path, label, columns, encoding
        As for `read_conllu`.
    keep_input : bool, default=False
        Yield a third item: all lines of the sentence, comments and ranges too, each split on tabs. The
        words are the rows for which ``row[0].isdigit()``.

    Yields
    ------
    tokens : list
    labels : list of str, or None
    """
    return stream(_sentences(path, label, columns, encoding, no_sharing), keep_input)


def write_conllu(
    X: Sequences, y: LabelSequences | None, path: File, label: str = "upos", *, columns: ColumnNames = "form"
) -> None:
    """Write a CoNLL-U file in UTF-8, with ``_`` in the fields that are not given.

    What `read_conllu` would not give back the same is refused, and an existing file then stays as it was.

    Parameters
    ----------
    X : iterable of sequences
        Each token is a string or a tuple of strings.
    y : iterable of sequences of str, or None
        The labels, if any.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    label : str, default="upos"
        The field for the labels.
    columns : str or list of str, default="form"
        The field for each column of a token.
    """
    if y is not None:
        check_option("label", label, _FIELDS[1:])
    names = _input_fields(columns, None if y is None else label)

    def format_row(position: int, values: list[Any], tag: list[Any]) -> str:
        check_width(values, names)
        given = dict(zip([*names, label], values + tag, strict=False))
        row = [str(position + 1), *(given.get(field, "_") for field in _FIELDS[1:])]
        line = tab_separated(row, "utf-8")
        if "" in row or row[-1].endswith(" "):
            raise FormatError("CoNLL-U cannot hold an empty value, or a space at the end of a line.")
        return line

    write_text(path, as_blocks(format_rows(X, y, format_row)), "utf-8")


def _input_fields(columns: ColumnNames, label: str | None) -> list[str]:
    names = as_columns(columns, label)
    for name in names:
        check_option("columns", name, _FIELDS[1:])
    return names


def _sentences(
    file: File, label: str | None, columns: ColumnNames, encoding: str, share: Interner
) -> Iterator[Sentence]:
    check_option("label", label, (*_FIELDS[1:], None))
    make_token = token_maker([_FIELDS.index(name) for name in _input_fields(columns, label)], share)
    target = None if label is None else _FIELDS.index(label)
    for words, rows in _blocks(file, encoding):
        labels = None if target is None else [share(row[target]) for row in words]
        yield list(map(make_token, words)), labels, rows


def _blocks(file: File, encoding: str) -> Iterator[tuple[list[list[str]], list[list[str]]]]:
    """The rows of each sentence's words, and all of its rows."""
    words: list[list[str]] = []
    rows: list[list[str]] = []
    with open_lines(file, encoding) as lines:
        for number, line in chain(lines, [(0, "")]):
            line = line.rstrip(" \t\r\n")
            if not line:
                if words:
                    yield words, rows
                words, rows = [], []
                continue
            rows.append(row := line.split("\t"))
            if line[0] == "#":
                continue
            if len(row) != len(_FIELDS):
                cause = f"found {len(row)} columns, but CoNLL-U has 10, separated by tabs."
                hint = Hint(
                    "For other column files, use read_conll.", "For other column files, use --format conll."
                )
                raise error_at(file, number, FormatError(cause, hint=hint))
            if "" in row:
                raise error_at(
                    file,
                    number,
                    FormatError(f"the {_FIELDS[row.index('')]} field is empty; CoNLL-U writes '_'."),
                )
            if row[0] == str(len(words) + 1):
                words.append(row)
            elif not _RANGE_OR_EMPTY_NODE.fullmatch(row[0]):
                cause = f"expected word number {len(words) + 1}, but found {row[0][:50]!r}."
                raise error_at(
                    file, number, FormatError(cause, hint="Is a blank line missing?" if row[0] == "1" else "")
                )
