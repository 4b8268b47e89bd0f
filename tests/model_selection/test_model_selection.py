"""Out-of-fold marginals and label errors."""

import numpy as np
import pytest
import sklearn
from learners import X, Y
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer
from skcrf.datasets import load_sample
from skcrf.model_selection import cross_val_predict_proba, find_label_errors

# The label "A" sorts first, and one fold never trains on it.
WORDS, LABELS = [*X, ["rare", "in"], []], [*Y, ["A", "O"], []]
WEIGHTS = np.arange(1.0, 15)


def pipeline(**parameters):
    return make_pipeline(TemplateVectorizer("word[0]"), CRF(**parameters))


def check_folds(found, model, folds, weight_name=None):
    assert found.classes_.tolist() == ["A", "B-LOC", "B-PER", "O"]
    for train, test in folds:
        weights = {weight_name: WEIGHTS[train]} if weight_name else {}
        fitted = clone(model).fit([WORDS[i] for i in train], [LABELS[i] for i in train], **weights)
        for index in test:
            table = fitted.predict_proba([WORDS[index]])[0]
            assert_allclose(found[index], np.pad(table, [(0, 0), (4 - table.shape[1], 0)]))
    assert not found[12][:, 0].any()


def test_columns_line_up_across_folds(learner):
    model, cv = learner.tagger(TemplateVectorizer("word[0]")), KFold(3, shuffle=True, random_state=0)
    if not hasattr(model, "predict_proba"):
        with pytest.raises(TypeError, match="gives no probabilities"):
            cross_val_predict_proba(model, WORDS, LABELS)
        return
    check_folds(cross_val_predict_proba(model, iter(WORDS), iter(LABELS), cv=cv), model, cv.split(WORDS))


def test_groups_and_weights_reach_a_nested_search():
    groups, cv = np.arange(14) % 4, GroupKFold(2)
    search = GridSearchCV(pipeline(), {"crf__c2": [0.5]}, cv=cv)
    found = cross_val_predict_proba(
        search, WORDS, LABELS, groups=groups, cv=cv, sample_weight=WEIGHTS, params={"groups": groups}
    )
    check_folds(found, pipeline(c2=0.5), cv.split(WORDS, groups=groups), "crf__sample_weight")


def test_weights_follow_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(TemplateVectorizer("word[0]"), CRF().set_fit_request(sample_weight=True))
        found = cross_val_predict_proba(model, WORDS, LABELS, cv=KFold(2), sample_weight=WEIGHTS)
    check_folds(found, pipeline(), KFold(2).split(WORDS), "crf__sample_weight")


def test_a_matrix_in_two_processes():
    matrix = TemplateVectorizer().fit_transform(WORDS)
    one, two = (cross_val_predict_proba(CRF(), matrix, LABELS, cv=2, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_equal(one, two)


def test_faults_are_placed_in_the_whole_data():
    with pytest.raises(ValueError, match="sequence 12, token 1: 'I-X' may not follow"):
        cross_val_predict_proba(pipeline(constraints="bio"), WORDS, [*Y, ["O", "I-X"], []])
    with pytest.raises(ValueError, match=r"missing label .* sequence 12, token 0"):
        cross_val_predict_proba(pipeline(), WORDS, [*Y, [None, "O"], []])
    with pytest.raises(ValueError, match="lengths of sequence 12"):
        cross_val_predict_proba(pipeline(), WORDS, [*Y, ["O"], []])
    with pytest.raises(ValueError, match="exactly one test set"):
        cross_val_predict_proba(pipeline(), WORDS, LABELS, cv=ShuffleSplit(2, random_state=0))


def test_planted_errors_rank_first():
    # Each fold trains on copies of what it tests, so that nothing but a planted label can surprise it.
    words, y = ([list(sequence) for sequence in part[:50] * 6] for part in load_sample())
    planted = {(index, labels.index("O")) for index, labels in enumerate(y) if index % 31 == 0}
    for sequence, token in planted:
        y[sequence][token] = "B-ORG"
    errors = find_label_errors(make_pipeline(TemplateVectorizer("ner"), CRF()), words, y, cv=KFold(3))
    assert {error[:2] for error in errors[: len(planted)]} == planted
    assert [error.probability for error in errors] == sorted(error.probability for error in errors)
    for error in errors:
        assert error[2:4] == (words[error.sequence][error.token], y[error.sequence][error.token])
        assert error.probability < error.suggestion_probability


def test_a_set_may_be_an_error_but_an_unknown_label_is_none():
    y = [[None, {"B-PER", "B-LOC"}, "O", "B-LOC"], *Y[1:]]
    model = pipeline(partial_labels=True, c2=0.1)
    (error,) = find_label_errors(model, X, y, cv=KFold(3), n=5)
    assert (*error[:4], error.suggestion) == (0, 1, "lives", {"B-PER", "B-LOC"}, "O")
    assert error.probability == pytest.approx(
        cross_val_predict_proba(model, X, y, cv=KFold(3))[0][1, :2].sum()
    )
