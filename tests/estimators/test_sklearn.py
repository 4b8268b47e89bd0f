"""The estimators and vectorizers inside scikit-learn's own tools."""

import json
import pickle

import joblib
import numpy as np
import pytest
import sklearn
from learners import LEARNERS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
    train_test_split,
    validation_curve,
)
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks, estimator_html_repr

from skcrf import CRF, DictSequenceVectorizer, SequenceMatrix, TemplateVectorizer, metrics
from skcrf._core.chain import ChainModel
from skcrf.datasets import load_sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TEMPLATES = ["bias", "word[0].lower", "word[-1..1].shape"]
SAMPLE = load_sample()


@pytest.fixture(params=["ragged", "equal", "arrays"])
def data(request):
    X, y = ([row for row in rows if len(row) >= 5][:48] for rows in SAMPLE)
    if request.param == "ragged":
        return X, y
    X, y = [words[:5] for words in X], [labels[:5] for labels in y]
    return (X, y) if request.param == "equal" else (np.array(X), np.array(y))


@pytest.fixture
def any_tagger(learner):
    return learner.tagger(TemplateVectorizer(TEMPLATES))


def tagger(**options):
    return make_pipeline(TemplateVectorizer(TEMPLATES), CRF(c2=0.1), **options)


def take(items, indices):
    return [items[index] for index in indices]


def by_hand(model, X, y, splits, weights=None):
    """The test indices and the predictions of each fold."""
    for train, test in splits:
        extra = {} if weights is None else {"crf__sample_weight": weights[train]}
        yield test, clone(model).fit(take(X, train), take(y, train), **extra).predict(take(X, test))


def span_scores(model, X, y, splits):
    return [metrics.span_f1_score(take(y, test), found) for test, found in by_hand(model, X, y, splits)]


def test_cross_validation_equals_a_loop_for_every_learner(any_tagger, data):
    X, y = data
    assert not is_classifier(any_tagger)
    folds = list(by_hand(any_tagger, X, y, KFold(3).split(X)))
    accuracies = [metrics.token_accuracy_score(take(y, test), found) for test, found in folds]
    assert_allclose(cross_val_score(any_tagger, X, y, cv=3, error_score="raise"), accuracies)
    expected = [labels for _, found in folds for labels in found]
    assert cross_val_predict(any_tagger, X, y, cv=3).tolist() == expected


def test_clone_pickle_refit_and_subsets_agree_for_every_learner(any_tagger, data):
    X, y = data
    expected = any_tagger.fit(X, y).predict(X)
    assert json.loads(json.dumps(expected)) == expected
    assert np.asarray(expected).shape == (len(X),)
    for same in clone(any_tagger).fit(X, y), pickle.loads(pickle.dumps(any_tagger)), any_tagger.fit(X, y):
        assert same.predict(X) == expected
    assert any_tagger.predict(X[::-3]) == expected[::-3]
    assert any_tagger.predict(X[:1]) == expected[:1]


def test_grid_search_over_templates_and_c2_in_two_processes(data):
    X, y = data
    grid = {"templatevectorizer__templates": [["bias"], TEMPLATES], "crf__c2": [0.1, 10]}
    search = GridSearchCV(tagger(), grid, scoring=metrics.span_f1_scorer, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"templatevectorizer__templates": TEMPLATES, "crf__c2": 0.1}
    best = tagger().set_params(**search.best_params_).fit(X, y)
    assert search.best_score_ == pytest.approx(np.mean(span_scores(best, X, y, KFold(2).split(X))))
    assert search.predict(X) == best.predict(X)
    assert_array_equal(search.classes_, best.classes_)
    assert_array_equal(np.vstack(search.predict_proba(X)), np.vstack(best.predict_proba(X)))


def test_a_matrix_is_split_by_sequence_and_may_be_a_read_only_map(data, tmp_path):
    X, y = data
    matrix = TemplateVectorizer(TEMPLATES, edge_templates=["word[0].shape"]).fit_transform(X)
    matrix = np.hstack([matrix * 0.5, word_lengths(X)])
    train, test, y_train, y_test = train_test_split(matrix, y, test_size=0.5, shuffle=False)
    assert isinstance(train, SequenceMatrix)
    expected = CRF().fit(train, y_train).score(test, y_test)
    assert cross_val_score(CRF(), matrix, y, cv=2, n_jobs=2)[1] == expected
    joblib.dump((train, test, CRF().fit(train, y_train)), tmp_path / "all")
    train, test, crf = joblib.load(tmp_path / "all", mmap_mode="r")
    assert crf.score(test, y_test) == CRF().fit(train, y_train).score(test, y_test) == expected


def test_halving_search_and_curves(data):
    X, y = data
    options = {"scoring": metrics.span_f1_scorer, "cv": 2, "error_score": "raise"}
    grid = {"crf__c2": [1000, 0.1, 100]}
    search = HalvingGridSearchCV(tagger(), grid, min_resources=24, factor=2, random_state=0, **options).fit(
        X, y
    )
    assert (search.best_params_, search.n_resources_) == ({"crf__c2": 0.1}, [24, 48])
    expected = span_scores(tagger(), X, y, KFold(2).split(X))
    sizes, _, scores = learning_curve(tagger(), X, y, train_sizes=[0.5, 1.0], **options)
    assert (sizes.tolist(), scores[1].tolist()) == ([12, 24], expected)
    assert validation_curve(tagger(), X, y, param_name="crf__c2", param_range=[0.1], **options)[
        1
    ].tolist() == [expected]


def test_groups_and_several_scorers(data):
    X, y = data
    groups = np.arange(len(X)) % 4
    scoring = {"f1": metrics.span_f1_scorer, "loss": metrics.neg_log_loss_scorer}
    result = cross_validate(
        tagger(), X, y, groups=groups, cv=GroupKFold(2), scoring=scoring, error_score="raise"
    )
    assert result["test_f1"].tolist() == span_scores(tagger(), X, y, GroupKFold(2).split(X, groups=groups))
    assert (result["test_loss"] < 0).all()


def test_sample_weight_reaches_each_fold_routed_or_not(data):
    X, y = data
    weights = np.arange(len(X)) % 5 * 3.0
    folds = list(by_hand(tagger(), X, y, KFold(2).split(X), weights))
    found = cross_val_predict(tagger(), X, y, cv=2, params={"crf__sample_weight": weights})
    assert found.tolist() == folds[0][1] + folds[1][1] != cross_val_predict(tagger(), X, y, cv=2).tolist()
    expected = [
        metrics.token_accuracy_score(take(y, t), found, sample_weight=weights[t]) for t, found in folds
    ]
    with config_context(enable_metadata_routing=True):
        model = tagger()
        model[-1].set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        if sklearn.__version__.startswith("1.6."):  # it asks this of any Pipeline
            model.set_score_request(sample_weight=True)
        for scoring in None, metrics.token_accuracy_scorer:
            search = GridSearchCV(model, {"crf__c2": [0.1]}, scoring=scoring, cv=2).fit(
                X, y, sample_weight=weights
            )
            assert search.best_score_ == pytest.approx(np.mean(expected))


def test_a_cached_pipeline_extracts_once(data, tmp_path):
    X, y = data
    cached = tagger(memory=str(tmp_path))
    for c2 in 1, 0.1, 0.5:
        plain = tagger().set_params(crf__c2=c2).fit(X, y)
        assert_array_equal(cached.set_params(crf__c2=c2).fit(X, y)[-1].coef_, plain[-1].coef_)
        assert cached.predict(X) == plain.predict(X)
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


def word_lengths(X):
    table = np.array([[len(word) / 10] for words in X for word in words])
    return SequenceMatrix.from_arrays(table, [len(words) for words in X], feature_names=["length"])


def as_dicts(X):
    return [[{"last": word[-1]} for word in words] for words in X]


def test_a_union_equals_the_same_features_as_dicts(data):
    X, y = data
    parts = {
        "lengths": FunctionTransformer(word_lengths),
        "templates": TemplateVectorizer(TEMPLATES),
        "dicts": make_pipeline(FunctionTransformer(as_dicts), DictSequenceVectorizer()),
    }
    union = FeatureUnion(list(parts.items()), transformer_weights={"dicts": 2})
    model = make_pipeline(union, CRF(all_possible_states=True, tol=1e-10)).fit(X, y)
    extracted = parts["templates"].inverse_transform(parts["templates"].transform(X))
    dicts = [
        [token | {"length": len(word) / 10, f"last:{word[-1]}": 2} for token, word in zip(*pair, strict=True)]
        for pair in zip(extracted, X, strict=True)
    ]
    crf = clone(model[-1]).fit(dicts, y)
    assert model[-1].state_features_ == pytest.approx(crf.state_features_, abs=1e-3)
    assert model.predict(X) == crf.predict(dicts)


def test_pandas_output_is_ignored(data):
    pytest.importorskip("pandas")
    X, y = data
    expected = tagger().fit(X, y).predict(X)
    assert tagger().set_output(transform="pandas").fit(X, y).predict(X) == expected
    with config_context(transform_output="pandas"):
        assert tagger().fit(X, y).predict(X) == expected


def test_what_the_manual_says_cannot_work_raises(data):
    with pytest.raises(ValueError, match=r"multi|mix"):
        cross_val_score(tagger(), *data, cv=2, scoring="f1_macro", error_score="raise")
    with pytest.raises((ValueError, TypeError, IndexError)):
        cross_val_predict(tagger(), *data, cv=2, method="predict_proba")


def test_showing_a_model_builds_none_of_its_large_tables(any_tagger, monkeypatch):
    any_tagger.fit(SAMPLE[0][:20], SAMPLE[1][:20])
    built = []
    for name in "coef", "state_features", "edge_features", "transition_features":
        monkeypatch.setattr(ChainModel, name, property(lambda self, name=name: built.append(name)))
    for model in any_tagger, any_tagger[-1]:
        assert type(any_tagger[-1]).__name__ in estimator_html_repr(model)
        assert set(model._repr_mimebundle_()) == {"text/plain", "text/html"}
    assert not built


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks_that_need_no_data(check):
    learners = [learner.make() for learner in LEARNERS.values()]
    for estimator in *learners, TemplateVectorizer(), DictSequenceVectorizer():
        getattr(estimator_checks, check)(type(estimator).__name__, estimator)
