"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from .._utils import Hint, InputError, ParameterError, check_option, describe, suggestion
from .._utils.types import LabelSequences, Sequences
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

Row = list[str]

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)", re.DOTALL)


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


class Fields:
    """The names of a file's fields, in lower case."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.id_position = names.index("id") if "id" in names else None

    @classmethod
    def of(cls, lines: Lines) -> "Fields":
        """The fields that CoNLL-U Plus declares, or else the usual ten, and then any that ``skcrf tag`` added."""
        fields = cls(list(FIELDS))
        for _, line in lines.ahead():
            row = line.rstrip(" \t\r\n").split("\t")
            if declared := DECLARATION.match(line):
                fields = cls(declared[1].lower().split())
            elif row != [""] and fields.is_word(row):
                added = [
                    "predicted",
                    *(f"field{number}" for number in range(len(fields.names) + 1, len(row))),
                ]
                return cls(fields.names + added) if len(row) > len(fields.names) else fields
        return fields

    def is_word(self, row: Row) -> bool:
        """Whether the row is no comment, range or empty node."""
        if row[0].startswith("#"):
            return self.names[:1] != ["id"] and len(row) >= len(self.names) > 1
        position = self.id_position
        return position is None or position >= len(row) or not RANGE_OR_EMPTY_NODE.fullmatch(row[position])

    def reader(self, option: str, name: str, *, is_label: bool = False) -> Callable[[Row], str]:
        """A function from a word's row to the value of a field, or of one key in it."""
        position, key = self._locate(option, name)
        if not key:
            return itemgetter(position)
        absent = "O" if is_label and self.names[position] == "misc" else "_"
        pattern = re.compile(rf"(?:^|\|){re.escape(key)}=([^|]+)")
        return lambda row: found[1] if (found := pattern.search(row[position])) else absent

    def label_reader(self, label: str) -> Callable[[Row], str]:
        readers = [self.reader("label", name, is_label=True) for name in _parts(label)]
        return readers[0] if len(readers) == 1 else lambda row: "|".join([read(row) for read in readers])

    def label_writer(self, label: str) -> Callable[[Row, str], Row]:
        """A function that gives a word's row with a label where `label_reader` finds it."""
        places = [self._locate("label", name) for name in _parts(label)]
        if any(not key and self.names[position] not in ("upos", "deprel") for position, key in places[:-1]):
            raise InputError(
                f"A label of the fields {label} cannot be split again, as more than the last may hold a '|'.",
                hint="Use --to conll or --to jsonl.",
            )

        def write(row: Row, tag: str) -> Row:
            row = list(row)
            for (position, key), value in zip(places, tag.split("|", len(places) - 1), strict=True):
                row[position] = _with_key(row[position], key, value) if key else value
            return row

        return write

    def _locate(self, option: str, name: str) -> tuple[int, str]:
        """The position of the field, and the key or ""."""
        if not isinstance(name, str):
            raise ParameterError(f"{option} must name a CoNLL-U field, not {describe(name)}.")
        choices = [field for field in self.names if field != "id"]
        if name.lower() in choices:  # the name of a declared field may hold a colon
            return self.names.index(name.lower()), ""
        field, _, key = name.rpartition(":")
        if field.lower() not in choices or not key:
            raise ParameterError(
                f"{option} asks for {name!r}, which is no field. {suggestion(name, choices)}"
            )
        return self.names.index(field.lower()), key


def _parts(label: str) -> list[str]:
    return [name.strip() for name in label.split(",")] if isinstance(label, str) else [label]


def _with_key(field: str, key: str, value: str) -> str:
    """Set one key in a field. A sorted field stays sorted, as FEATS must be."""
    pairs = [pair for pair in field.split("|") if pair != "_" and not pair.startswith(f"{key}=")]
    was_sorted = pairs == sorted(pairs, key=str.lower)
    if value != "_":
        pairs.append(f"{key}={value}")
    return "|".join(sorted(pairs, key=str.lower) if was_sorted else pairs) or "_"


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
