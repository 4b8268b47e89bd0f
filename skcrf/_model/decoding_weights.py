"""A model's weights, laid out for the kernels that decode."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import choose_kernels, padded
from .._matrix import KeptTokens, Rows
from .._utils import Pool
from .._utils.types import Floats
from .transitions import Transitions

if TYPE_CHECKING:
    from .._kernels.interface import StateWeights


class DecodingWeights:
    """Threads may share these.

    `state` has a row of (label, weight) per sparse feature, and `edge` one of (from * n_labels + to,
    weight) per edge feature. `dense` is (n_dense, n_labels), or None if the dense block holds the scores.
    """

    def __init__(
        self,
        transitions: Transitions,
        state: Rows | None = None,
        dense: Floats | None = None,
        edge: Rows | None = None,
    ) -> None:
        self.n_labels, self.dense, self.transitions = len(transitions.start), dense, transitions
        n_sparse, n_edge = (0 if rows is None else len(rows.indptr) - 1 for rows in (state, edge))
        self.block_widths = n_sparse, self.n_labels if dense is None else len(dense), n_edge
        self.kernels = choose_kernels(self.n_labels)
        width = padded(self.n_labels, self.kernels.lanes)
        if edge is not None:
            edge = padded_cells(edge, self.n_labels, width)._replace(values=edge.all_values())
        self.compiled = self.kernels.DecodingWeights(width, *transitions.parts(), edge)
        self._state = Rows.empty(0) if state is None else state
        self._new_table = partial(self.kernels.StateWeights, width)
        self._by_feature: StateWeights | None = None
        self._by_parcel: tuple[object, Pool[ParcelWeights]] | None = None

    def by_feature(self) -> "StateWeights":
        """The state weights, for a matrix's rows. A model that only scores parcels never builds these."""
        if self._by_feature is None:
            table = self._new_table()
            table.append(self._state, None)
            self._by_feature = table
        return self._by_feature

    def by_parcel(self, tokens: KeptTokens) -> "Pool[ParcelWeights]":
        """The summed state weights for tokens like these. Only those for the last templates are kept."""
        last, new_extractor = self._by_parcel, tokens.new_extractor
        if last is None or last[0] is not new_extractor:
            pool = Pool(partial(ParcelWeights, self._state, new_extractor, self._new_table))
            last = self._by_parcel = new_extractor, pool
        return last[1]


class ParcelWeights:
    """For one thread, the parcels that it has met, and in `table` the summed weights of each."""

    def __init__(
        self, state: Rows, new_extractor: Callable[[], Any], new_table: Callable[[], "StateWeights"]
    ) -> None:
        self._state, self._new_extractor, self._new_table = state, new_extractor, new_table
        self._restart()

    def read(self, tokens: KeptTokens, first: int, last: int) -> Rows:
        """The parcels of each token of the sequences from `first` up to `last`."""
        if self._extractor.is_full(self.table.n_bytes):
            self._restart()
        parcels, features_of_new = tokens.parcels(self._extractor, first, last)
        self.table.append(self._state, features_of_new)
        return parcels

    def _restart(self) -> None:
        self._extractor, self.table = self._new_extractor(), self._new_table()


def padded_cells(edge: Rows, n_labels: int, width: int) -> Rows:
    """Edge weights indexed by their cell in a table of padded rows."""
    return edge._replace(indices=edge.indices // n_labels * np.int32(width) + edge.indices % n_labels)
