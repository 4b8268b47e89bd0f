"""Why each token has its label, and which features speak most for each label.

A token's label is set against the best whole labelling that has another label there. Changing the one
label alone would not do: under constraints that is often impossible, as for the B of a longer span.
"""

import heapq
from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._matrix import SequenceMatrix, split
from .._model import ChainModel, Lattices
from .._utils.types import Floats, Int32s, Positions
from .reports import Contribution, Explanation, Explanations, TokenExplanation, TopFeatures


def top_features(model: ChainModel, n: int, *, lowest: bool) -> TopFeatures:
    by_label: dict[Any, list[tuple[str, float]]] = {label: [] for label in model.labels.values}
    for (name, label), weight in model.state_features.items():
        if weight > -np.inf:
            by_label[label].append((name, weight))
    pick = heapq.nsmallest if lowest else heapq.nlargest
    return TopFeatures({label: pick(n, weights, key=itemgetter(1)) for label, weights in by_label.items()})


def explanations(model: ChainModel, lattices: Lattices, path: Int32s) -> Explanations:
    """Explain the flat labels `path`, which must be possible."""
    explainer, matrix, allowed = _Explainer(model, lattices), lattices.matrix, lattices.allowed
    masks = np.zeros((len(path), 1)) if allowed is None else allowed.masks()[allowed.ids]
    runs = zip(split(path, lattices.offsets), split(masks, lattices.offsets), strict=True)
    return Explanations(
        explainer.explain(matrix._between(index, index + 1), labels, mask) if len(labels) else Explanation()
        for index, (labels, mask) in enumerate(runs)
    )


class _Side(NamedTuple):
    """For each token and label, the best that the tokens on one side of it can add."""

    totals: Floats  # the move to or from that side included
    neighbours: Positions  # the label next door
    beyond: Floats  # the total, less that move


class _Explainer:
    def __init__(self, model: ChainModel, lattices: Lattices) -> None:
        self.labels, self.n_labels = model.labels.values, len(model.labels)
        self.transitions, self.start, self.end = lattices.decoding_weights.transitions.parts()
        self.state = model.weights.state_and_dense().to_scipy(self.n_labels)
        self.edge = model.weights.edge.to_scipy(self.n_labels**2)
        self.first_edge = self.state.shape[0]
        named = any(block.names for block in model.space)
        self.name_of = cache((model.space if named else lattices.matrix._space).name)

    def explain(self, sequence: SequenceMatrix, path: Int32s, mask: Floats) -> Explanation:
        values = sequence.tocsr()
        values.eliminate_zeros()  # 0 * -inf would be NaN
        features, edges = values[:, : self.first_edge], values[:, self.first_edge :]
        scores = (features @ self.state).toarray() + mask
        steps = np.broadcast_to(self.transitions, (len(path) - 1, self.n_labels, self.n_labels))
        if edges.nnz:
            steps = steps + (edges[1:] @ self.edge).toarray().reshape(steps.shape)
        left = _sweep(scores, steps, self.start, path)
        right = _sweep(scores[::-1], steps[::-1].transpose(0, 2, 1), self.end, path[::-1])
        right = _Side(right.totals[::-1], right.neighbours[::-1], right.beyond[::-1])

        tokens, best = np.arange(len(path)), left.totals + scores + right.totals
        own = best[tokens, path]
        best[tokens, path] = -np.inf
        margins = own - best.max(axis=1)
        rivals = np.where(margins < np.inf, best.argmax(axis=1), path)  # against itself, every part is 0
        pairs = np.stack([path, rivals], axis=1)
        parts = zip(
            self._weighed(features, self.state, pairs, 0),
            self._side(left, pairs, edges, is_left=True),
            self._side(right, pairs, edges, is_left=False),
            strict=True,
        )
        return Explanation(
            TokenExplanation(
                self.labels[label],
                None if rival == label else self.labels[rival],
                margin,
                _merged([*(("feature", name, value) for name, value in weighed), *before, *after]),
            )
            for (label, rival), margin, (weighed, before, after) in zip(
                pairs.tolist(), margins.tolist(), parts, strict=True
            )
        )

    def _weighed(
        self, values: sparse.csr_array, weights: sparse.csr_array, columns: NDArray[Any], first: int
    ) -> list[Any]:
        """For each row of `values`, its features' (name, value * (one weight - another))."""
        entries = []
        if values.nnz:
            own, rival = (
                np.ravel(weights[values.indices, np.repeat(column, np.diff(values.indptr))])
                for column in columns.T
            )
            names = map(self.name_of, (values.indices + first).tolist())
            entries = list(zip(names, (values.data * (own - rival)).tolist(), strict=True))
        return split(entries, values.indptr)

    def _side(
        self, side: _Side, pairs: NDArray[Any], edges: sparse.csr_array, *, is_left: bool
    ) -> Iterator[list[Any]]:
        """For each token, the parts that come from its moves and its context on one side."""
        inner = slice(1, None) if is_left else slice(None, -1)
        neighbours = np.take_along_axis(side.neighbours, pairs, axis=1)[inner]
        beyond = np.take_along_axis(side.beyond, pairs, axis=1)[inner]
        sources, targets = (neighbours, pairs[inner]) if is_left else (pairs[inner], neighbours)
        cells = sources * self.n_labels + targets
        edge_parts = self._weighed(edges[1:], self.edge, cells, self.first_edge)
        context, edge_suffix = ("(tokens before)", "") if is_left else ("(tokens after)", " (next token)")
        if is_left:
            yield [self._boundary("start with", self.start, *pairs[0])]
        for (own, rival), (own_rest, rival_rest), edge in zip(
            cells.tolist(), beyond, edge_parts, strict=True
        ):
            move = f"{self._move(own)}, not {self._move(rival)}"
            yield [
                ("transition", move, self.transitions.flat[own] - self.transitions.flat[rival]),
                ("context", context, own_rest - rival_rest),
                *(("edge", name + edge_suffix, value) for name, value in edge),
            ]
        if not is_left:
            yield [self._boundary("end with", self.end, *pairs[-1])]

    def _move(self, cell: int) -> str:
        return f"{self.labels[cell // self.n_labels]} -> {self.labels[cell % self.n_labels]}"

    def _boundary(self, verb: str, weights: Floats, own: int, rival: int) -> tuple[str, str, float]:
        return (
            "transition",
            f"{verb} {self.labels[own]}, not {self.labels[rival]}",
            weights[own] - weights[rival],
        )


def _sweep(scores: Floats, steps: Floats, boundary: Floats, path: Int32s) -> _Side:
    """Viterbi's forward pass. Each row is lowered by a constant, so long sequences lose no precision."""
    side = _Side(np.empty(scores.shape), np.zeros(scores.shape, dtype=np.intp), np.zeros(scores.shape))
    side.totals[0], labels = boundary, np.arange(len(boundary))
    for t, step in enumerate(steps, 1):
        before = side.totals[t - 1] + scores[t - 1]
        before -= before.max()
        candidates = before[:, None] + step
        best = candidates.argmax(axis=0)
        side.totals[t] = candidates[best, labels]
        best[candidates[path[t - 1]] == side.totals[t]] = path[t - 1]  # in a tie, name what was predicted
        side.neighbours[t], side.beyond[t] = best, before[best]
    return side


def _merged(parts: list[tuple[str, str, float]]) -> list[Contribution]:
    """Parts of one name added up, without zeros, and the largest first."""
    totals: dict[tuple[str, str], float] = {}
    for kind, name, value in parts:
        totals[kind, name] = totals.get((kind, name), 0.0) + float(value)
    merged = [Contribution(kind, name, value) for (kind, name), value in totals.items() if value]
    return sorted(merged, key=lambda part: -abs(part.value))
