"""Weights and features arranged for the training kernels.

A packed vector holds, in this order: a padded row for each frequent sparse feature, for each dense
feature, for the transitions from each label, for starts and for ends; then the single weights of the rare
sparse features; then the edge weights. `slots` gives the packed position of each weight of the support.
Cells of a row that are no weight stay zero in packed weights, and are never read from a packed gradient.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import aligned_zeros, padded
from .._matrix import Rows, offsets_of
from .._model import padded_cells
from .._utils.types import Floats, Int32s, Int64s, Reals
from .problem import Problem
from .scan import split_entries

if TYPE_CHECKING:
    from .._kernels.interface import Kernels


class PackedSequences(NamedTuple):
    """A run of training sequences, as the kernels read it. Examples in _kernels/training.pxi has the shapes."""

    offsets: Int64s
    sample_weight: Floats
    labels: Int32s
    masks: Floats | None
    costs: Floats | None
    rows: Rows
    singles: Rows
    cells: NDArray[np.uint32]
    edges: Rows | None
    dense: Reals | None
    by_length: Int64s  # the sequences, longest first
    homes: Int32s | None = None


class VaryingPairs(NamedTuple):
    """The pairs of labels that have an edge weight, whose scores therefore vary from token to token."""

    cells: Int32s  # of each, in the padded table of transitions
    slot_of_cell: Int32s  # each cell's place among them, or -1
    edge_slots: Int32s  # that of each edge weight's cell


class WeightLayout:
    """The packed form of one problem's weights."""

    def __init__(self, problem: Problem, kernels: "Kernels") -> None:
        support = problem.support
        self.problem, self.barriers, self.n_labels = problem, problem.barriers.table, support.n_labels
        self.width = width = padded(self.n_labels, kernels.lanes)
        n_weights, occurrences = np.diff(support.state.indptr), problem.moments[0][0]
        # A row costs a few vector additions wherever its feature occurs; single weights cost an addition each.
        # So a feature gets a row if it has several weights, and occurs often enough to pay for the row's memory.
        in_row = (n_weights > min(width // kernels.lanes // 2, 4)) & (n_weights * occurrences >= 2 * width)
        row_of, first_single = np.cumsum(in_row) - 1, offsets_of(np.where(in_row, 0, n_weights))

        self.dense_at = int(in_row.sum()) * width
        self.transitions_at = self.dense_at + support.n_dense * width
        self.start_at = self.transitions_at + self.n_labels * width
        self.end_at = self.start_at + width
        singles_at = self.end_at + width
        self.edge_at = singles_at + int(first_single[-1])
        self.size = self.edge_at + len(support.edge.indices)
        if max(self.size, np.diff(problem.matrix._offsets).max() * width) >= 2**31:
            raise ValueError(
                "The weights, and the tokens of one sequence times the labels, must each be under 2**31."
            )

        row_weights = np.repeat(in_row, n_weights)
        state_slots = np.repeat((row_of * width).astype(np.int32), n_weights) + support.state.indices
        state_slots[~row_weights] = np.arange(singles_at, self.edge_at)
        cells = np.arange(support.n_dense + self.n_labels + 2)[:, None] * width + np.arange(self.n_labels)
        dense_slots, move_slots = np.split(self.dense_at + cells, [support.n_dense])
        parts = (
            state_slots,
            dense_slots.ravel(),
            np.arange(self.edge_at, self.size),
            move_slots[support.transitions.table],
        )
        self.slots = np.concatenate(parts, dtype=np.int32)
        self.edge_cells = padded_cells(support.edge, self.n_labels, width)

        self.weighted_pairs = _along_diagonals(np.argwhere(support.transitions.between), self.n_labels)
        self.varying = _varying_pairs(self.edge_cells, self.n_labels, width)
        self._homes = np.empty((len(in_row), 2), dtype=np.int32)
        self._homes[:, 0] = np.where(in_row, row_of, singles_at + first_single[:-1])
        self._homes[:, 1] = np.where(in_row, -1, n_weights)
        self._single_labels = np.zeros(self.edge_at, dtype=np.int32)
        self._single_labels[singles_at:] = support.state.indices[~row_weights]
        self._masks = problem.targets.masks() if len(problem.targets.sets) else None

    def packed_sequences(self, first: int, last: int, costs: Floats | None = None) -> PackedSequences:
        """Sequences `first` up to `last`. `costs` is added to each token's scores, by its label's id."""
        problem = self.problem
        part = problem.matrix._between(first, last)
        labels = problem.targets.ids[problem.matrix._offsets[first] : problem.matrix._offsets[last]]
        entries = split_entries(part._sparse, part._offsets, self._homes, self._single_labels, self.width)
        weights = problem.sample_weight[first:last]
        return PackedSequences(
            part._offsets,
            weights,
            labels,
            self._masks,
            costs,
            *entries,
            part._edge,
            part._dense,
            np.argsort(-part.lengths, kind="stable").astype(np.int64),
        )

    def shared_sequences(self, first: int, last: int, costs: Floats | None = None) -> PackedSequences:
        """The same without a copy of the entries, which must all be 1. It is slower, and only for Likelihood."""
        features = self.problem.matrix._between(first, last)._sparse
        return self.packed_sequences(first, last, costs)._replace(rows=features, homes=self._homes)

    def pack(self, flat: Floats, kernels: "Kernels") -> NDArray[Any]:
        packed = aligned_zeros(self.size, kernels.dtype)
        packed[self.slots] = flat
        return packed

    def dense_rows(self, packed: NDArray[Any]) -> NDArray[Any]:
        """A view of the dense features' part of a packed vector."""
        return packed[self.dense_at : self.transitions_at].reshape(-1, self.width)


def _along_diagonals(pairs: Int64s, n_labels: int) -> Int32s:
    """In an order in which neighbours share no label, so that adding one need not wait for the other."""
    return pairs[np.argsort((pairs[:, 1] - pairs[:, 0]) % n_labels, kind="stable")].astype(
        np.int32, order="C"
    )


def _varying_pairs(edge_cells: Rows, n_labels: int, width: int) -> VaryingPairs:
    pairs = _along_diagonals(np.column_stack(np.divmod(np.unique(edge_cells.indices), width)), n_labels)
    cells = pairs[:, 0] * np.int32(width) + pairs[:, 1]
    slot_of_cell = np.full(n_labels * width if len(cells) else 0, -1, dtype=np.int32)
    slot_of_cell[cells] = np.arange(len(cells))
    return VaryingPairs(cells, slot_of_cell, slot_of_cell[edge_cells.indices])
