"""Tiny problems with sparse, dense and edge features, and the features of all their paths."""

from itertools import product

import numpy as np
from scipy import sparse

from skcrf import SequenceMatrix

N_LABELS, N_STATE, N_EDGE = 3, 7, 2
FORBIDDEN = [(0, 2)]


def make_case(seed, n_sequences=8, dtype=np.float64):
    """X, y and sample weights. The labels obey FORBIDDEN."""
    random = np.random.RandomState(seed)
    lengths = random.randint(1, 5, n_sequences)
    values = random.normal(size=(lengths.sum(), N_STATE + N_EDGE))
    values[:, :5] *= random.rand(lengths.sum(), 5) < [0.9, 0.9, 0.5, 0.15, 0.1]
    X = SequenceMatrix.from_arrays(
        sparse.csr_array(values[:, :5]), lengths, dense=values[:, 5:7].astype(dtype), edge=values[:, 7:]
    )
    paths = [all_paths(length, FORBIDDEN) for length in lengths]
    return X, [list(some[random.randint(len(some))]) for some in paths], random.uniform(0.5, 2, n_sequences)


def all_paths(length, forbidden=()):
    """In the order in which Viterbi breaks ties: lowest labels first, from the end."""
    paths = (path[::-1] for path in product(range(N_LABELS), repeat=length))
    return [path for path in paths if not any(path[t : t + 2] in forbidden for t in range(length))]


def counts(tokens, path):
    """The features of a path, in the order of `flat_weights`."""
    state, edge = np.zeros((N_LABELS, N_STATE)), np.zeros((N_EDGE, N_LABELS, N_LABELS))
    moves = np.zeros((N_LABELS + 2, N_LABELS))
    moves[-2, path[0]] = moves[-1, path[-1]] = 1
    for t, label in enumerate(path):
        state[label] += tokens[t, :N_STATE]
        if t:
            edge[:, path[t - 1], label] += tokens[t, N_STATE:]
            moves[path[t - 1], label] += 1
    return np.concatenate([state.ravel(), edge.ravel(), moves.ravel()])


def observed(X, y):
    """Which weights exist without all_possible_states."""
    seen = sum(counts(abs(tokens.toarray()), path) for tokens, path in zip(X, y, strict=True)) > 0
    seen[: N_LABELS * N_STATE].reshape(N_LABELS, N_STATE)[:, 5:] = True
    seen[-(N_LABELS + 2) * N_LABELS :] = True
    return seen


def flat_weights(model):
    edge = np.zeros((N_EDGE, N_LABELS, N_LABELS))
    for (name, before, label), weight in model.edge_features_.items():
        edge[int(name[1:]) - N_STATE, before, label] = weight
    parts = model.coef_[:, :N_STATE], edge, model.transitions_, model.start_, model.end_
    return np.concatenate([part.ravel() for part in parts])
