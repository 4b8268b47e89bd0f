"""Slow and plain answers for one sequence, to check the kernels against.

`states[t, j]` scores label j at token t, start and end scores included. `steps[t, i, j]` scores label i at
token t followed by j; one (n_labels, n_labels) table stands for every step. Forbidden moves are -inf.
"""

import itertools
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    log_z: float
    tokens: np.ndarray  # (n_tokens, n_labels)
    pairs: np.ndarray  # (n_tokens - 1, n_labels, n_labels)
    best_score: float


def _each_step(states, steps):
    return np.broadcast_to(steps, (len(states) - 1, states.shape[1], states.shape[1]))


def score_paths(paths, states, steps):
    """The score of each row of `paths`."""
    paths, t = np.asarray(paths), np.arange(len(states))
    return states[t, paths].sum(-1) + _each_step(states, steps)[t[:-1], paths[..., :-1], paths[..., 1:]].sum(
        -1
    )


def all_paths(states, steps):
    """Every path, as the rows of an array, and their scores."""
    paths = np.array(list(itertools.product(range(states.shape[1]), repeat=len(states))))
    return paths, score_paths(paths, states, steps)


def by_enumeration(states, steps):
    paths, scores = all_paths(states, steps)
    log_z = np.logaddexp.reduce(scores)
    shares, t = np.exp(scores - log_z)[:, None], np.arange(len(states))
    tokens, pairs = np.zeros(states.shape), np.zeros(_each_step(states, steps).shape)
    np.add.at(tokens, (t, paths), shares)
    np.add.at(pairs, (t[:-1], paths[:, :-1], paths[:, 1:]), shares)
    return Answer(log_z, tokens, pairs, scores.max())


def by_forward_backward(states, steps):
    """The textbook recursions in log space, for when there are too many paths to list."""
    steps = _each_step(states, steps)
    alpha, beta, best = states.copy(), np.zeros(states.shape), states[0]
    for t, step in enumerate(steps):
        alpha[t + 1] += np.logaddexp.reduce(alpha[t, :, None] + step, axis=0)
        best = states[t + 1] + (best[:, None] + step).max(axis=0)
    for t in reversed(range(len(steps))):
        beta[t] = np.logaddexp.reduce(steps[t] + states[t + 1] + beta[t + 1], axis=1)
    log_z = np.logaddexp.reduce(alpha[-1])
    pairs = np.exp(alpha[:-1, :, None] + steps + (states + beta)[1:, None, :] - log_z)
    return Answer(log_z, np.exp(alpha + beta - log_z), pairs, best.max())


def solve(states, steps):
    small = states.shape[1] ** len(states) <= 4096
    return (by_enumeration if small else by_forward_backward)(states, steps)
