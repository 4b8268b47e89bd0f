"""Baum-Welch against hmmlearn on the words of English EWT, from the same start; and tagging accuracy.

python tests/benchmarks/hmm.py [--states 17 49] [--iterations 10]
"""

import argparse
import logging
import time

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from skcrf import HMM
from skcrf.datasets import fetch_ewt


def timed(function, *args):
    began = time.perf_counter()
    return function(*args), time.perf_counter() - began


def fit_peer(start, ids, lengths, iterations, implementation):
    n_states, n_symbols = start["emissions_init"].shape
    peer = CategoricalHMM(
        n_states,
        n_features=n_symbols,
        n_iter=iterations,
        tol=-np.inf,
        init_params="",
        implementation=implementation,
    )
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (table.copy() for table in start.values())
    return peer.fit(ids[: sum(lengths), None], lengths)


def compare(X, n_states, iterations):
    symbols, ids = np.unique(
        np.array([word for words in X for word in words], dtype=object), return_inverse=True
    )
    lengths, random = [len(words) for words in X], np.random.default_rng(0)
    start = {
        "start_init": random.dirichlet(np.ones(n_states)),
        "transitions_init": random.dirichlet(np.ones(n_states), n_states),
        "emissions_init": random.dirichlet(np.ones(len(symbols)), n_states),
    }
    faster = min(("log", "scaling"), key=lambda name: timed(fit_peer, start, ids, lengths[:300], 1, name)[1])
    peer, peer_seconds = timed(fit_peer, start, ids, lengths, iterations, faster)
    print(f"{n_states} states, {iterations} iterations: hmmlearn ({faster}) {peer_seconds:.2f} s")
    for n_jobs in 1, 2:
        hmm, seconds = timed(HMM(alpha=0, max_iter=iterations, tol=None, n_jobs=n_jobs, **start).fit, X)
        pairs = (
            (hmm.start_probabilities_, peer.startprob_),
            (hmm.transition_probabilities_, peer.transmat_),
            (hmm.emission_probabilities_, peer.emissionprob_),
        )
        print(
            f"  n_jobs={n_jobs}: {seconds:.2f} s, {peer_seconds / seconds:.1f}x as fast; probabilities differ by "
            f"{max(abs(ours - theirs).max() for ours, theirs in pairs):.0e}; "
            f"least gain in log-likelihood {-np.diff(hmm.loss_curve_).max():.0f}"
        )


def with_some_labels(X, y, test):
    X, y = X[::10], y[::10]
    some = [None if index % 10 else labels for index, labels in enumerate(y)]
    fits = {
        "those alone": HMM().fit(X[::10], y[::10]),
        "all, for 2 iterations": HMM(max_iter=2, tol=None).fit(X, some),
        "all, to convergence": HMM().fit(X, some),
    }
    print(f"With labels for {len(y[::10])} of {len(y)} sentences:")
    for name, hmm in fits.items():
        print(f"  fitted on {name}: test accuracy {hmm.score(*test):.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="*", default=[17, 49])
    parser.add_argument("--iterations", type=int, default=10)
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    train, test = (fetch_ewt(split, label="xpos") for split in ("train", "test"))
    hmm, seconds = timed(HMM().fit, *train)
    print(f"With XPOS labels: fit {seconds:.2f} s, test accuracy {hmm.score(*test):.2%}")
    with_some_labels(*train, test)
    for n_states in arguments.states:
        compare(train[0], n_states, arguments.iterations)


if __name__ == "__main__":
    main()
