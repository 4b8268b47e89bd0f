"""Whole corpora against CRFsuite's results, as tests/benchmarks/speed.py prints them."""

import pytest
import workloads
from seqeval.metrics import f1_score

from skcrf import CRF, metrics


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", workloads.CRFSUITE)
def test_the_same_options_give_crfsuites_model(corpora, name):
    X, y, X_test, y_test, params = workloads.load(name)
    model = CRF(
        constraints=None,
        c1=params["c1"],
        c2=params["c2"],
        max_iter=params.get("max_iterations", 1000),
        all_possible_transitions=params.get("all_possible_transitions", False),
        fit_boundaries=False,
        tol=1e-4,  # the default stops ten times as far from the optimum as this test allows
        n_jobs=2,
    ).fit(X, y)
    n_weights, objective, accuracy = workloads.CRFSUITE[name]
    assert model.n_weights_ == n_weights
    weights = [*model.state_features_.values(), *model.transition_features_.values()]
    penalty = sum(params["c1"] * abs(weight) + params["c2"] * weight**2 for weight in weights)
    assert penalty - model.log_likelihood(X, y).sum() == pytest.approx(model.loss_curve_[-1], rel=1e-6)
    assert model.loss_curve_[-1] <= objective * 1.0001
    assert 100 * model.score(X_test, y_test) == pytest.approx(accuracy, abs=0.1)
    if name in ("ner", "chunk"):
        predicted = model.predict(X_test)
        assert metrics.span_f1_score(y_test, predicted) == pytest.approx(
            f1_score(y_test, list(predicted)), abs=1e-12
        )
