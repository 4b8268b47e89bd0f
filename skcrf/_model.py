"""A fitted chain: labels, features and the weights that join them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._chains import Scorer
from ._labels import Labels
from ._rows import Rows
from ._space import FeatureSpace

Floats = NDArray[np.float64]


class Weights(NamedTuple):
    """Sparse rows hold no zeros, have explicit values, and list their columns once each, in order."""

    state: Rows  # per sparse feature: (label, weight)
    dense: Floats  # (n_dense, n_labels)
    edge: Rows  # per edge feature: (from * n_labels + to, weight)
    transitions: Floats  # (from, to)
    start: Floats
    end: Floats


class Relabelling(NamedTuple):
    """Where a model's features and labels lie among those of a larger one. A feature at -1 is dropped."""

    sparse: NDArray[np.int32]
    dense: NDArray[np.int32]
    edge: NDArray[np.int32]
    labels: NDArray[np.int32]
    space: FeatureSpace
    n_labels: int

    def apply(self, weights: Weights) -> Weights:
        n_old, n_new = len(self.labels), self.n_labels
        cells = (self.labels[:, None].astype(np.int64) * n_new + self.labels).reshape(n_old * n_old)
        dense, kept = np.zeros((self.space.dense.width, n_new)), self.dense >= 0
        np.add.at(dense, np.ix_(self.dense[kept], self.labels), weights.dense[kept])
        transitions, start, end = np.zeros((n_new, n_new)), np.zeros(n_new), np.zeros(n_new)
        transitions.flat[cells], start[self.labels], end[self.labels] = (
            weights.transitions,
            weights.start,
            weights.end,
        )
        state = _moved(weights.state, self.sparse, self.labels, self.space.sparse.width, n_new)
        edge = _moved(weights.edge, self.edge, cells, self.space.edge.width, n_new * n_new)
        return Weights(state, dense, edge, transitions, start, end)


def _moved(rows: Rows, new_rows: NDArray[Any], new_columns: NDArray[Any], n_rows: int, width: int) -> Rows:
    row = new_rows[rows.row_of_each_entry()].astype(np.int64)
    keys, target = np.unique((row * width + new_columns[rows.indices])[row >= 0], return_inverse=True)
    values = np.bincount(target, rows.all_values()[row >= 0], len(keys)).astype(np.float64)
    return Rows.from_keys(keys, n_rows, width)._replace(values=values)


@dataclass(frozen=True, eq=False)
class ChainModel:
    """All that prediction needs. It never changes, so an estimator swaps in a new one at a stroke."""

    labels: Labels
    space: FeatureSpace
    weights: Weights
    barriers: Floats  # see _constraints.py
    # Once features without weights have been pruned: which sparse and edge columns of the fit are left.
    kept: tuple[NDArray[np.bool_], NDArray[np.bool_]] | None = None

    @cached_property
    def scorer(self) -> Scorer:
        state, dense, edge, transitions, start, end = self.weights
        barriers = self.barriers
        return Scorer(
            transitions + barriers[:-2], start + barriers[-2], end + barriers[-1], state, dense, edge
        )

    def __getstate__(self) -> dict[str, Any]:
        # What is cached can be derived again, and the scorer suits only this processor.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def relabelling(self, space: FeatureSpace, labels: Labels) -> Relabelling:
        """Match features by name. `labels` must include all of this model's."""
        sparse, dense, edge = (old.positions_in(new) for old, new in zip(self.space, space, strict=True))
        return Relabelling(sparse, dense, edge, self.labels.positions_in(labels), space, len(labels))

    @cached_property
    def coef(self) -> Floats:
        """State weights of shape (n_labels, n_features); the columns of edge features are zero."""
        coef = np.zeros((self.space.width, len(self.labels)))
        state, first_dense = self.weights.state, self.space.sparse.width
        coef[state.row_of_each_entry(), state.indices] = state.all_values()
        coef[first_dense : first_dense + self.space.dense.width] = self.weights.dense
        return read_only(coef.T)

    @cached_property
    def state_features(self) -> dict[tuple[Any, ...], float]:
        columns = [(label,) for label in self.labels.values]
        dense = Rows.from_keys(np.flatnonzero(self.weights.dense), *self.weights.dense.shape)
        dense = dense._replace(values=self.weights.dense[self.weights.dense != 0])
        return self._named(columns, (0, self.weights.state), (self.space.sparse.width, dense))

    @cached_property
    def edge_features(self) -> dict[tuple[Any, ...], float]:
        columns = [(before, label) for before in self.labels.values for label in self.labels.values]
        return self._named(columns, (self.space.width - self.space.edge.width, self.weights.edge))

    @cached_property
    def transition_features(self) -> dict[tuple[Any, Any], float]:
        labels, transitions = self.labels.values, self.weights.transitions
        return {
            (labels[i], labels[j]): float(transitions[i, j]) for i, j in np.argwhere(transitions).tolist()
        }

    def _named(self, columns: list[Any], *blocks: tuple[int, Rows]) -> dict[tuple[Any, ...], float]:
        """Features that share a name, as after a FeatureUnion, add up."""
        named: dict[tuple[Any, ...], float] = {}
        for first, rows in blocks:
            bounds, indices, values = rows.indptr.tolist(), rows.indices.tolist(), rows.all_values().tolist()
            for row in np.flatnonzero(np.diff(rows.indptr)).tolist():
                name = self.space.name(first + row)
                for entry in range(bounds[row], bounds[row + 1]):
                    key = (name, *columns[indices[entry]])
                    named[key] = named.get(key, 0.0) + values[entry]
        return named


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that refuses writes, which the model would never see."""
    view = array.view()
    view.flags.writeable = False
    return view
