"""What workers do to a partition: encode it alone, renumber it for the whole corpus, join it to others."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._estimators.crf import CRF
from .._estimators.preparation import Labelled, read_labelled
from .._features.encoding import matrix_for_fit
from .._labels import Labels, RawLabels, Targets, read_aligned
from .._matrix import FeatureSpace, Rows, SequenceMatrix, offsets_of
from .._utils import check_sample_weight, iter_sequences
from .._utils.types import Floats, Int64s
from .bags import BagItems, naming_partition
from .inventory import Inventory


class Summary(NamedTuple):
    """All that the client learns of one partition."""

    has_features: bool
    n_tokens: int  # in sequences with a positive weight
    labels: frozenset[Any]
    columns: list[str] | None  # those that a TemplateVectorizer found
    checksum: int


@dataclass(eq=False)
class Partition:
    """A partition, encoded with a vocabulary of its own."""

    index: int
    matrix: SequenceMatrix
    y: RawLabels
    weights: Floats
    summary: Summary

    def inventory(self) -> Inventory:
        return Inventory.of(self.matrix, f"partition {self.index}")

    def __sizeof__(self) -> int:
        return size_of(self.matrix)


def read_partition(vectorizer: BaseEstimator | None, index: int, items: Iterable[Any]) -> Partition:
    with naming_partition(index):
        bag_items = BagItems(items)
        matrix, columns = _encode(vectorizer, iter(bag_items))
        y = read_aligned(bag_items.y, matrix.lengths)
        weights = check_sample_weight(bag_items.weights, len(matrix))
        raw = y.emptied(weights == 0)
        labels = Labels.in_order(raw.mentioned())
        checksum = _checksum(matrix, raw.encode(labels).ids, weights)
    summary = Summary(matrix.n_tokens > 0, len(raw.flat), frozenset(labels.values), columns, checksum)
    return Partition(index, matrix, y, weights, summary)


def _encode(
    vectorizer: BaseEstimator | None, sequences: Iterable[Any]
) -> tuple[SequenceMatrix, list[str] | None]:
    if vectorizer is None:
        return matrix_for_fit(sequences), None
    sequences, seen = iter_sequences(sequences), []
    for sequence in sequences:
        seen.append(sequence)
        if getattr(sequence, "ndim", 1) > 1 or len(sequence):
            # Rare features are dropped once their counts in all partitions are known.
            own = type(vectorizer)(**vectorizer.get_params(deep=False) | {"min_count": 1})
            return own.fit_transform(chain(seen, sequences)), getattr(own, "columns_", None)
    return matrix_for_fit(seen), None


def _checksum(matrix: SequenceMatrix, *arrays: NDArray[Any]) -> int:
    """Blind to the order of a token's features, which a set of strings leaves to each process."""
    names = matrix._space.sparse.names
    checksum = int(names.to_arrays()[0].sum(dtype=np.uint32)) if names else 0
    for array in matrix._offsets, matrix._sparse.indptr, *arrays:
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def renumber(partition: Partition, expected: Summary, shared: tuple[CRF, FeatureSpace, Labels]) -> Labelled:
    """The partition's sequences that count, with the features and labels of the whole corpus."""
    crf, space, labels = shared
    if partition.summary != expected:
        raise RuntimeError(
            f"Partition {partition.index} was lost with its worker, and the bag then gave other data for it. "
            "A bag must give the same items each time: seed whatever is random, and do not change its files."
        )
    with naming_partition(partition.index):
        return read_labelled(
            _in_space(partition.matrix, space),
            partition.y,
            partition.weights,
            constraints=crf.constraints,
            partial_labels=crf.partial_labels,
            known_labels=labels.values,
        )[0]


def _in_space(matrix: SequenceMatrix, space: FeatureSpace) -> SequenceMatrix:
    own = matrix._space
    sparse = matrix._sparse.renumber(own.sparse.positions_in(space.sparse))
    edge = Rows.empty(matrix.n_tokens)
    if matrix._edge is not None:
        edge = matrix._edge.renumber(own.edge.positions_in(space.edge))
    dense = np.zeros(
        (matrix.n_tokens, space.dense.width), np.float32 if matrix._dense is None else matrix._dense.dtype
    )
    if matrix._dense is not None:
        dense[:, own.dense.positions_in(space.dense)] = matrix._dense
    return SequenceMatrix._of(matrix._offsets, space, sparse, dense, edge)


def join(parts: list[Labelled]) -> Labelled:
    """The sequences of all parts, which share their features and labels."""
    if len(parts) == 1:
        return parts[0]
    matrices = [part.matrix for part in parts]
    offsets = offsets_of(np.concatenate([matrix.lengths for matrix in matrices]))
    dense = [matrix._dense for matrix in matrices if matrix._dense is not None]
    edge = [matrix._edge for matrix in matrices if matrix._edge is not None]
    matrix = SequenceMatrix._of(
        offsets,
        matrices[0]._space,
        Rows.end_to_end([matrix._sparse for matrix in matrices]),
        np.concatenate(dense) if dense else None,
        Rows.end_to_end(edge) if edge else None,
    )
    targets = _join_targets([part.targets for part in parts], offsets)
    return Labelled(matrix, targets, np.concatenate([part.sample_weight for part in parts]))


def _join_targets(parts: list[Targets], offsets: Int64s) -> Targets:
    labels = parts[0].labels
    sets, places = np.unique(np.vstack([part.sets for part in parts]), axis=0, return_inverse=True)
    set_ids = np.split(len(labels) + places.ravel(), np.cumsum([len(part.sets) for part in parts]))
    ids = [
        np.append(np.arange(len(labels)), own).astype(np.int32)[part.ids]
        for part, own in zip(parts, set_ids, strict=False)
    ]
    return Targets(labels, offsets, np.concatenate(ids), sets)


def size_of(matrix: SequenceMatrix) -> int:
    """Dask places tasks, and spills to disk, by the sizes of objects."""
    arrays = [*matrix._sparse, matrix._dense, *(matrix._edge or ())]
    return sum(array.nbytes for array in arrays if array is not None)
