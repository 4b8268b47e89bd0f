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
    assert model.predict(data) == [y]
    if hasattr(model, "predict_proba"):
        assert np.abs(model.predict_proba(data)[0].sum(axis=1) - 1).max() < 1e-9


def a_thousand_labels(learner):
    y = [*([label] for label in range(1000)), [1, 2, 3]]
    data = learner.encode([[str(label) for label in row] for row in y])
    model = learner.make(max_iter=2).fit(data, y)
    assert len(model.classes_) == 1000
    assert model.score(data, y) > 0.99
    if hasattr(model, "predict_proba"):
        assert np.abs(model.predict_proba(data)[-1].sum(axis=1) - 1).max() < 1e-9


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
