"""From users' symbols, and whatever labels they have, to a checked SymbolCorpus."""

import numbers
from collections.abc import Iterable, Set, Sized
from typing import Any

import numpy as np

from .._labels import Labels, RawLabels
from .._markov.corpus import SymbolCorpus
from .._markov.symbols import Symbol, SymbolSequences, as_symbol
from .._matrix import Columns, FeatureSpace, locate, split
from .._model import Transitions
from .._utils import (
    PLACE,
    InputError,
    InputTypeError,
    ParameterError,
    as_native,
    check_same_lengths,
    check_sample_weight,
    describe,
    is_ordered_collection,
)
from .._utils.types import Constraints, Int64s, OptionalLabels, SampleWeight, Sequences
from .preparation import read_labelled


def refuse_lengths(X: Sequences, y: OptionalLabels) -> None:
    """hmmlearn takes sequences end to end, and their lengths where `y` belongs."""
    given = as_native(y)
    if not (
        isinstance(X, Sized) and isinstance(given, Sized) and is_ordered_collection(given) and len(given)
    ):
        return
    lengths: Any = given
    if all(isinstance(length, numbers.Integral) for length in lengths) and sum(lengths) == len(X):
        raise InputTypeError(
            "y seems to hold the lengths of sequences, as in hmmlearn, but it is for their labels.",
            hint="Pass a list of sequences as X: np.split(np.ravel(X), np.cumsum(lengths)[:-1]).",
        )


def fill_unlabelled(y: OptionalLabels, lengths: Int64s, partial_labels: bool) -> tuple[list[Any], bool]:
    """`y` with None for each token of a sequence that is None, and whether it names any label."""
    given: Any = [None] * len(lengths) if y is None else as_native(y)
    if is_ordered_collection(given) and not hasattr(given, "columns"):
        given = list(given)
    # Anything but a list is left as it is, for RawLabels to refuse.
    raw = RawLabels([() if item is None else item for item in given] if isinstance(given, list) else given)
    if len(given) != len(lengths):
        check_same_lengths(lengths, raw.lengths)
    if not partial_labels:
        raw.refuse_open("To learn from incomplete labels, use HMM(partial_labels=True).")
    sequences = zip(given, split(raw.flat, raw.offsets), lengths, strict=True)
    return [[None] * n if item is None else labels for item, labels, n in sequences], bool(raw.mentioned())


def read_corpus(
    text: SymbolSequences,
    y: list[Any],
    sample_weight: SampleWeight,
    constraints: Constraints,
    known_labels: Iterable[Any],
) -> tuple[SymbolCorpus, Transitions]:
    """The sequences that have tokens and weight, and the barriers of the constraints."""
    matrix = text.matrix(
        np.arange(len(text.symbols), dtype=np.int32), FeatureSpace(Columns(len(text.symbols)))
    )
    weights = check_sample_weight(sample_weight, len(matrix))
    data, barriers = read_labelled(
        matrix, y, weights, constraints=constraints, partial_labels=True, known_labels=known_labels
    )
    kept = np.flatnonzero((matrix.lengths > 0) & (weights > 0))
    return SymbolCorpus(
        text.symbols, data.matrix._sparse.indices, data.targets, data.sample_weight, kept
    ), barriers


def read_symbols(symbols: Iterable[Symbol]) -> list[Symbol]:
    """The `symbols` parameter."""
    if not isinstance(symbols, Iterable) or isinstance(symbols, (str, bytes, Set)):
        raise ParameterError(f"symbols must be None or a list of symbols, not {describe(symbols)}.")
    seen: dict[Symbol, None] = {}
    for value in as_native(symbols):
        symbol = as_symbol(value)
        if symbol is None or symbol in seen:
            raise ParameterError(
                f"symbols must hold distinct strings, integers or tuples of these, but has {describe(value)}."
            )
        seen[symbol] = None
    return list(seen)


def occurring_symbols(corpus: SymbolCorpus, also: Iterable[Symbol], n_columns: int) -> list[Symbol]:
    """The vocabulary in sorted order. Integers that all name one of `n_columns` stand for those columns."""
    symbols = [*(corpus.symbols[index] for index in np.unique(corpus.ids).tolist()), *also]
    if all(isinstance(symbol, int) and 0 <= symbol < n_columns for symbol in symbols):
        return list(range(n_columns))
    return Labels.in_order(symbols).values


def with_vocabulary(corpus: SymbolCorpus, symbols: list[Symbol]) -> SymbolCorpus:
    ids = Labels(corpus.symbols).positions_in(Labels(symbols))[corpus.ids]
    if (ids < 0).any():
        token = int(np.argmax(ids < 0))
        sequence, position = locate(token, corpus.targets.offsets)
        cause = f"X has {corpus.symbols[corpus.ids[token]]!r} at {PLACE}, which is not in symbols."
        raise InputError(cause, int(corpus.numbers[sequence]), position)
    return corpus._replace(symbols=symbols, ids=ids)
