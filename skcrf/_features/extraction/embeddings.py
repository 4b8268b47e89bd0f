"""Word vectors and per-token arrays, gathered into the dense block."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import Columns, Vocabulary, locate
from ..._utils import PLACE, InputError, ParameterError, as_native, describe
from ..._utils.types import Int64s, Reals
from ..vectors import WordVectors
from .extractor import CellError, Source


class Embedding:
    """A table of word vectors, read in place. A word that it lacks gets zeros."""

    def __init__(self, name: str, table: Any) -> None:
        self.where, self.table = f"embeddings[{name!r}]", table
        self.entries: Mapping[Any, Any]  # word: its vector, or its row of the matrix
        self.matrix: NDArray[Any] | None = None
        if isinstance(table, WordVectors):
            self.zeros: Reals = np.zeros(table.n_features, dtype=np.float32)
            return
        if isinstance(table, Mapping):
            self.entries = table
        elif hasattr(table, "key_to_index") and hasattr(table, "vectors"):
            self.entries, self.matrix = table.key_to_index, table.vectors
        elif isinstance(table, (tuple, list)) and len(table) == 2 and np.ndim(as_native(table[1])) == 2:
            words, self.matrix = list(as_native(table[0])), np.asarray(as_native(table[1]))
            if len(words) != len(self.matrix):
                raise ParameterError(f"{self.where} has {len(words)} words for {len(self.matrix)} vectors.")
            self.entries = {word: row for row, word in enumerate(words)}
        else:
            raise ParameterError(
                f"{self.where} must be a dict of vectors or a (words, matrix) pair, not {describe(table)}."
            )
        first = next(iter(self.entries), None)
        if not isinstance(first, str):
            raise ParameterError(f"{self.where} must have strings as its words, and at least one.")
        self.zeros = np.zeros_like(self._vector(first))

    def look_up(self, word: str) -> Reals:
        if isinstance(self.table, WordVectors):
            return self.table.transform([word])[0]
        if word not in self.entries:
            return self.zeros
        vector = self._vector(word)
        if vector.shape != self.zeros.shape:
            raise CellError(f"{self.where}[{word!r}] has {len(vector)} values, not {len(self.zeros)}")
        return vector

    def _vector(self, word: str) -> Reals:
        entry = self.entries[word]
        vector = _as_floats(entry if self.matrix is None else self.matrix[entry], 1)
        if vector is None:
            raise CellError(f"{self.where}[{word!r}] is not a flat array of numbers")
        return vector


def copy_table(table: Any) -> Any:
    """A copy that shares nothing that can change. A bad table is left for `Embedding`."""
    if isinstance(table, Mapping):
        return {word: copy.copy(as_native(vector)) for word, vector in table.items()}
    if hasattr(table, "key_to_index") and hasattr(table, "vectors"):
        return list(table.key_to_index), np.asarray(table.vectors)[list(table.key_to_index.values())]
    if isinstance(table, (tuple, list)) and len(table) == 2 and np.ndim(as_native(table[1])) == 2:
        return list(as_native(table[0])), np.array(as_native(table[1]))
    return table


def _as_floats(values: ArrayLike, ndim: int) -> Reals | None:
    try:
        array = np.asarray(as_native(values))
    except ValueError:
        return None
    if array.ndim != ndim or array.dtype.kind not in "biuf" or not array.size:
        return None
    return array.astype(np.float32 if array.dtype in (np.float32, np.float16) else np.float64, copy=False)


class VectorReader:
    """The vectors that one node of a source gives, as an array for each sequence read so far."""

    def __init__(self, source: Source, node: int, embedding: Embedding | None) -> None:
        self.source, self.node = source, node
        self.is_embedding = embedding is not None
        self.zeros = None if embedding is None else embedding.zeros
        self.arrays: list[Reals | None] = []
        source.keep(node)

    def read(self, text: str) -> None:
        vectors = self.source.results_of(self.node)
        array = _as_floats(vectors, 2)
        if array is None or self.zeros is None or array.shape[1:] != self.zeros.shape:
            array = self._stack_one_by_one(vectors, text)
        self.arrays.append(array)

    def restart(self) -> None:
        self.arrays = []
        if not self.is_embedding:
            self.zeros = None

    def _stack_one_by_one(self, vectors: list[Any], text: str) -> Reals | None:
        rows = {}
        for token, value in enumerate(vectors):
            if value is None or value is False:
                continue
            vector = _as_floats(value, 1)
            place = len(self.arrays), token
            if vector is None:
                raise CellError(
                    f"{text} needs a flat array of numbers, but gets {describe(value)} at {PLACE}.", *place
                )
            if self.zeros is None:
                self.zeros = np.zeros_like(vector)
            if vector.shape != self.zeros.shape:
                raise CellError(
                    f"{text} has {len(vector)} values at {PLACE}, but {len(self.zeros)} before.", *place
                )
            rows[token] = vector
        return np.array([rows.get(token, self.zeros) for token in range(len(vectors))]) if rows else None


class VectorTemplate(NamedTuple):
    text: str
    reader: VectorReader
    row: int


class DenseBlock:
    """The dense templates. Their columns are named ``template:0``, ``template:1`` and so on."""

    def __init__(self, templates: list[VectorTemplate], known: Columns, growing: bool) -> None:
        self.templates, self.columns, self.growing = templates, known, growing
        self.readers = {template.reader: template.text for template in reversed(templates)}
        self.places: dict[tuple[str, int], tuple[Any, Any]] = {}

    def read(self) -> None:
        for reader, text in self.readers.items():
            reader.read(text)

    def finish(self, offsets: Int64s) -> NDArray[Any]:
        """Hand over the block, and start again empty."""
        found = [
            (template, *self._place(template, len(template.reader.zeros), offsets))
            for template in self.templates
            if template.reader.zeros is not None
        ]
        arrays = (
            array for reader in self.readers for array in (reader.zeros, *reader.arrays) if array is not None
        )
        dtype = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64
        block = np.zeros((offsets[-1], self.columns.width), dtype=dtype)
        for (_, reader, row), columns, values in found:
            for start, array in zip(offsets.tolist(), reader.arrays, strict=False):
                if array is not None and abs(row) < len(array):
                    first, count = start + max(-row, 0), len(array) - abs(row)
                    block[first : first + count, columns] = array[max(row, 0) :][:count, values]
        for reader in self.readers:
            reader.restart()
        return block

    def _place(self, template: VectorTemplate, width: int, offsets: Int64s) -> tuple[Any, Any]:
        """The columns that a template fills, and which of its values go there."""
        text, reader, _ = template
        if (text, width) not in self.places:
            names, known = Vocabulary(f"{text}:{i}" for i in range(width)), self.columns.names or Vocabulary()
            columns = known.find_all(names)
            if self.growing and columns.max() < 0:
                columns = np.arange(len(known), len(known) + width, dtype=np.int32)
                self.columns = Columns.named(known + names)
            # Only the last column records the arrays' length in fit, so pruning must keep it.
            if not reader.is_embedding and (
                columns[-1] < 0 <= columns.max() or known.find(f"{text}:{width}") >= 0
            ):
                token = offsets[next(i for i, array in enumerate(reader.arrays) if array is not None)]
                cause = f"{text} has {width} values at {PLACE}, but had another length in fit."
                raise InputError(cause, *locate(token, offsets))
            kept = np.flatnonzero(columns >= 0)
            is_run = len(kept) == width and (np.diff(columns) == 1).all()
            whole = slice(columns[0], columns[0] + width), slice(None)
            self.places[text, width] = whole if is_run else (columns[kept], kept)
        return self.places[text, width]
