"""How time and memory grow with tokens, labels and the length of a sequence, on random data.

    python tests/benchmarks/growth.py

Each case runs in a fresh process, on Linux. A fit is ten iterations of L-BFGS with all its set-up.
"""

import multiprocessing
import warnings
from pathlib import Path

import numpy as np
import sklearn_crfsuite
from sklearn.exceptions import ConvergenceWarning
from speed import resident_megabytes, seconds

import skcrf

ITERATIONS = 10
CASES = [
    *((n_tokens, 10, 25, n_tokens < 10**6) for n_tokens in (10**5, 10**6)),
    *((10_000, n_labels, 25, True) for n_labels in (5, 50, 200, 500)),
    *((10**6, 10, length, False) for length in (10, 1000, 10**6)),
]


def corpus(n_tokens, n_labels, length):
    """Zipfian words that mostly decide their label, with their neighbours as features."""
    random = np.random.default_rng(0)
    words = random.zipf(1.2, n_tokens + 2) % 20_000
    labels = (
        np.where(random.random(n_tokens) < 0.9, words[1:-1], random.integers(0, n_labels, n_tokens))
        % n_labels
    )
    names = [str(word) for word in words]
    X = [
        {"bias": 1.0, "before": names[i], "word": names[i + 1], "after": names[i + 2]}
        for i in range(n_tokens)
    ]
    y = [str(label) for label in labels]
    return [[items[start : start + length] for start in range(0, n_tokens, length)] for items in (X, y)]


def measure(n_tokens, n_labels, length, with_peer):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = corpus(n_tokens, n_labels, length)
    model = skcrf.CRF(max_iter=ITERATIONS, tol=0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_megabytes("VmRSS")
    fit = seconds(lambda: model.fit(X, y), 1)
    memory = resident_megabytes("VmHWM") - before
    predict = seconds(lambda: model.predict(X), 1)
    ratios = "–"
    if with_peer:
        peer = sklearn_crfsuite.CRF(max_iterations=ITERATIONS, all_possible_transitions=True)
        peer_fit, peer_predict = seconds(lambda: peer.fit(X, y), 1), seconds(lambda: peer.predict(X), 1)
        ratios = f"{peer_fit / fit:.1f}×, {peer_predict / predict:.1f}×"
    return f"| {n_tokens:,} | {n_labels} | {length:,} | {fit:.2f} s | {memory:.0f} MB | {predict:.3f} s | {ratios} |"


if __name__ == "__main__":
    print(
        "| Tokens | Labels | Length | Fit | Memory | Predict | Against CRFsuite: fit, predict |\n"
        + "|---" * 7
        + "|"
    )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case in CASES:
            print(pool.apply(measure, case), flush=True)
