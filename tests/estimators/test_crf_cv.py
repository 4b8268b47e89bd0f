import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from skcrf import CRF, CRFCV, TemplateVectorizer, metrics
from skcrf.datasets import load_sample

GRID = {"c1s": [0.0, 1.0], "c2s": [3.0, 0.1, 30.0]}


@pytest.fixture(scope="module")
def data():
    X, y = load_sample()
    return TemplateVectorizer(["bias", "word[-1..1]", "word[0].istitle"]).fit_transform(X), y


@pytest.mark.parametrize("scoring", [None, metrics.span_f1_scorer])
def test_scores_and_choice_are_those_of_a_grid_search(data, scoring):
    ours = CRFCV(**GRID, cv=3, scoring=scoring, search_tol=1e-8).fit(*data)
    grid = GridSearchCV(CRF(tol=1e-8), {"c1": GRID["c1s"], "c2": GRID["c2s"]}, cv=3, scoring=scoring).fit(
        *data
    )
    expected = [grid.cv_results_[f"split{fold}_test_score"].reshape(2, 3) for fold in range(3)]
    np.testing.assert_allclose(ours.scores_, expected, atol=1e-12)
    assert {"c1": ours.c1_, "c2": ours.c2_} == grid.best_params_
    assert ours.best_score_ == pytest.approx(grid.best_score_)


def test_the_final_model_is_a_plain_fit_with_the_chosen_penalties(data):
    weights = np.arange(len(data[1])) % 3
    ours = CRFCV(**GRID, cv=2, constraints="bio").fit(*data, weights)
    plain = CRF(c1=ours.c1_, c2=ours.c2_, constraints="bio").fit(*data, weights)
    np.testing.assert_array_equal(ours.coef_, plain.coef_)
    assert ours.loss_curve_ == plain.loss_curve_


def test_groups_a_rare_label_and_a_pipeline():
    X, y = load_sample()
    X, y = [*X[:60], ["Zed"]], [*y[:60], ["B-RARE"]]
    search = CRFCV(c2s=[0.1], cv=GroupKFold(2), class_weight={"B-RARE": 2})
    model = clone(make_pipeline(TemplateVectorizer(), search)).fit(X, y, crfcv__groups=np.arange(61) % 4)
    assert model[-1].scores_.shape == (2, 2, 1)
    assert pickle.loads(pickle.dumps(model)).predict(X[:5]) == y[:5]


@pytest.mark.parametrize(
    "parameters",
    [{"c1s": []}, {"c2s": 5}, {"c2s": [-1]}, {"scoring": "f1_macro"}, {"search_tol": -1}, {"tol": "x"}],
)
def test_bad_parameters_are_named(data, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        CRFCV(**parameters).fit(*data)


def test_a_fault_is_named_by_its_place_in_the_whole_data(data):
    y = [*data[1][:200], ["I-PER"] * len(data[1][200]), *data[1][201:]]
    with pytest.raises(ValueError, match="sequence 200, token 0"):
        CRFCV(constraints="bio").fit(data[0], y)
