"""What models with a distribution p(labels | sequence) can also predict."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._chains import Chains
from .._labels import RawLabels, SequenceList
from .._review.confidence import entropies
from .._rows import split
from .._validation import check_number, check_option, check_same_lengths
from .base import ChainEstimator

Floats = NDArray[np.float64]

DECODERS = ("viterbi", "marginal")


class ProbabilisticChain(ChainEstimator):
    """Under `allowed`, every probability is conditional on the labels being within it."""

    decoder: str

    def predict_proba(self, X: Any, *, allowed: Any = None) -> list[Floats]:
        """For each sequence, p(label) in an array of shape (n_tokens, n_labels), in `classes_` order."""
        chains = self._chains(X, allowed)
        return SequenceList(split(chains.marginals()[0], chains.offsets))

    def predict_marginals(self, X: Any, *, allowed: Any = None) -> list[list[dict[Any, float]]]:
        """For each token of each sequence, a ``{label: probability}`` dict."""
        labels = self._model.labels.values
        return SequenceList(
            [dict(zip(labels, row, strict=False)) for row in table.tolist()]
            for table in self.predict_proba(X, allowed=allowed)
        )

    def predict_pairwise_marginals(self, X: Any, *, allowed: Any = None) -> list[Floats]:
        """For each sequence, an array whose ``[t, i, j]`` is p(label i at t and label j at t + 1).

        Its shape is (n_tokens - 1, n_labels, n_labels).
        """
        chains = self._chains(X, allowed)
        return SequenceList(pairs[1:] for pairs in split(chains.pair_marginals()[0], chains.offsets))

    def predict_entropy(self, X: Any, *, allowed: Any = None) -> Floats:
        """For each sequence, the exact entropy of p(labels | sequence) over whole labellings, in nats."""
        return entropies(self._chains(X, allowed))

    def log_likelihood(self, X: Any, y: Any) -> Floats:
        """For each sequence, log p(y | X).

        It is -inf for labels that the model does not have or the constraints forbid. With
        ``partial_labels=True``, it is the probability of all the paths that agree with what `y` says.
        """
        chains, raw = self._chains(X), RawLabels(y)
        check_same_lengths(np.diff(chains.offsets), np.diff(raw.offsets))
        if not getattr(self, "partial_labels", False):
            raw.refuse_open()
        targets = raw.encode(self._model.labels)
        if len(targets.sets):
            scores = chains.within(targets).log_z(may_be_pathless=True)
        else:
            scores = chains.path_scores(targets.ids)
        return np.minimum(scores - chains.log_z(), 0)

    def sample(
        self, X: Any, n_samples: int = 1, *, allowed: Any = None, random_state: Any = None
    ) -> list[list[list[Any]]]:
        """For each sequence, `n_samples` independent and exact draws of its labels."""
        check_number("n_samples", n_samples, 1, integer=True)
        chains = self._chains(X, allowed)
        draws = chains.sample(n_samples, check_random_state(random_state))
        return SequenceList(self._model.labels.decode_rows(part.T) for part in split(draws.T, chains.offsets))

    def _decode(self, chains: Chains) -> NDArray[np.int32]:
        check_option("decoder", self.decoder, DECODERS)
        return chains.viterbi()[0] if self.decoder == "viterbi" else chains.best_by_marginals()

    def _shown(self, scores: Floats, chains: Chains) -> Floats:
        return np.minimum(scores - chains.log_z()[:, None], 0)
