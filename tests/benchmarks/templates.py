"""Time TemplateVectorizer with each preset, in microseconds a token.

    python tests/benchmarks/templates.py

"First" is a vectorizer's first transform of the test set, and "again" one that knows its words. The tokens come
from an iterator, so that the rows are made at once.
"""

import pickle
import statistics
import time

from presets import TASKS, load

from skcrf import TemplateVectorizer


def microseconds(method, X):
    start = time.perf_counter()
    method(iter(X))
    return 1e6 * (time.perf_counter() - start) / sum(map(len, X))


def main():
    for name, task in TASKS.items():
        X, _, X_test, _ = load(task, "test")
        vectorizer, first, again = TemplateVectorizer(task.preset), [], []
        fit = microseconds(vectorizer.fit, X)
        for _ in range(5):
            fresh = pickle.loads(pickle.dumps(vectorizer))
            fresh.transform(iter([]))  # reads the templates and indexes the vocabulary
            first.append(microseconds(fresh.transform, X_test))
            again.append(microseconds(fresh.transform, X_test))
        print(
            f"{name:7} {len(vectorizer.templates_)} templates  fit {fit:.2f}  "
            f"first {statistics.median(first):.2f}  again {statistics.median(again):.2f}"
        )


if __name__ == "__main__":
    main()
