"""Expectation-maximisation for hidden Markov models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import aligned_zeros, choose_kernels, padded
from .._rows import Rows, offsets_of
from .._threads import Threads, cut_evenly
from .corpus import Corpus
from .smoothing import TiedWords
from .tables import Tables

Floats = NDArray[np.float64]

_PERIOD = 10


class Run(NamedTuple):
    counts: Tables  # those that the last M-step used, without pseudo-counts
    losses: list[float]
    converged: bool


class BaumWelch:
    """Maximises the likelihood of the symbols and of what is known of their labels, times a Dirichlet prior.

    The prior is `pseudo_counts`, which stay fixed, so no iteration can raise the loss.
    """

    def __init__(
        self,
        corpus: Corpus,
        pseudo_counts: Tables,
        possible: Tables,
        tied: TiedWords | None,
        threads: Threads,
    ) -> None:
        self.tied = tied
        self.possible, self.has_ends = possible, bool(possible.moves[:, -1].any())
        labelled = corpus.is_labelled()
        self.observed = corpus.take(labelled).counts(self.has_ends)
        self.fixed = self.observed.plus(pseudo_counts)
        self.expectation = Expectation(corpus.take(~labelled), self.has_ends, threads)

    def run(self, start: Tables, max_iter: int, tol: float, report: Callable[[float], None]) -> Run:
        expected = self.expectation(start.log())[0]
        losses: list[float] = []
        while True:
            counts = expected.plus(self.fixed)
            if self.tied:
                self.tied.pool(counts.emissions)
            logs = counts.normalised(self.possible).log()
            following, log_likelihood = self.expectation(logs)
            losses.append(-log_likelihood - sum(map(_log_probability, self.fixed, logs)))
            report(losses[-1])
            gain = abs(losses[-1 - _PERIOD] - losses[-1]) if len(losses) > _PERIOD else np.inf
            converged = gain < tol * max(losses[-1], 1)
            if converged or len(losses) == max_iter:
                return Run(expected.plus(self.observed), losses, converged)
            expected = following


def _log_probability(counts: Floats, logs: Floats) -> float:
    """The sum of counts × logs, without the terms that are infinite: their counts are 0, or underflowed."""
    return float(np.einsum("i,i", counts.ravel(), np.where(logs > -np.inf, logs, 0).ravel()))


class Expectation:
    """The E-step. Thread k always sums the same blocks in the same order, so that results repeat."""

    def __init__(self, corpus: Corpus, has_ends: bool, threads: Threads) -> None:
        self.corpus, self.has_ends, self.threads = corpus, has_ends, threads
        self.n_states = n_states = len(corpus.targets.labels)
        self.kernels = choose_kernels(n_states)
        self.width = padded(n_states, self.kernels.lanes)
        block_size = max(64, min(2**14, 2**28 // n_states**2))
        n_blocks = (len(corpus.ids) // (block_size * threads.count) + 1) * threads.count
        self.blocks = cut_evenly(corpus.targets.offsets, n_blocks)
        self.features = Rows(np.arange(len(corpus.ids) + 1, dtype=np.int64), corpus.ids)
        masks = corpus.targets.masks()
        self.masks = masks if masks[np.unique(corpus.targets.ids)].any() else None
        self.sums = [
            (self._table(n_states + 2), self._table(len(corpus.symbols)))
            for _ in range(min(threads.count, len(self.blocks)))
        ]
        states = np.tile(np.arange(n_states, dtype=np.int32), len(corpus.symbols))
        self.emitters = offsets_of(np.full(len(corpus.symbols), n_states)), states

    def __call__(self, logs: Tables) -> tuple[Tables, float]:
        """The expected counts under these log-probabilities, and the weighted log-likelihood."""
        n = self.n_states
        state = Rows(*self.emitters, logs.emissions.ravel())
        scorer = self.kernels.Scorer(self.width, *logs.chain_scores(self.has_ends), state, None)
        parts = self.threads.map(lambda index: self._add_block(scorer, index), range(len(self.blocks)))
        log_z = np.concatenate(parts)
        for index in np.flatnonzero(~np.isfinite(log_z))[:1]:
            raise ValueError(
                f"The starting probabilities leave no path through sequence {self.corpus.numbers[index]}: "
                "its probability is 0."
            )
        moves, emissions = (sum(tables[1:], tables[0])[:, :n] for tables in zip(*self.sums, strict=True))
        counts = Tables(moves[n], np.column_stack([moves[:n], moves[n + 1]]), emissions)
        # The recursions round messages up from 0, which must not bring an impossible event to life.
        counts = counts.times(Tables(*(table > -np.inf for table in logs)))
        return counts, float((log_z * self.corpus.sample_weight).sum())

    def _table(self, n_rows: int) -> Floats:
        return aligned_zeros(n_rows * self.width, np.float64).reshape(n_rows, self.width)

    def _add_block(self, scorer: Any, index: int) -> Floats:
        sums = self.sums[index % len(self.sums)]
        if index < len(self.sums):
            for table in sums:
                table.fill(0)
        first, last = self.blocks[index]
        # The offsets stay those of the whole corpus, so its features and labels need no cutting.
        offsets = self.corpus.targets.offsets[first : last + 1]
        labels = None if self.masks is None else self.corpus.targets.ids
        decoder = self.kernels.Decoder(scorer, offsets, self.features, None, None, labels, self.masks)
        return self.kernels.add_expected_counts(decoder, self.corpus.sample_weight[first:last], *sums)
