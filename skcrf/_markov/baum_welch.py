"""Expectation-maximisation for hidden Markov models."""

from typing import TYPE_CHECKING

import numpy as np

from .._kernels import aligned_zeros, choose_kernels, padded
from .._matrix import Rows
from .._training.loop import recent_gain
from .._utils import PLACE, InputError, Threads, cut_evenly
from .._utils.types import Floats
from .corpus import SymbolCorpus
from .smoothing import TiedWords
from .tables import Tables

if TYPE_CHECKING:
    from .._kernels.interface import DecodingWeights, StateWeights


class BaumWelch:
    """A Stepper. It maximises the likelihood of the symbols and of their known labels, times a Dirichlet prior.

    The prior is `pseudo_counts`, which stay fixed, so no iteration can raise the loss.
    """

    def __init__(
        self,
        corpus: SymbolCorpus,
        pseudo_counts: Tables,
        possible: Tables,
        tied: TiedWords | None,
        tol: float,
        threads: Threads,
    ) -> None:
        self.tied, self.tol = tied, tol
        self.possible, self.has_ends = possible, bool(possible.moves[:, -1].any())
        labelled = corpus.is_labelled()
        self.observed = corpus.take(labelled).counts(self.has_ends)
        self.fixed = self.observed.plus(pseudo_counts)
        self.expectation = Expectation(corpus.take(~labelled), self.has_ends, threads)

    def restart(self, start: Tables) -> None:
        self.converged = False
        self._losses: list[float] = []
        self._expected = self.expectation(start.log())[0]

    def step(self) -> float:
        """An M-step from the expected counts, then an E-step, which also gives the loss."""
        self._used = self._expected
        counts = self._used.plus(self.fixed)
        if self.tied:
            self.tied.pool(counts.emissions)
        logs = counts.normalised(self.possible).log()
        self._expected, log_likelihood = self.expectation(logs)
        loss = -log_likelihood - sum(map(_log_probability, self.fixed, logs))
        self._losses.append(loss)
        self.converged = abs(recent_gain(self._losses)) < self.tol * max(loss, 1)
        return loss

    def counts(self) -> Tables:
        """Those that the last M-step used, without pseudo-counts."""
        return self._used.plus(self.observed)


def _log_probability(counts: Floats, logs: Floats) -> float:
    """The sum of counts × logs, without the terms that are infinite: their counts are 0, or underflowed."""
    return float(np.einsum("i,i", counts.ravel(), np.where(logs > -np.inf, logs, 0).ravel()))


class Expectation:
    """The E-step. Thread k always sums the same batches in the same order, so that results repeat."""

    def __init__(self, corpus: SymbolCorpus, has_ends: bool, threads: Threads) -> None:
        self.corpus, self.has_ends, self.threads = corpus, has_ends, threads
        self.n_states = n_states = len(corpus.targets.labels)
        self.kernels = choose_kernels(n_states)
        self.width = padded(n_states, self.kernels.lanes)
        batch_size = max(64, min(2**14, 2**28 // n_states**2))
        n_batches = (len(corpus.ids) // (batch_size * threads.count) + 1) * threads.count
        self.batches = cut_evenly(corpus.targets.offsets, n_batches)
        self.features = Rows(np.arange(len(corpus.ids) + 1, dtype=np.int64), corpus.ids)
        masks = corpus.targets.masks()
        self.masks = masks if masks[np.unique(corpus.targets.ids)].any() else None
        self.sums = [
            (self._table(n_states + 2), self._table(len(corpus.symbols)))
            for _ in range(min(threads.count, len(self.batches)))
        ]
        self.emitters = Rows.full(np.zeros((len(corpus.symbols), n_states)))._replace(values=None)

    def __call__(self, logs: Tables) -> tuple[Tables, float]:
        """The expected counts under these log-probabilities, and the weighted log-likelihood."""
        n = self.n_states
        moves = self.kernels.DecodingWeights(self.width, *logs.chain_scores(self.has_ends).parts(), None)
        emissions = self.kernels.StateWeights(self.width)
        emissions.append(self.emitters._replace(values=logs.emissions.ravel()), None)
        parts = self.threads.map(
            lambda index: self._add_batch(moves, emissions, index), range(len(self.batches))
        )
        log_z = np.concatenate(parts)
        if not np.isfinite(log_z).all():
            sequence = int(self.corpus.numbers[np.isfinite(log_z).argmin()])
            raise InputError(
                f"The starting probabilities leave no path through {PLACE}: its probability is 0.", sequence
            )
        moves, emissions = (sum(tables[1:], tables[0])[:, :n] for tables in zip(*self.sums, strict=True))
        counts = Tables(moves[n], np.column_stack([moves[:n], moves[n + 1]]), emissions)
        # The scaled recursions add a tiny floor to every probability. An impossible event must keep the count 0.
        counts = counts.times(Tables(*(table > -np.inf for table in logs)))
        return counts, float((log_z * self.corpus.sample_weight).sum())

    def _table(self, n_rows: int) -> Floats:
        return aligned_zeros(n_rows * self.width, np.float64).reshape(n_rows, self.width)

    def _add_batch(self, moves: "DecodingWeights", emissions: "StateWeights", index: int) -> Floats:
        sums = self.sums[index % len(self.sums)]
        if index < len(self.sums):
            for table in sums:
                table.fill(0)
        first, last = self.batches[index]
        # The offsets stay those of the whole corpus, so its features and labels need no cutting.
        offsets = self.corpus.targets.offsets[first : last + 1]
        labels = None if self.masks is None else self.corpus.targets.ids
        decoder = self.kernels.Decoder(
            moves, offsets, emissions, self.features, None, None, labels, self.masks
        )
        return self.kernels.add_expected_counts(decoder, self.corpus.sample_weight[first:last], *sums)
