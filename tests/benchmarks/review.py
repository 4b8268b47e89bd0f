"""What constraints and n-best lists cost, and how well partial labels and find_label_errors work.

Usage: SKCRF_DATA=folder python tests/benchmarks/review.py [speed] [partial] [errors]
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from workload_templates import TEMPLATES

from skcrf import CRF, TemplateVectorizer, metrics
from skcrf.datasets import read_conll
from skcrf.model_selection import find_label_errors

CORPORA = {
    "ner": ("conll2002/esp.train", "conll2002/esp.testb", {"c1": 0.1, "c2": 0.1, "max_iter": 100}),
    "chunk": ("conll2000/train.txt", "conll2000/test.txt", {"c2": 1.0}),
}


def load(name):
    train, test, parameters = CORPORA[name]
    (X, y), (X_test, y_test) = (read_conll(Path(os.environ["SKCRF_DATA"], file)) for file in (train, test))
    vectorizer = TemplateVectorizer(TEMPLATES[name])
    return vectorizer.fit_transform(X), y, vectorizer.transform(X_test), y_test, parameters


def best_times(calls, repeats):
    """The least time of each call in ms. They take turns, so that noise falls on all alike."""
    times = dict.fromkeys(calls, np.inf)
    for _ in range(repeats):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name] = min(times[name], 1000 * (time.perf_counter() - start))
    return times


def count_invalid(predicted):
    return sum(
        any(tag[0] == "I" and tag[2:] != before[2:] for before, tag in zip(["O", *tags], tags, strict=False))
        for tags in predicted
    )


def speed_on(name):
    X, y, X_test, y_test, parameters = load(name)
    free = CRF(**parameters).fit(X, y)
    bio = CRF(constraints="bio", **parameters).fit(X, metrics.convert_scheme(y))
    for title, model in ("unconstrained", free), ("bio", bio):
        predicted = model.predict(X_test)
        f1 = 100 * metrics.span_f1_score(y_test, predicted)
        print(f"{name}, {title}: {count_invalid(predicted)} of {len(y_test)} invalid, span F1 {f1:.2f}")
    times = best_times(
        {
            "predict": lambda: free.predict(X_test),
            "predict with bio": lambda: bio.predict(X_test),
            "10 best": lambda: free.predict_nbest(X_test, 10),
            "10 best with bio": lambda: bio.predict_nbest(X_test, 10),
        },
        repeats=20,
    )
    times |= best_times(
        {"spans": lambda: bio.predict_spans(X_test), "entropy": lambda: bio.predict_entropy(X_test)},
        repeats=3,
    )
    for title, elapsed in times.items():
        print(f"{name}, {title}: {elapsed:.1f} ms, {elapsed / times['predict']:.2f} x predict")


def speed():
    for name in CORPORA:
        speed_on(name)


def partial():
    X, y, X_test, y_test, parameters = load("ner")
    random = np.random.default_rng(0)
    half = [[None if random.random() < 0.5 else label for label in labels] for labels in y]
    for title, labels in ("all labels", y), ("half hidden", half):
        predicted = CRF(partial_labels=True, **parameters).fit(X, labels).predict(X_test)
        print(f"ner, {title}: span F1 {100 * metrics.span_f1_score(y_test, predicted):.2f}")


def errors():
    X, y, _, _, parameters = load("chunk")
    random, classes = np.random.default_rng(0), sorted({label for labels in y for label in labels})
    places = [(sequence, token) for sequence, labels in enumerate(y) for token in range(len(labels))]
    corrupted = [places[index] for index in random.choice(len(places), len(places) // 100, replace=False)]
    # A wrong label drawn by frequency is far more plausible than one drawn evenly.
    pools = {"evenly": classes, "by frequency": [label for labels in y for label in labels]}
    for title, pool in pools.items():
        noisy = [list(labels) for labels in y]
        for sequence, token in corrupted:
            while noisy[sequence][token] == y[sequence][token]:
                noisy[sequence][token] = pool[random.integers(len(pool))]
        found = find_label_errors(CRF(**parameters), X, noisy, n=100)
        hits = len({error[:2] for error in found} & set(corrupted))
        print(f"chunk, 1% of labels redrawn {title}: {hits} of the top 100 are corrupted")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # ner stops at 100 iterations by design
    parts = {"speed": speed, "partial": partial, "errors": errors}
    for part in sys.argv[1:] or parts:
        parts[part]()
