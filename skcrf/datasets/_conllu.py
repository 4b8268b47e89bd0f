"""CoNLL-U, the format of Universal Dependencies."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from .._utils import Hint, InputError, check_option
from .._utils.types import LabelSequences, Sequences
from ._conllu_fields import FIELDS, Fields
from ._reading import (
    ColumnNames,
    Dataset,
    File,
    FormatError,
    Interner,
    Lines,
    Sentence,
    as_columns,
    collect,
    no_sharing,
    reading,
    sharing,
    stream,
)
from ._writing import as_blocks, check_width, format_rows, tab_separated, write_text


def read_conllu(
    path: File, label: str | None = "upos", *, columns: ColumnNames = "form", encoding: str = "utf-8"
) -> Dataset:
    """Read the words of a CoNLL-U or CoNLL-U Plus file.

    Comments, ranges (``3-4``) and empty nodes (``8.1``) are skipped.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : str or None, default="upos"
        The field of the labels: "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps" or
        "misc", or one that ``# global.columns`` names. "misc:name" is one key of a field; a word without
        the key has the label "O" if the field is "misc", or else "_". "upos,feats" joins fields with "|".
        None to read no labels.
    columns : str or list of str, default="form"
        The input fields, or keys of them.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input field, or else a tuple of strings.
    y : list of lists of str, or None
        None if `label` is.
    """
    with reading(path, encoding) as lines:
        X, y = collect(conllu_sentences(lines, label, columns, sharing()), label is not None)
    # A small file may well have no features, say, and that is a label.
    if y and label not in ("form", "lemma", "feats", "head", "deps", "misc"):
        check_filled(y, str(label), lines.name)
    return X, y


def check_filled(y: LabelSequences, label: str, name: str) -> None:
    """Refuse labels that only say that their field or key is absent."""
    absent = "O" if label.lower().startswith("misc:") else "_"
    if all(tag == absent for tag in chain.from_iterable(y)):
        hint = Hint("Choose another label field, or label=None.", "Choose a --label.")
        raise InputError(f"{name} has no {label} labels: that field is {absent!r} throughout.", hint=hint)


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
    with reading(path, encoding) as lines:
        yield from stream(conllu_sentences(lines, label, columns, no_sharing), keep_input)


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
        check_option("label", label, FIELDS[1:])
    names = _input_fields(columns, None if y is None else label)

    def format_row(position: int, values: list[Any], tag: list[Any]) -> str:
        check_width(values, names)
        given = dict(zip([*names, label], values + tag, strict=False))
        row = [str(position + 1), *(given.get(field, "_") for field in FIELDS[1:])]
        line = tab_separated(row, "utf-8")
        if "" in row or row[-1].endswith(" "):
            raise FormatError("CoNLL-U cannot hold an empty value, or a space at the end of a line.")
        return line

    write_text(path, as_blocks(format_rows(X, y, format_row)), "utf-8")


def _input_fields(columns: ColumnNames, label: str | None) -> list[str]:
    names = as_columns(columns, label)
    for name in names:
        check_option("columns", name, FIELDS[1:])
    return names


def conllu_sentences(
    lines: Lines, label: str | None, columns: ColumnNames, share: Interner
) -> Iterator[Sentence]:
    fields = Fields.of(lines)
    read_label = None if label is None else fields.label_reader(label)
    inputs = [fields.reader("columns", name) for name in as_columns(columns, label)]
    for words, rows, numbers in _blocks(lines, fields):
        values = [list(map(share, map(read, words))) for read in inputs]
        tokens = values[0] if len(values) == 1 else list(zip(*values, strict=True))
        yield Sentence(tokens, read_label and list(map(share, map(read_label, words))), rows, numbers)


def _blocks(lines: Lines, fields: Fields) -> Iterator[tuple[list[list[str]], list[list[str]], list[int]]]:
    """The rows of each sentence's words, all of its rows, and the lines of its words."""
    words: list[list[str]] = []
    rows: list[list[str]] = []
    numbers: list[int] = []
    width, id_at = len(fields.names), fields.id_position
    for number, line in chain(lines, [(0, "")]):
        line = line.rstrip(" \t\r\n")
        if not line:
            if words:
                yield words, rows, numbers
            words, rows, numbers = [], [], []
            continue
        rows.append(row := line.split("\t"))
        is_next = id_at is None or (id_at < len(row) and row[id_at] == str(len(words) + 1))
        if not (is_next and line[0] != "#") and not fields.is_word(row):
            continue
        if not is_next or len(row) != width or "" in row:
            raise lines.error(number, _fault(row, fields, len(words) + 1))
        words.append(row)
        numbers.append(number)


def _fault(row: list[str], fields: Fields, expected: int) -> FormatError:
    if len(row) != len(fields.names):
        return FormatError(
            f"found {len(row)} columns, but CoNLL-U has {len(fields.names)}, separated by tabs.",
            hint=Hint(
                "For other column files, use read_conll.", "For other column files, use --format conll."
            ),
        )
    if "" in row:
        return FormatError(f"the {fields.names[row.index('')]} field is empty; CoNLL-U writes '_'.")
    found = row[fields.id_position or 0]
    return FormatError(
        f"expected word number {expected}, but found {found[:50]!r}.",
        hint="Is a blank line missing?" if found == "1" else "",
    )
