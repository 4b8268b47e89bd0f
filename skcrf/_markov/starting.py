"""Where Baum-Welch starts, and which probabilities it must leave at zero."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._labels import Labels
from .._model import Transitions
from .._utils import ParameterError, as_native, describe
from .._utils.types import Floats
from .corpus import SymbolCorpus
from .model import MarkovModel
from .smoothing import WordClasses
from .tables import Tables, shares


class Given(NamedTuple):
    """The user's starting probabilities, laid out as Tables. Any may be None."""

    start: Floats | None
    moves: Floats | None
    emissions: Floats | None


def read_probabilities(name: str, value: ArrayLike | None, ndim: int) -> Floats | None:
    """A parameter whose last axis holds distributions."""
    if value is None:
        return None
    try:
        table = np.array(as_native(value), dtype=np.float64)
    except (TypeError, ValueError):
        table = None
    if table is None or table.ndim != ndim or not table.size:
        raise ParameterError(f"{name} must be a {ndim}-D array of probabilities, not {describe(value)}.")
    for index, row in enumerate(np.atleast_2d(table)):
        if not ((row >= 0).all() and abs(row.sum() - 1) < 1e-6):
            place = f"{name}[{index}]" if ndim == 2 else name
            raise ParameterError(
                f"{place} must hold probabilities that sum to 1, but its sum is {row.sum():g} and its least "
                f"value {row.min():g}."
            )
    return table


def lay_out(given: Given, n_states: int, n_symbols: int, has_ends: bool) -> Given:
    """Check the shapes that users give, and bring them to those of Tables."""
    ends = ", and a last one for the end" if has_ends else " (and none for the end, unless fit_ends=True)"
    rules = (
        ("start_init", (n_states,), "a value for each state"),
        ("transitions_init", (n_states, n_states + has_ends), f"a row and a column for each state{ends}"),
        ("emissions_init", (n_states, n_symbols), "a row for each state and a column for each symbol"),
    )
    for table, (name, shape, meaning) in zip(given, rules, strict=True):
        if table is not None and table.shape != shape:
            raise ParameterError(f"{name} has the shape {table.shape}, but needs {shape}: {meaning}.")
    start, moves, emissions = given
    if moves is not None and not has_ends:
        moves = np.column_stack([moves, np.zeros(n_states)])
    return Given(start, moves, None if emissions is None else emissions.T.copy())


def needs_ends(barriers: Transitions) -> bool:
    """Whether some state may not end a sequence, or can do nothing else. Only a model of ends can say so."""
    return bool(barriers.end.any() or barriers.between.all(axis=1).any())


def possible_events(
    barriers: Transitions, given: Given, has_ends: bool, labels: Labels, n_symbols: int
) -> Tables:
    """1 for each event that neither the constraints nor a given zero rule out, else 0."""
    free = barriers.possible()
    marks = (
        free.start,
        np.column_stack([free.between, free.end & has_ends]),
        np.ones((n_symbols, 1), dtype=bool),
    )
    possible = Tables(*(a if b is None else a & (b > 0) for a, b in zip(marks, given, strict=True)))
    if not possible.start.any():
        raise ValueError("The constraints and start_init leave no path: no state may start a sequence.")
    if not possible.moves.any(axis=1).all():
        state = possible.moves.any(axis=1).argmin()
        raise ValueError(f"The constraints leave no path from the state {labels.values[state]!r}.")
    return possible


def first_guess(corpus: SymbolCorpus, evidence: Tables, classes: WordClasses, possible: Tables) -> Tables:
    """Counts with nothing possible at zero: each symbol is shared out as its labels and its class suggest."""
    guess = evidence.plus(classes.pseudo_counts(classes.state_shares(evidence.emissions), possible, 1))
    emissions = shares(guess.emissions, 1) * (corpus.frequencies()[:, None] + 0.5)
    return guess._replace(emissions=emissions)


def shaken(guess: Tables, random: np.random.RandomState) -> Tables:
    return guess.times(Tables(*(random.standard_exponential(table.shape) for table in guess)))


def with_given(guess: Tables, given: Given) -> Tables:
    return Tables(*(old if new is None else new for old, new in zip(guess, given, strict=True)))


def carried_over(guess: Tables, earlier: MarkovModel, corpus: SymbolCorpus) -> Tables:
    """The probabilities `guess`, with those of an earlier model wherever it has any."""
    start, moves, emissions = (table.copy() for table in guess)
    states, old = earlier.labels.positions_in(corpus.targets.labels), earlier.probabilities
    start[states] = old.start
    moves[np.ix_(states, states)] = old.moves[:, :-1]
    if earlier.has_ends:
        moves[states, -1] = old.moves[:, -1]
    columns = earlier.columns_of(corpus.symbols)
    known = np.flatnonzero(earlier.emitted[columns])
    # New symbols of one class divide its probability among them.
    rows = np.vstack([old.emissions, earlier.unknown])[columns] / np.bincount(columns)[columns, None]
    emissions[np.ix_(known, states)] = rows[known]
    return Tables(start, moves, emissions)
