"""A hidden Markov model as an entry of a file. Its probabilities are stored, and its chain derived again."""

from typing import Any

import numpy as np

from .._markov.model import MarkovModel
from .._markov.symbols import ANY, as_symbol
from .._markov.tables import Tables
from .archive import Entry
from .chain import Reader, Writer
from .values import check_label, read_value, write_value


def write_markov(model: MarkovModel, writer: Writer) -> Entry:
    for label in model.labels.values:
        check_label(label)
    return {
        "labels": write_value(model.labels.values, writer),
        "symbols": write_value(model.symbols, writer),
        "classes": model.classes,
        "parents": writer.add_counts(model.parents),
        "start": writer.add(model.probabilities.start),
        "moves": writer.add(model.probabilities.moves),
        "emissions": writer.add(model.probabilities.emissions),
        "unknown": writer.add(model.unknown),
    }


def read_markov(entry: Entry, reader: Reader) -> MarkovModel:
    labels, classes = reader.labels(entry["labels"]), list(entry["classes"])
    symbols: list[Any] = list(map(as_symbol, read_value(list(entry["symbols"]), reader)))
    if None in symbols or len(set(symbols)) < len(symbols):
        raise ValueError("a symbol is of the wrong type, or occurs twice")
    if classes[:1] != [ANY] or set(map(type, classes)) != {str} or len(set(classes)) < len(classes):
        raise ValueError("its classes of unknown words are wrong")
    parents = reader.counts(entry["parents"], len(classes), len(classes)).astype(np.int64)
    n = len(labels)
    start, moves = reader.floats(entry["start"], n), reader.floats(entry["moves"], n, n + 1)
    emissions = reader.floats(entry["emissions"], len(symbols), n)
    unknown = reader.floats(entry["unknown"], len(classes), n)
    for table in start, moves, np.vstack([emissions, unknown]).T:
        if not (((table >= 0) & (table <= 1)).all() and np.allclose(table.sum(axis=-1), 1)):
            raise ValueError("its probabilities do not sum to 1")
    return MarkovModel(labels, symbols, classes, parents, Tables(start, moves, emissions), unknown)
