"""What all writers share: pairing tokens with labels, and writing a file whole or not at all."""

import codecs
import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from .._utils import PLACE, Hint, InputError, atomic_write, describe, iter_sequences
from .._utils.types import LabelSequences, Sequences
from ._reading import File, FormatError, is_gzip

USE_JSONL = Hint("write_jsonl can store it.", "--to jsonl can store it.")


def pair_sequences(
    X: Sequences, y: LabelSequences | None
) -> Iterator[tuple[Sequence[Any], Sequence[Any] | None]]:
    """Each sequence's tokens and labels, checked one at a time so that generators can stream."""
    if y is None:
        yield from zip(iter_sequences(X), repeat(None))
        return
    for index, (tokens, labels) in enumerate(zip_longest(iter_sequences(X), iter_sequences(y, "y"))):
        if tokens is None or labels is None:
            short, long = ("X", "y") if tokens is None else ("y", "X")
            raise ValueError(f"{short} has {index} sequences, but {long} has more.")
        if len(tokens) != len(labels):
            raise ValueError(
                f"The lengths of sequence {index} differ: {len(tokens)} tokens in X, but {len(labels)} in y."
            )
        yield tokens, labels


def values_of(token: object) -> list[Any]:
    return list(token) if isinstance(token, (tuple, list, np.ndarray)) else [token]


def check_text(value: object, encoding: str) -> None:
    if not isinstance(value, str):
        raise FormatError(f"{describe(value)} is not a string, so it would not read back the same.")
    try:
        value.encode(encoding)
    except UnicodeEncodeError:
        raise FormatError(f"{describe(value)} cannot be written in the encoding {encoding!r}.") from None


def tab_separated(row: list[Any], encoding: str) -> str:
    for value in row:
        check_text(value, encoding)
        if "\t" in value or "\n" in value or "\r" in value:
            raise FormatError(f"{describe(value)} holds a tab or a line break.", hint=USE_JSONL)
    return "\t".join(row) + "\n"


def format_rows(
    X: Sequences, y: LabelSequences | None, format_row: Callable[[int, list[Any], list[Any]], Any]
) -> Iterator[list[Any]]:
    """Per sequence, ``format_row(position, the token's columns, [label] or [])`` for each token."""
    for index, (tokens, labels) in enumerate(pair_sequences(X, y)):
        rows = []
        for position, token in enumerate(tokens):
            try:
                rows.append(
                    format_row(position, values_of(token), [] if labels is None else [labels[position]])
                )
            except FormatError as error:
                raise InputError(
                    f"Cannot write {PLACE}: {error.cause}", index, position, hint=error.hint
                ) from None
        yield rows


def check_width(values: list[Any], columns: list[Any]) -> None:
    if len(values) != len(columns):
        raise FormatError(f"it has {len(values)} columns, but the columns option names {columns}.")


def as_blocks(sequences: Iterator[list[str]]) -> Iterator[str]:
    """The lines of each sequence, and a blank line."""
    for index, lines in enumerate(sequences):
        if not lines:
            raise InputError(f"Cannot write {PLACE}: it is empty.", index, hint=USE_JSONL)
        yield "".join(lines) + "\n"


def write_text(file: File, parts: Iterator[str], encoding: str) -> None:
    if hasattr(file, "encoding"):  # open in text mode
        file.writelines(parts)  # type: ignore[union-attr]
        return
    with ExitStack() as stack:
        binary: Any = file
        if isinstance(file, (str, os.PathLike)):
            binary = stack.enter_context(atomic_write(file))
            if is_gzip(file):
                binary = stack.enter_context(gzip.GzipFile("", "wb", 6, binary, mtime=0))
        elif not hasattr(file, "write"):
            raise TypeError(f"path must be a path or an open file, not {describe(file)}.")
        try:
            binary.writelines(codecs.iterencode(parts, encoding))
        except UnicodeEncodeError as error:
            near = error.object[max(error.start - 12, 0) : error.end + 12]
            raise InputError(
                f"Cannot write the output in the encoding {encoding!r}: it has no "
                f"{error.object[error.start]!r}, which is in {near!r}."
            ) from None
