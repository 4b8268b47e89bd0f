"""Feature spaces and fitted lattices as entries of a file. Reading checks all that the kernels trust."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._labels import Labels
from .._matrix import (
    Columns,
    FeatureSpace,
    JoinedColumns,
    Rows,
    Vocabulary,
    offsets_of,
    vocabulary_from_arrays,
)
from .._model import ChainModel, ChainWeights, Transitions
from .._utils import is_missing
from .._utils.types import Floats, Mask
from .archive import ArchiveReader, ArchiveWriter, Entry, is_count
from .values import check_label, read_value, write_value

Functions = Mapping[str, Callable[[Any], Any]]

_BLOCKS = ("sparse", "dense", "edge")


class Writer(ArchiveWriter):
    """Also keeps each list of feature names once, and the template functions that it meets."""

    def __init__(self) -> None:
        super().__init__()
        self.vocabularies: list[Vocabulary] = []
        self.functions: dict[str, Callable[[Any], Any]] = {}

    def space(self, space: FeatureSpace) -> Entry:
        return {kind: self._columns(block) for kind, block in zip(_BLOCKS, space, strict=True)}

    def _columns(self, columns: Columns) -> Entry:
        if len(columns.parts) > 1:
            return {
                "width": int(columns.width),
                "names": None,
                "parts": list(map(self._columns, columns.parts)),
            }
        if columns.names is None:
            hashed = {} if columns.hashed_from is None else {"hashed_from": columns.hashed_from}
            return {"width": int(columns.width), "names": None, **hashed}
        if columns.names not in self.vocabularies:
            self.vocabularies.append(columns.names)
        return {"width": int(columns.width), "names": self.vocabularies.index(columns.names)}

    def name_lists(self) -> list[dict[str, Any]]:
        return [
            {"text": self.add(text), "lengths": self.add_counts(np.diff(bounds))}
            for text, bounds in (vocabulary.to_arrays() for vocabulary in self.vocabularies)
        ]

    def chain(self, model: ChainModel) -> Entry:
        for label in model.labels.values:
            check_label(label)
        weights = model.weights
        return {
            "labels": write_value(model.labels.values, self),
            "features": self.space(model.space),
            "kept": None if model.kept is None else [self.add(mask) for mask in model.kept],
            "state": self.rows(weights.state),
            "dense": self.add(weights.dense),
            "edge": self.rows(weights.edge),
            "transitions": self.add(weights.transitions.between),
            "start": self.add(weights.transitions.start),
            "end": self.add(weights.transitions.end),
            "forbidden": self.add(model.barriers.table < 0),
        }

    def rows(self, rows: Rows) -> Entry:
        return {
            "lengths": self.add_counts(np.diff(rows.indptr)),
            "columns": self.add_counts(rows.indices),
            "weights": self.add(rows.all_values()),
        }


class Reader(ArchiveReader):
    def __init__(self, content: bytes, functions: Functions) -> None:
        super().__init__(content)
        self.vocabularies: dict[int, Vocabulary] = {}
        self.functions = functions

    def read_name_lists(self, entries: list[Entry]) -> None:
        for number, entry in enumerate(entries):
            text, lengths = self.array(entry["text"], np.uint8), self.counts(entry["lengths"])
            self.vocabularies[number] = vocabulary_from_arrays(text, offsets_of(lengths))

    def space(self, entry: Entry, *, may_be_joined: bool = False) -> FeatureSpace:
        read = self._joined_columns if may_be_joined else self._columns
        space = FeatureSpace(*(read(entry[kind]) for kind in _BLOCKS))
        if max(block.width for block in space) >= 2**31:
            raise ValueError("it has too many features")
        return space

    def _joined_columns(self, entry: Entry) -> Columns:
        if "parts" not in entry:
            return self._columns(entry)
        joined = JoinedColumns(list(map(self._columns, entry["parts"])))
        if len(joined.parts) < 2 or self._columns(entry) != Columns(joined.width):
            raise ValueError("the parts of its features are wrong")
        return joined

    def _columns(self, entry: Entry) -> Columns:
        width, names = entry["width"], None if entry["names"] is None else self.vocabularies[entry["names"]]
        if not is_count(width) or (names is not None and len(names) != width):
            raise ValueError("the number of features is wrong")
        hashed_from = entry.get("hashed_from")
        if not (hashed_from is None or (names is None and isinstance(hashed_from, str))):
            raise ValueError("the source of its hashed features is wrong")
        return Columns(width, names, hashed_from)

    def chain(self, entry: Entry) -> ChainModel:
        labels, space = self.labels(entry["labels"]), self.space(entry["features"], may_be_joined=True)
        n_labels = len(labels)
        transitions = Transitions.of(
            self.floats(entry["transitions"], n_labels, n_labels),
            self.floats(entry["start"], n_labels),
            self.floats(entry["end"], n_labels),
        )
        weights = ChainWeights(
            transitions=transitions,
            state=self.rows(entry["state"], space.sparse.width, n_labels),
            dense=self.floats(entry["dense"], space.dense.width, n_labels),
            edge=self.rows(entry["edge"], space.edge.width, n_labels**2),
        )
        barriers = Transitions.barring(self.array(entry["forbidden"], bool, (n_labels + 2, n_labels)))
        return ChainModel(labels, space, weights, barriers, self._kept(entry["kept"], space))

    def labels(self, entry: list[object]) -> Labels:
        labels = Labels(read_value(list(entry), self))
        if not len(labels) or len(labels.index) < len(labels) or any(map(is_missing, labels.values)):
            raise ValueError("its labels are missing, or one occurs twice")
        return labels

    def _kept(self, entry: list[Entry] | None, space: FeatureSpace) -> tuple[Mask, Mask] | None:
        if entry is None:
            return None
        sparse, edge = (self.array(mask, bool).ravel() for mask in entry)
        if (np.count_nonzero(sparse), np.count_nonzero(edge)) != (space.sparse.width, space.edge.width):
            raise ValueError("the number of kept features is wrong")
        return sparse, edge

    def floats(self, entry: Entry, *shape: int) -> Floats:
        values = self.array(entry, np.float64, shape)
        if not np.isfinite(values).all():
            raise ValueError(f"{entry['member']} holds a number that is not finite")
        return values

    def rows(self, entry: Entry, n_rows: int, width: int) -> Rows:
        indptr = offsets_of(self.counts(entry["lengths"], n_rows))
        n_entries = int(indptr[-1])
        columns = self.counts(entry["columns"], n_entries, min(width, 2**31)).astype(np.int32)
        in_order = np.ones(n_entries + 1, dtype=bool)
        in_order[1:-1] = columns[1:] > columns[:-1]
        in_order[indptr] = True
        if not in_order.all():
            raise ValueError(f"{entry['columns']['member']} is out of order")
        return Rows(indptr, columns, self.floats(entry["weights"], n_entries))
