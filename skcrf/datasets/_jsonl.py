"""JSON lines: an object for each sequence, with lists of tokens and of tags."""

import json
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._utils import Hint, describe
from .._utils.types import LabelSequences, Sequences
from ._json_records import json_parts, json_values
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
from ._writing import check_text, check_width, format_rows, write_text

LabelNames = Iterable[str] | Mapping[Any, str] | None

_USUAL_LABEL_KEYS = ("ner_tags", "tags", "labels")


def read_jsonl(
    path: File,
    label: str | None = "auto",
    *,
    columns: ColumnNames = "tokens",
    names: LabelNames = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read lines such as ``{"tokens": ["Ana", "sings"], "ner_tags": [1, 0]}``, as Hugging Face exports them.

    One JSON array of such objects is read too.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : str or None, default="auto"
        The key of the labels, which are strings or integers. "auto" takes whichever one of "ner_tags",
        "tags" and "labels" the first object has, or else the "predicted" of ``skcrf tag``. None to read no labels.
    columns : str or list of str, default="tokens"
        The keys of the input columns. Integers in them become strings.
    names : list or dict, optional
        The name of each integer label, such as ``["O", "B-PER", "I-PER"]``.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input column, or else a tuple of strings.
    y : list of lists, or None
        None if `label` is.
    """
    with reading(path, encoding) as lines:
        return collect(jsonl_sentences(lines, label, columns, names, sharing()), label is not None)


def iter_jsonl(
    path: File,
    label: str | None = "auto",
    *,
    columns: ColumnNames = "tokens",
    names: LabelNames = None,
    encoding: str = "utf-8",
    keep_input: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Read JSON lines one sequence at a time, in constant memory. An array is read whole.

    Parameters
    ----------
    path, label, columns, names, encoding
        As for `read_jsonl`.
    keep_input : bool, default=False
        Yield a third item: the line's whole object, as a dict.

    Yields
    ------
    tokens : list
    labels : list or None
    """
    with reading(path, encoding) as lines:
        yield from stream(jsonl_sentences(lines, label, columns, names, no_sharing), keep_input)


def write_jsonl(
    X: Sequences,
    y: LabelSequences | None,
    path: File,
    label: str = "tags",
    *,
    columns: ColumnNames = "tokens",
) -> None:
    """Write JSON lines in UTF-8. They can hold any text, integer labels and empty sequences.

    What `read_jsonl` would not give back the same is refused, and an existing file then stays as it was.

    Parameters
    ----------
    X : iterable of sequences
        Each token is a string or a tuple of strings.
    y : iterable of sequences of str or int, or None
        The labels, if any.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    label : str, default="tags"
        The key for the labels.
    columns : str or list of str, default="tokens"
        The key for each column of a token.
    """
    inputs = as_columns(columns, None if y is None else label)
    keys = inputs if y is None else [*inputs, label]
    if not all(isinstance(key, str) for key in keys):
        raise TypeError(f"label and columns must be strings, not {keys}.")
    label_types: set[type] = set()

    def format_row(position: int, values: list[Any], tag: list[Any]) -> list[Any]:
        check_width(values, inputs)
        is_number = bool(tag) and isinstance(tag[0], numbers.Integral) and not isinstance(tag[0], bool)
        for value in values if is_number else values + tag:
            check_text(value, "utf-8")
        _check_one_type(label_types, [int if is_number else str])
        return [*values, int(tag[0])] if is_number else values + tag

    records = (
        {key: [row[i] for row in rows] for i, key in enumerate(keys)}
        for rows in format_rows(X, y, format_row)
    )
    write_text(path, (json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")


def jsonl_sentences(
    lines: Lines, label: str | None, columns: ColumnNames, names: LabelNames, share: Interner
) -> Iterator[Sentence]:
    keys, lookup = as_columns(columns, label), _name_table(names)
    label_types: set[type] = set()
    for unit, number, record in _records(lines):
        try:
            if not isinstance(record, dict):
                raise FormatError(f"each {unit} must be one JSON object, not {describe(record)}.")
            if label == "auto":
                label = label_key(record, keys)
            tokens = _tokens(record, keys, share)
            labels = None if label is None else _labels(record, label, len(tokens), lookup, share)
            _check_one_type(label_types, map(type, labels or ()))
        except FormatError as error:
            raise error.restate(f"{lines.name}, {unit} {number}: ") from None
        yield Sentence(tokens, labels, record, [number] * len(tokens) if unit == "line" else [])


def _records(lines: Lines) -> Iterator[tuple[str, int, Any]]:
    """Each JSON value after its place: a "line" of the file or an "item" of its array, and the number."""
    for line, value in json_values(json_parts(lines), lines.name):
        if isinstance(value, list):
            yield from (("item", number, item) for number, item in enumerate(value, 1))
        else:
            yield "line", line, value


def _check_one_type(seen: set[type], types: Iterable[type]) -> None:
    seen.update(types)
    if len(seen) > 1:
        raise FormatError("some labels are strings and some are integers.")


def _name_table(names: LabelNames) -> dict[int, Any] | None:
    if names is None:
        return None
    if isinstance(names, (str, set)) or not isinstance(names, Iterable):
        raise TypeError(f"names must be a list, or a dict from numbers to names, not {describe(names)}.")
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    return {int(number): name for number, name in pairs}  # a table that came from JSON has strings as keys


def label_key(record: dict[str, Any], inputs: list[str]) -> str:
    found = [key for key in _USUAL_LABEL_KEYS if key in record and key not in inputs]
    if not found and "predicted" in record:
        return "predicted"
    if len(found) != 1:
        raise FormatError(
            f"cannot tell which of the keys {list(record)} holds the labels.",
            hint=Hint(
                "Name it with the label option, or pass label=None if there are none.",
                "Name it with --label. For spans by offset, give --format spans.",
            ),
        )
    return found[0]


def _values(record: dict[str, Any], key: str, length: int | None = None) -> tuple[list[Any], set[type]]:
    """The strings and integers under a key, and their types."""
    if key not in record:
        hint = Hint("See the label and columns options.", "See --label and --columns.")
        raise FormatError(f"there is no key {key!r}, only {list(record)}.", hint=hint)
    values = record[key]
    if not isinstance(values, list):
        raise FormatError(f"{key!r} must be a list with an item for each token, not {describe(values)}.")
    if length not in (None, len(values)):
        raise FormatError(f"there are {length} tokens, but {key!r} has {len(values)} items.")
    types = set(map(type, values))
    if not types <= {str, int}:
        position = next(i for i, value in enumerate(values) if type(value) not in (str, int))
        raise FormatError(
            f"{key}[{position}] must be a string or an integer, not {describe(values[position])}."
        )
    return values, types


def _tokens(record: dict[str, Any], keys: list[str], share: Interner) -> list[Any]:
    columns: list[list[str]] = []
    for key in keys:
        values, types = _values(record, key, len(columns[0]) if columns else None)
        columns.append(list(map(share, map(str, values) if int in types else values)))
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _labels(
    record: dict[str, Any], key: str, length: int, names: dict[int, Any] | None, share: Interner
) -> list[Any]:
    values, _ = _values(record, key, length)
    try:
        return list(map(share if names is None else names.__getitem__, values))
    except KeyError as error:
        value = error.args[0]
        raise FormatError(
            f"{key}[{values.index(value)}] is {value!r}, which has no entry in names."
        ) from None
