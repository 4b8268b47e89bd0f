"""What the defaults get right unasked: the constraints of a tagging scheme, and balanced weights on runs."""

import itertools
import pickle

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from skcrf import CRF, CRFCV, HMM, StructuredPerceptron, StructuredSVM
from skcrf._estimators.preparation import class_weights, label_totals, read_labelled, run_totals
from skcrf._features.encoding import matrix_for_fit
from skcrf.metrics import convert_scheme

BIO = [["B-X", "I-X", "O"], ["O", "B-Y", "I-Y", "I-Y"], ["B-X", "O", "B-Y"], ["O", "B-X", "I-X", "I-X"]]


def features(y):
    return [[{"tag": str(tag)} for tag in tags] for tags in y]


def possible(model, length=2):
    """Every labelling that the model can give."""
    X = [["?"] * length] if isinstance(model, HMM) else [[{}] * length]
    return {tuple(tags) for tags, _ in model.predict_nbest(X, 1000)[0]}


def is_free(model):
    return len(possible(model)) == len(model.classes_) ** 2


@pytest.mark.parametrize("scheme", ["bio", "bioes", "bilou", "ioe2"])
@pytest.mark.parametrize("make", [CRF, lambda: CRFCV(cv=2), StructuredPerceptron, StructuredSVM, HMM])
def test_only_well_formed_tags_are_possible(make, scheme):
    y, model = convert_scheme(BIO, to=scheme), make()
    model = pickle.loads(pickle.dumps(model.fit(y if isinstance(model, HMM) else features(y), y)))
    every = itertools.product(model.classes_, repeat=3)
    assert possible(model, 3) == {t for t in every if convert_scheme([t], to=scheme) == [list(t)]}


@pytest.mark.parametrize(
    "y",
    [
        convert_scheme([*BIO, ["B-X", "B-X"]], to="iob1"),
        [*BIO, ["O", "I-X"]],
        [["DET", "NOUN"], ["I", "VERB"]],
        [[0, 1], [1, 2]],
        [["B", "E"], ["B", "E", "B", "E"]],  # no sequence of one token would have a path
        [["I", "E"], ["E", "I", "E"]],
        [["O", {"O", "I-X"}]],  # no path would reach I-X
        [*BIO, ["O", {"I-X", "I-Y"}]],
    ],
)
def test_other_labels_are_left_free(y):
    assert is_free(CRF(partial_labels=True).fit(features(y), y))


def test_partial_labels_need_only_one_well_formed_reading():
    y = [*BIO, [None, "I-X", {"I-Y", "O"}]]
    assert possible(CRF(partial_labels=True).fit(features(y), y)) == possible(CRF().fit(features(BIO), BIO))


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_the_scheme_is_that_of_all_batches_so_far(method):
    model = StructuredPerceptron(warm_start=True)

    def learn(y):
        return getattr(model, method)(features(y), y)

    assert is_free(learn([["O", "B-X"]]))
    assert possible(learn(BIO)) == possible(CRF(constraints="bio").fit(features(BIO), BIO))
    assert is_free(learn([["O", "I-X"]])) and is_free(learn(BIO))


def test_unlabelled_data_bring_no_scheme_to_an_hmm():
    y = [*BIO, ["O", "I-X"]]
    assert is_free(HMM(warm_start=True, tol=None, max_iter=2).fit(y, y).fit(y))


def test_a_fold_keeps_to_no_scheme_that_the_rest_breaks():
    y = [*BIO, ["O", "I-X"]]
    search = CRFCV(cv=2, c1s=[0], scoring=lambda model, X, y: model.log_likelihood(X, y).mean())
    assert np.isfinite(search.fit(features(y), y).scores_).all()


def test_a_forbidden_transition_may_be_discouraged():
    model = CRF().fit(features(BIO), BIO).set_weights(None, {("O", "I-X"): -10}, start={"I-X": -10})
    assert model.transition_features_["O", "I-X"] == -10 and ("O", "I-X") not in possible(model)


@pytest.mark.parametrize("run", [1, 10])
def test_balanced_weights_count_a_run_once(run):
    y = np.repeat(np.random.default_rng(0).choice(2, (10, 2000), p=[0.9, 0.1]), run, axis=1)
    matrix = matrix_for_fit(np.ones((*y.shape, 1)))
    data, _ = read_labelled(matrix, y, None, constraints=None, partial_labels=False)
    found = class_weights(
        "balanced", data.targets.labels, label_totals(data), run_totals(data), labels_are_final=True
    )
    assert found**run == pytest.approx([1 / 1.8, 5], rel=0.07)


def test_balanced_weights_raise_balanced_accuracy_on_runs():
    random = np.random.default_rng(0)
    blocks = random.choice(3, (40, 40), p=[0.7, 0.2, 0.1])
    X = np.repeat(0.8 * np.eye(3)[blocks] + random.normal(0, 0.6, (40, 40, 3)), 10, axis=1)
    X, y = X + random.normal(0, 0.3, X.shape), np.repeat(blocks, 10, axis=1)
    plain, balanced = (
        balanced_accuracy_score(
            y[10:].ravel(), np.concatenate(CRF(class_weight=w).fit(X[:10], y[:10]).predict(X[10:]))
        )
        for w in (None, "balanced")
    )
    assert balanced > plain
