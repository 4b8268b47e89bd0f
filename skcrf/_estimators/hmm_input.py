"""From users' symbols, and whatever labels they have, to a checked Corpus."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._labels import Labels, RawLabels
from .._markov.corpus import Corpus
from .._markov.symbols import Symbol, Text, as_symbol
from .._rows import place_of
from .._space import Columns, FeatureSpace
from .._validation import ParameterError, check_same_lengths, check_sample_weight, describe, iter_sequences
from .preparation import read_labelled


def fill_unlabelled(y: Any, lengths: NDArray[np.int64], partial_labels: bool) -> tuple[list[Any], bool]:
    """`y` with None for each token of a sequence that is None, and whether it names any label."""
    if y is None:
        y = [None] * len(lengths)
    elif (
        isinstance(y, Iterable)
        and not isinstance(y, (str, bytes, Mapping, Set))
        and not hasattr(y, "columns")
    ):
        y = list(y)
    sequences = list(
        iter_sequences([() if item is None else item for item in y] if type(y) is list else y, "y")
    )
    raw = RawLabels(sequences)
    if len(y) != len(lengths):
        check_same_lengths(lengths, np.diff(raw.offsets))
    if not partial_labels:
        raw.refuse_open(" To learn from incomplete labels, use HMM(partial_labels=True).")
    filled = [
        [None] * n if item is None else read for item, read, n in zip(y, sequences, lengths, strict=True)
    ]
    return filled, bool(raw.mentioned())


def read_corpus(
    text: Text, y: list[Any], sample_weight: Any, constraints: Any, known_labels: Iterable[Any]
) -> tuple[Corpus, NDArray[np.float64]]:
    """The sequences that have tokens and weight, and the barriers of the constraints."""
    matrix = text.matrix(
        np.arange(len(text.symbols), dtype=np.int32), FeatureSpace(Columns(len(text.symbols)))
    )
    weights = check_sample_weight(sample_weight, len(matrix))
    data, barriers = read_labelled(
        matrix, y, weights, constraints=constraints, partial_labels=True, known_labels=known_labels
    )
    numbers = np.flatnonzero((matrix.lengths > 0) & (weights > 0))
    return Corpus(
        text.symbols, data.matrix._sparse.indices, data.targets, data.sample_weight, numbers
    ), barriers


def read_symbols(symbols: Any) -> list[Symbol]:
    """The `symbols` parameter."""
    if not isinstance(symbols, Iterable) or isinstance(symbols, (str, bytes, Set)):
        raise ParameterError(f"symbols must be None or a list of symbols, not {describe(symbols)}.")
    seen: dict[Symbol, None] = {}
    for value in symbols:
        symbol = as_symbol(value)
        if symbol is None or symbol in seen:
            raise ParameterError(
                f"symbols must hold distinct strings, integers or tuples of these, but has {describe(value)}."
            )
        seen[symbol] = None
    return list(seen)


def occurring_symbols(corpus: Corpus, also: Iterable[Symbol], n_columns: int) -> list[Symbol]:
    """The vocabulary in sorted order. Integers that all name one of `n_columns` stand for those columns."""
    symbols = [*(corpus.symbols[index] for index in np.unique(corpus.ids).tolist()), *also]
    if all(isinstance(symbol, int) and 0 <= symbol < n_columns for symbol in symbols):
        return list(range(n_columns))
    return Labels.in_order(symbols).values


def with_vocabulary(corpus: Corpus, symbols: list[Symbol]) -> Corpus:
    ids = Labels(corpus.symbols).positions_in(Labels(symbols))[corpus.ids]
    for token in np.flatnonzero(ids < 0)[:1]:
        lengths = np.zeros(corpus.numbers[-1] + 2, dtype=np.int64)
        lengths[corpus.numbers + 1] = np.diff(corpus.targets.offsets)
        raise ValueError(
            f"X has {corpus.symbols[corpus.ids[token]]!r} at {place_of(token, lengths.cumsum())}, which is not "
            "in symbols."
        )
    return corpus._replace(symbols=symbols, ids=ids)
