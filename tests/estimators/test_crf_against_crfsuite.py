"""With CRFsuite's options, the CRF has CRFsuite's weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import CRF
from skcrf.datasets import load_sample

sklearn_crfsuite = pytest.importorskip("sklearn_crfsuite")


def features(words):
    return [
        {
            "word": word.lower(),
            "title": word.istitle(),
            "length": len(word) / 10,
            "ends": [word[-1], word[-2:], word[-1]],
        }
        for word in words
    ]


@pytest.mark.parametrize("c1", [0, 0.3])
@pytest.mark.parametrize("all_states", [False, True])
@pytest.mark.parametrize("all_transitions", [False, True])
def test_same_weights_objective_and_marginals(c1, all_states, all_transitions):
    sentences, y = load_sample()
    X = [features(words) for words in sentences[:70]]
    options = {
        "c1": c1,
        "c2": 0.2,
        "all_possible_states": all_states,
        "all_possible_transitions": all_transitions,
    }
    peer = sklearn_crfsuite.CRF(epsilon=1e-8, delta=1e-10, **options).fit(X[:50], y[:50])
    crf = CRF(fit_boundaries=False, constraints=None, tol=1e-11, **options).fit(X[:50], y[:50])

    assert crf.n_weights_ == peer.training_log_.featgen_num_features
    assert crf.loss_curve_[-1] == pytest.approx(peer.training_log_.last_iteration["loss"], rel=1e-7)
    for name in "state_features_", "transition_features_":
        ours, theirs = getattr(crf, name), getattr(peer, name)
        keys = list(ours.keys() | theirs.keys())
        assert_allclose([ours.get(key, 0) for key in keys], [theirs.get(key, 0) for key in keys], atol=2e-3)
        assert len(ours.keys() ^ theirs.keys()) <= 2
    assert crf.predict(X) == [list(labels) for labels in peer.predict(X)]
    expected = [
        [token[label] for label in crf.classes_] for tokens in peer.predict_marginals(X) for token in tokens
    ]
    assert_allclose(np.vstack(crf.predict_proba(X)), expected, atol=1e-3)


def test_the_objective_is_the_stated_one_and_weights_act_as_repeats():
    sentences, y = load_sample()
    X, y, repeats = [features(words) for words in sentences[:30]], y[:30], np.arange(30) % 3
    crf = CRF(c1=0.1, c2=0.3, tol=1e-11).fit(X, y, sample_weight=repeats)
    weights = np.concatenate([table.ravel() for table in (crf.coef_, crf.transitions_, crf.start_, crf.end_)])
    objective = 0.1 * np.abs(weights).sum() + 0.3 * weights @ weights - repeats @ crf.log_likelihood(X, y)
    assert crf.loss_curve_[-1] == pytest.approx(objective, rel=1e-9)
    chosen = np.repeat(np.arange(30), repeats)
    repeated = CRF(c1=0.1, c2=0.3, tol=1e-11).fit([X[i] for i in chosen], [y[i] for i in chosen])
    assert repeated.loss_curve_[-1] == pytest.approx(objective, rel=1e-7)
