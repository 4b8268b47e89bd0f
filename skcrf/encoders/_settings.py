"""What a fit settles: which network is read, how, and how its states are scaled."""

from typing import NamedTuple

import numpy as np

from .._utils.types import Reals

POOLINGS = ("mean", "first", "last")

# Saved models hold the states of these words, so they must never change.
PROBE = ("In", "1987", ",", "Zoë", "O'Neil", "flew", "from", "SÃO", "Paulo", "to", "東京", "unannounced", "!")


class Reading(NamedTuple):
    """All that decides a sentence's states, but for the network."""

    layers: tuple[int, ...]
    pooling: str
    window: int


class Signature(NamedTuple):
    """Tells networks apart by what they do, so that it outlasts a change of file format, library or device."""

    vocabulary: str  # a digest of the pieces and their embeddings
    states: Reals  # the mean over the words of PROBE

    def matches(self, other: "Signature") -> bool:
        if self.vocabulary != other.vocabulary or self.states.shape != other.states.shape:
            return False
        return bool(np.linalg.norm(self.states - other.states) <= 2e-3 * np.linalg.norm(self.states))
