"""The largest inputs, for every learner. A script, because it limits the memory of its whole process."""

import resource
import warnings

import numpy as np
import pytest
from learners import LEARNERS
from sklearn.exceptions import ConvergenceWarning


def a_million_tokens(learner):
    y = np.random.default_rng(0).integers(3, size=1_000_000).tolist()
    tokens = learner.encode([["a", "b", "c"]])[0]
    data = [[tokens[label] for label in y]]
    model = learner.make(max_iter=2).fit(data, [y])
    if hasattr(model, "partial_fit"):  # it made one update an epoch, so it needs short sequences to be exact
        assert model.score(data, [y]) > 0.6
        windows = [[items[start : start + 10] for start in range(0, 5000, 10)] for items in (data[0], y)]
        model = learner.make(max_iter=5, random_state=0).fit(*windows)
    assert model.predict(data) == [y]
    if hasattr(model, "predict_proba"):
        assert np.abs(model.predict_proba(data)[0].sum(axis=1) - 1).max() < 1e-9


def a_thousand_labels(learner):
    y = np.arange(1000).reshape(20, 50).tolist()
    data = learner.encode([[str(label) for label in row] for row in y])
    model = learner.make(max_iter=1).fit(data, y)
    assert len(model.classes_) == 1000
    assert model.predict(data[1:3]) == y[1:3]
    if hasattr(model, "predict_proba"):
        assert np.abs(model.predict_proba(data[:1])[0].sum(axis=1) - 1).max() < 1e-9


def too_many_labels(learner):
    y = np.arange(20_000).reshape(-1, 10).tolist()
    with pytest.raises(MemoryError, match=r"Too large for memory.*20,000"):
        learner.fit([["word"] * 10] * len(y), y)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, learner in LEARNERS.items():
        for check in too_many_labels, a_thousand_labels, a_million_tokens:
            print(name, check.__name__, flush=True)
            check(learner)
