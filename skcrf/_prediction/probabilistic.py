"""What models with a distribution p(labels | sequence) can also predict."""

from typing import Any

import numpy as np

from .._labels import SequenceList
from .._matrix import split
from .._model import Lattices
from .._utils import as_random_state, check_number, check_option, on_snapshot
from .._utils.types import Floats, Int32s, OptionalLabels, Seed, Sequences
from .labeller import Labeller

DECODERS = ("viterbi", "marginal")


class ProbabilisticLabeller(Labeller):
    """Under `allowed`, every probability is conditional on the labels being within it."""

    decoder: str

    @on_snapshot
    def predict_proba(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[Floats]:
        """For each sequence, p(label) in an array of shape (n_tokens, n_labels), in `classes_` order."""
        lattices = self._lattices(X, allowed)
        return SequenceList(split(lattices.marginals()[0], lattices.offsets))

    @on_snapshot
    def predict_marginals(
        self, X: Sequences, *, allowed: OptionalLabels = None
    ) -> list[list[dict[Any, float]]]:
        """For each token of each sequence, a ``{label: probability}`` dict."""
        labels = self._model.labels.values
        return SequenceList(
            [dict(zip(labels, row, strict=False)) for row in table.tolist()]
            for table in self.predict_proba(X, allowed=allowed)
        )

    @on_snapshot
    def predict_pairwise_marginals(self, X: Sequences, *, allowed: OptionalLabels = None) -> list[Floats]:
        """For each sequence, an array whose ``[t, i, j]`` is p(label i at t and label j at t + 1).

        Its shape is (n_tokens - 1, n_labels, n_labels).
        """
        lattices = self._lattices(X, allowed)
        return SequenceList(pairs[1:] for pairs in split(lattices.pair_marginals()[0], lattices.offsets))

    @on_snapshot
    def predict_entropy(self, X: Sequences, *, allowed: OptionalLabels = None) -> Floats:
        """For each sequence, the exact entropy of p(labels | sequence) over whole labellings, in nats."""
        return self._lattices(X, allowed).entropies()

    @on_snapshot
    def sample(
        self, X: Sequences, n_samples: int = 1, *, allowed: OptionalLabels = None, random_state: Seed = None
    ) -> list[list[list[Any]]]:
        """For each sequence, `n_samples` independent and exact draws of its labels."""
        check_number("n_samples", n_samples, 1, integer=True)
        lattices = self._lattices(X, allowed)
        draws = lattices.sample(n_samples, as_random_state(random_state))
        return SequenceList(
            self._model.labels.decode_rows(part.T) for part in split(draws.T, lattices.offsets)
        )

    def _decode(self, lattices: Lattices) -> Int32s:
        check_option("decoder", self.decoder, DECODERS)
        return lattices.viterbi()[0] if self.decoder == "viterbi" else lattices.best_by_marginals()

    def _reported_scores(self, scores: Floats, lattices: Lattices) -> Floats:
        return np.minimum(scores - lattices.log_z()[:, None], 0)
