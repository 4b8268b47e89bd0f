"""The fit of an HMM: by counting where all labels are known, and otherwise by Baum-Welch."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .._markov import starting
from .._markov.baum_welch import BaumWelch
from .._markov.model import MarkovModel
from .._markov.smoothing import WordClasses, estimate
from .._markov.symbols import read_text
from .._markov.tables import Tables
from .._training.loop import Ending, train, warn_if_unfinished
from .._utils import ParameterError, Threads, check_memory, threads_for_training
from .._utils.types import Floats, Label, OptionalLabels, SampleWeight, Sequences
from . import hmm_input
from .preparation import BYTES_PER_TRANSITION

# Counts, probabilities, their logarithms and the fitted chain, with the classes of unknown words.
_BYTES_PER_EMISSION = 130


class HMMFit:
    """One call of `fit`, with the parameters of `hmm` and perhaps an `earlier` model to start from."""

    def __init__(
        self,
        hmm: BaseEstimator,
        X: Sequences,
        y: OptionalLabels,
        sample_weight: SampleWeight,
        earlier: MarkovModel | None,
    ) -> None:
        self.hmm, self.earlier = hmm, earlier
        self.given = starting.Given(
            starting.read_probabilities("start_init", hmm.start_init, 1),
            starting.read_probabilities("transitions_init", hmm.transitions_init, 2),
            starting.read_probabilities("emissions_init", hmm.emissions_init, 2),
        )
        text = read_text(X)
        y, has_labels = hmm_input.fill_unlabelled(y, np.diff(text.offsets), hmm.partial_labels)
        states = self._known_states(has_labels or not len(text.ids))
        self.corpus, barriers = hmm_input.read_corpus(text, y, sample_weight, hmm.constraints, states)
        self.corpus = hmm_input.with_vocabulary(self.corpus, self._vocabulary())
        labels, n_symbols = self.corpus.targets.labels, len(self.corpus.symbols)
        self.n_threads = threads_for_training(hmm.n_jobs, len(self.corpus.ids))
        self._check_size(len(labels), n_symbols)
        has_ends = bool(hmm.fit_ends) or starting.needs_ends(barriers)
        self.given = starting.lay_out(self.given, len(labels), n_symbols, has_ends)
        self.possible = starting.possible_events(barriers, self.given, has_ends, labels, n_symbols)
        self.classes = WordClasses(self.corpus.symbols, self.corpus.frequencies())
        self.evidence = self.corpus.counts(has_ends)

    def run(self) -> tuple[MarkovModel, list[float]]:
        """The model, and the loss after each iteration."""
        if self.corpus.is_labelled().all():
            return self._model_from(self.evidence), []
        if not self.hmm.max_iter:
            unknown = np.zeros((len(self.classes.names), len(self.corpus.targets.labels)))
            return self._model(next(self._starts()), unknown), []
        counts, losses, ending = self._best_run()
        warn_if_unfinished("HMM", ending, None if self.hmm.tol is None else self.hmm.max_iter)
        return self._model_from(counts), losses

    def _known_states(self, has_labels: bool) -> Iterable[Label]:
        if self.earlier or has_labels:
            return self.earlier.labels.values if self.earlier else ()
        n_states = self.hmm.n_states or next((len(table) for table in self.given if table is not None), None)
        if n_states is None:
            raise ValueError("Without labels in y, fit needs the number of hidden states: HMM(n_states=...).")
        check_memory(
            BYTES_PER_TRANSITION * int(n_states) ** 2, f"the transitions between {n_states:,} states"
        )
        return range(n_states)

    def _vocabulary(self) -> list[Any]:
        if self.hmm.symbols is not None:
            return hmm_input.read_symbols(self.hmm.symbols)
        n_columns = 0 if self.given.emissions is None else self.given.emissions.shape[1]
        return hmm_input.occurring_symbols(
            self.corpus, self.earlier.symbols if self.earlier else (), n_columns
        )

    def _check_size(self, n_states: int, n_symbols: int) -> None:
        if self.hmm.n_states not in (None, n_states):
            source = "y and the earlier fit have" if self.earlier else "y has"
            raise ParameterError(
                f"n_states is {self.hmm.n_states}, but {source} {n_states} labels, which are the states. Leave "
                "n_states at None, or fit without y and warm_start."
            )
        what = f"the emissions of {n_symbols:,} symbols by {n_states:,} states"
        check_memory((_BYTES_PER_EMISSION + 8 * self.n_threads) * n_symbols * n_states, what)
        longest = int(np.diff(self.corpus.targets.offsets)[~self.corpus.is_labelled()].max(initial=0))
        check_memory(32 * longest * n_states, f"a sequence of {longest:,} tokens with {n_states:,} states")

    def _starts(self) -> Iterator[Tables]:
        """States that start alike stay alike. So starts are random, unless labels or given tables tell all apart."""
        guess = starting.first_guess(self.corpus, self.evidence, self.classes, self.possible)
        labels = self.corpus.targets.labels
        distinct = set(np.unique(self.corpus.targets.ids).tolist())
        if self.earlier:
            distinct.update(self.earlier.labels.positions_in(labels).tolist())
        by_chance = not distinct >= set(range(len(labels))) and any(table is None for table in self.given)
        random = check_random_state(self.hmm.random_state)
        for _ in range(self.hmm.n_init if by_chance else 1):
            start = starting.with_given(starting.shaken(guess, random) if by_chance else guess, self.given)
            if self.earlier:
                start = starting.carried_over(start.normalised(self.possible), self.earlier, self.corpus)
            yield start.times(self.possible).normalised(self.possible)

    def _best_run(self) -> tuple[Tables, list[float], Ending]:
        """Of the runs from all starts, the counts, losses and ending of the one with the lowest loss."""
        state_shares = self.classes.state_shares(self.evidence.emissions)
        pseudo_counts = self.classes.pseudo_counts(state_shares, self.possible, self.hmm.alpha)
        tied = self.classes.tied_words(state_shares, self.evidence.emissions, self.possible)
        title = "HMM" if self.hmm.verbose else None
        with Threads(self.n_threads) as threads:
            stepper = BaumWelch(
                self.corpus,
                pseudo_counts,
                self.possible,
                tied if self.hmm.alpha else None,
                self.hmm.tol or 0.0,
                threads,
            )

            def run(start: Tables) -> tuple[Tables, list[float], Ending]:
                stepper.restart(start)
                losses, ending = train(stepper, self.hmm.max_iter, title=title)
                return stepper.counts(), losses, ending

            return min(map(run, self._starts()), key=lambda result: result[1][-1])

    def _model_from(self, counts: Tables) -> MarkovModel:
        return self._model(*estimate(counts, self.classes, self.possible, self.hmm.alpha))

    def _model(self, probabilities: Tables, unknown: Floats) -> MarkovModel:
        labels, classes = self.corpus.targets.labels, self.classes
        return MarkovModel(
            labels, self.corpus.symbols, classes.names, classes.parents, probabilities, unknown
        )
