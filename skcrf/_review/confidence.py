"""Span probabilities and entropy.

Given a sequence, its labels are a Markov chain whose steps are p(j at t | i at t - 1) = pair marginal /
token marginal. Both measures follow exactly from those steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from .._labels import SCHEMES, ParsedTags, SequenceList, continuation_table, find_spans, parse_tags
from .._model import Lattices
from .._utils import InputError, check_option
from .._utils.types import Floats, Int32s, Label, Positions

_BARE_LABELS = "If each run of one label is a span, pass scheme='io'."


class Span(NamedTuple):
    """The tokens ``[start:end]`` of a sequence.

    `probability` is None if the model has no probabilities, and `text` unless a Tagger knows the words.
    """

    start: int
    end: int
    type: str
    probability: float | None = None
    text: str | None = None


def read_tags(labels: Sequence[Label], scheme: str | None = None, constraints: object = None) -> ParsedTags:
    """A model's labels as span tags. Without a `scheme`, that of its `constraints` holds, if they name one."""
    check_option("scheme", scheme, (None, *SCHEMES))
    if scheme is None and isinstance(constraints, str) and constraints.lower() == "io":
        scheme = "io"  # the tags of every other scheme are read without its name
    try:
        return parse_tags(labels, scheme)
    except ValueError as error:
        if scheme:
            raise
        raise InputError(f"This model's labels mark no spans. {error}", hint=_BARE_LABELS) from None


def spans_of(tags: ParsedTags, path: Int32s, lattices: Lattices, *, with_probabilities: bool) -> SequenceList:
    """For each sequence, the spans that the flat labels `path` mark by conlleval's rules."""
    spans = find_spans(tags, path, lattices.offsets)
    more = [_probabilities(tags, lattices, *spans[:3]).tolist()] if with_probabilities else []
    return SequenceList([Span(*row) for row in rows] for rows in spans.by_sequence(lattices.offsets, *more))


def _probabilities(
    tags: ParsedTags, lattices: Lattices, starts: Positions, ends: Positions, kinds: Positions
) -> Floats:
    result, first = np.zeros(len(starts)), 0
    for part in lattices.in_parts():
        low, high = np.searchsorted(starts, [first, first + part.matrix.n_tokens])
        posterior = _Posterior(tags, part)
        for kind in np.unique(kinds[low:high]):
            chosen = low + np.flatnonzero(kinds[low:high] == kind)
            result[chosen] = posterior.of_spans(starts[chosen] - first, ends[chosen] - first, kind)
        first += part.matrix.n_tokens
    return np.minimum(result, 1)


class _Posterior:
    """p(labels | sequence) for a few sequences, seen through the rules that join labels into spans."""

    def __init__(self, tags: ParsedTags, lattices: Lattices) -> None:
        self.pairs, self.tokens, _ = lattices.pair_marginals()
        self.kinds, self.joins = tags.kinds, continuation_table(tags)
        self.is_boundary = np.zeros(len(self.tokens) + 1, dtype=bool)
        self.is_boundary[lattices.offsets] = True

    def of_spans(self, starts: Positions, ends: Positions, kind: int) -> Floats:
        """Sum over the labellings that break before a span, join its tokens, and break after it."""
        own = np.flatnonzero(self.kinds == kind)
        # mass[s, k] = p(span s is unbroken so far, and its latest token has the label own[k])
        mass = np.where(
            self.is_boundary[starts, None],
            self.tokens[starts][:, own],
            (self.pairs[starts][:, :, own] * ~self.joins[:, own]).sum(axis=1),
        )
        inside, step = np.arange(len(starts)), 1
        while len(inside := inside[starts[inside] + step < ends[inside]]):
            joined = self._steps(starts[inside] + step, own)[:, :, own] * self.joins[own][:, own]
            mass[inside] = np.einsum("si,sij->sj", mass[inside], joined)
            step += 1
        followed = ~self.is_boundary[ends]
        mass[followed] *= (self._steps(ends[followed], own) * ~self.joins[own]).sum(axis=2)
        return mass.sum(axis=1)

    def _steps(self, tokens: Positions, labels: Positions) -> Floats:
        """p(each label at a token | each of `labels` before it)."""
        pairs = self.pairs[tokens[:, None], labels]
        totals = pairs.sum(axis=2, keepdims=True)
        return np.divide(pairs, totals, out=pairs, where=totals > 0)


def entropies(lattices: Lattices) -> Floats:
    """H(labels) = H(the first) + the sum of H(a label | the one before), in nats, for each sequence."""
    return np.concatenate([_entropies(part) for part in lattices.in_parts()])


def _entropies(lattices: Lattices) -> Floats:
    pairs, tokens, _ = lattices.pair_marginals()
    lengths = np.diff(lattices.offsets)
    firsts = lattices.offsets[:-1][lengths > 0]
    by_token = -entr(pairs.sum(axis=2)).sum(axis=1)
    by_token += entr(pairs, out=pairs).sum(axis=(1, 2))
    by_token[firsts] = entr(tokens[firsts]).sum(axis=1)
    result = np.zeros(len(lengths))
    result[lengths > 0] = np.add.reduceat(np.maximum(by_token, 0), firsts)
    return result
