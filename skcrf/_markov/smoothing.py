"""Pseudo-counts, with what rare words say of the words that were never seen.

Every symbol outside the vocabulary falls in exactly one class, the narrowest that rare words have made.
A state emits either a known symbol or one of these classes, so its probabilities sum to 1.
"""

from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._matrix import offsets_of
from .._utils.types import Floats, Positions
from .symbols import ANY, Symbol, classes_of
from .tables import Tables, shares

# Chosen on the development splits of English web text, tweets and Spanish news.
RARE = 10  # the greatest count of a rare word
LEAST_MEMBERS = 2  # rare words that it takes to make a class
BACK_OFF = 5.0  # how many rare words the next wider class counts as
PER_WORD = 0.2  # the pseudo-count of a known word


class WordClasses:
    """The classes that the rare ones among `symbols` make, each listed after those that contain it."""

    def __init__(self, symbols: list[Symbol], frequencies: Floats) -> None:
        self.frequencies = frequencies
        self.is_rare = (frequencies > 0) & (frequencies <= RARE)
        paths = list(map(classes_of, symbols))
        sizes = Counter(chain.from_iterable(paths[i] for i in np.flatnonzero(self.is_rare)))
        self.names = [ANY, *(name for name, size in sizes.items() if size >= LEAST_MEMBERS and name != ANY)]
        index = {name: position for position, name in enumerate(self.names)}
        known = [[index[name] for name in path if name in index] for path in paths]
        bounds = offsets_of([len(path) for path in known])
        flat = np.fromiter(chain.from_iterable(known), np.int64, bounds[-1])
        self.narrowest = flat[bounds[1:] - 1]
        self.members = sparse.csr_array(
            (np.ones(len(flat)), flat, bounds), shape=(len(symbols), len(index))
        ).T
        self.parents, self.depths = np.zeros((2, len(index)), dtype=np.int64)
        self.parents[flat[1:]] = np.where(flat[1:], flat[:-1], 0)
        self.depths[flat] = np.arange(len(flat)) - np.repeat(bounds[:-1], np.diff(bounds))

    def state_shares(self, emissions: Floats) -> Floats:
        """p(state | class). Each rare word that has counts has one vote, and the wider class has some."""
        totals = emissions.sum(axis=1)
        voters = self.is_rare & (totals > 0)
        votes = np.divide(emissions, totals[:, None], out=np.zeros_like(emissions), where=voters[:, None])
        result = self.members @ votes
        result[0] = shares(result[0] + BACK_OFF * shares(emissions.sum(axis=0) + 1, 0), 0)
        for depth in range(1, self.depths.max() + 1):
            level = self.depths == depth
            result[level] = shares(result[level] + BACK_OFF * result[self.parents[level]], 1)
        return result

    def unseen_counts(self) -> Floats:
        """New words to expect in each class: in all, as many as were seen once (Good-Turing), and one more."""
        n_once = np.count_nonzero(self.is_rare & (self.frequencies <= 1))
        return (n_once + 1) * shares(np.bincount(self.narrowest, self.is_rare, len(self.names)) + 0.5, 0)

    def pseudo_counts(self, state_shares: Floats, possible: Tables, alpha: float) -> Tables:
        """For starts, moves and known symbols."""
        emissions = alpha * PER_WORD * state_shares[self.narrowest] * possible.emissions
        return Tables(alpha * shares(possible.start, 0), alpha * shares(possible.moves, 1), emissions)

    def tied_words(self, state_shares: Floats, evidence: Floats, possible: Tables) -> "TiedWords":
        """The rare words that no label has reached, if labels have said anything of the classes."""
        rows = np.flatnonzero(self.is_rare & ~evidence.any(axis=1) & evidence.any())
        expected = (
            self.frequencies[rows, None] * state_shares[self.narrowest[rows]] * possible.emissions[rows]
        )
        return TiedWords(rows, expected / np.maximum(expected.sum(axis=0), np.finfo(float).tiny))


class TiedWords(NamedTuple):
    """Words of which Baum-Welch learns only how often each state emits any; their classes say which.

    Left free, a rare word's own expected count outvotes its class, and draws it to the smallest state.
    """

    rows: Positions
    shares: Floats  # P(word | one of these words, state)

    def pool(self, emissions: Floats) -> None:
        emissions[self.rows] = self.shares * emissions[self.rows].sum(axis=0)


def estimate(counts: Tables, classes: WordClasses, possible: Tables, alpha: float) -> tuple[Tables, Floats]:
    """Smoothed probabilities, and those with which each state emits an unknown word of each class."""
    state_shares = classes.state_shares(counts.emissions)
    smoothed = counts.plus(classes.pseudo_counts(state_shares, possible, alpha))
    unseen = alpha * classes.unseen_counts()[:, None] * state_shares
    totals = smoothed.emissions.sum(axis=0) + unseen.sum(axis=0)
    unknown = np.divide(unseen, totals, out=np.zeros_like(unseen), where=totals > 0)
    probabilities = smoothed.normalised(possible)
    return probabilities._replace(emissions=probabilities.emissions * (1 - unknown.sum(axis=0))), unknown
