"""Span probabilities and entropy.

Given a sequence, its labels are a Markov chain whose steps are p(j at t | i at t - 1) = pair marginal /
token marginal. Both measures follow exactly from those steps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from .._chains import Chains
from .._labels import SequenceList
from .._rows import split
from .._schemes import Tags, continues, parse_tags

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]


class Span(NamedTuple):
    """The tokens ``[start:end]`` of a sequence.

    `probability` is None if the model has no probabilities, and `text` unless a Tagger knows the words.
    """

    start: int
    end: int
    type: str
    probability: float | None = None
    text: str | None = None


def read_tags(labels: Sequence[Any]) -> Tags:
    try:
        return parse_tags(labels)
    except ValueError as error:
        raise ValueError(f"This model's labels mark no spans. {error}") from None


def spans_of(tags: Tags, path: NDArray[Any], chains: Chains, *, with_probabilities: bool) -> SequenceList:
    """For each sequence, the spans that the flat labels `path` mark by conlleval's rules."""
    offsets, kinds = chains.offsets, tags.kinds[path]
    joined = np.zeros(len(path) + 1, dtype=bool)  # whether token t is in the span of token t - 1
    joined[1:-1] = continues(tags, path[:-1], path[1:])
    joined[offsets] = False
    starts = np.flatnonzero((kinds >= 0) & ~joined[:-1])
    ends = np.flatnonzero((kinds >= 0) & ~joined[1:]) + 1
    probabilities = [None] * len(starts)
    if with_probabilities:
        probabilities = _probabilities(tags, chains, starts, ends, kinds[starts]).tolist()
    origins = offsets[np.searchsorted(offsets, starts, side="right") - 1]
    types = [tags.type_names[kind] for kind in kinds[starts].tolist()]
    spans = list(map(Span, (starts - origins).tolist(), (ends - origins).tolist(), types, probabilities))
    return SequenceList(split(spans, np.searchsorted(starts, offsets)))


def _probabilities(
    tags: Tags, chains: Chains, starts: Positions, ends: Positions, kinds: Positions
) -> Floats:
    result, first = np.zeros(len(starts)), 0
    for part in chains.in_parts():
        low, high = np.searchsorted(starts, [first, first + part.matrix.n_tokens])
        posterior = _Posterior(tags, part)
        for kind in np.unique(kinds[low:high]):
            chosen = low + np.flatnonzero(kinds[low:high] == kind)
            result[chosen] = posterior.of_spans(starts[chosen] - first, ends[chosen] - first, kind)
        first += part.matrix.n_tokens
    return np.minimum(result, 1)


class _Posterior:
    """p(labels | sequence) for a few sequences, seen through the rules that join labels into spans."""

    def __init__(self, tags: Tags, chains: Chains) -> None:
        self.pairs, self.tokens, _ = chains.pair_marginals()
        labels = np.arange(chains.n_labels)
        self.kinds, self.joins = tags.kinds, continues(tags, labels[:, None], labels)
        self.is_edge = np.zeros(len(self.tokens) + 1, dtype=bool)
        self.is_edge[chains.offsets] = True

    def of_spans(self, starts: Positions, ends: Positions, kind: int) -> Floats:
        """Sum over the labellings that break before a span, join its tokens, and break after it."""
        own = np.flatnonzero(self.kinds == kind)
        # mass[s, k] = p(span s is unbroken so far, and its latest token has the label own[k])
        mass = np.where(
            self.is_edge[starts, None],
            self.tokens[starts][:, own],
            (self.pairs[starts][:, :, own] * ~self.joins[:, own]).sum(axis=1),
        )
        inside, step = np.arange(len(starts)), 1
        while len(inside := inside[starts[inside] + step < ends[inside]]):
            joined = self._steps(starts[inside] + step, own)[:, :, own] * self.joins[own][:, own]
            mass[inside] = np.einsum("si,sij->sj", mass[inside], joined)
            step += 1
        followed = ~self.is_edge[ends]
        mass[followed] *= (self._steps(ends[followed], own) * ~self.joins[own]).sum(axis=2)
        return mass.sum(axis=1)

    def _steps(self, tokens: Positions, labels: Positions) -> Floats:
        """p(each label at a token | each of `labels` before it)."""
        pairs = self.pairs[tokens[:, None], labels]
        totals = pairs.sum(axis=2, keepdims=True)
        return np.divide(pairs, totals, out=pairs, where=totals > 0)


def entropies(chains: Chains) -> Floats:
    """H(labels) = H(the first) + the sum of H(a label | the one before), in nats, for each sequence."""
    return np.concatenate([_entropies(part) for part in chains.in_parts()])


def _entropies(chains: Chains) -> Floats:
    pairs, tokens, _ = chains.pair_marginals()
    lengths = np.diff(chains.offsets)
    firsts = chains.offsets[:-1][lengths > 0]
    by_token = -entr(pairs.sum(axis=2)).sum(axis=1)
    by_token += entr(pairs, out=pairs).sum(axis=(1, 2))
    by_token[firsts] = entr(tokens[firsts]).sum(axis=1)
    result = np.zeros(len(lengths))
    result[lengths > 0] = np.add.reduceat(np.maximum(by_token, 0), firsts)
    return result
