"""Streams, warm starts, stopping and awkward input, for every online learner."""

import pickle

import numpy as np
import pytest
from online_cases import flat_weights, make_case
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import skcrf
from skcrf import CRF, DictSequenceVectorizer, StructuredPerceptron, StructuredSVM
from skcrf._training.online.trainers import OnlineTrainer

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

LEARNERS = {
    **{update: StructuredPerceptron(update=update) for update in ("perceptron", "pa", "arow")},
    "svm": StructuredSVM(),
    "sgd": CRF(solver="sgd", c2=0.1),
    "sgd-l1": CRF(solver="sgd", c1=0.05, c2=0.1),
}


@pytest.fixture(params=LEARNERS)
def model(request):
    return clone(LEARNERS[request.param]).set_params(random_state=0)


def words(labels, n=40, seed=0):
    """Each label has three words of its own."""
    random = np.random.RandomState(seed)
    y = [random.choice(list(labels), random.randint(1, 7)).tolist() for _ in range(n)]
    return [[{"word": f"{label}{random.randint(3)}"} for label in row] for row in y], y


@pytest.mark.parametrize("route", ["dicts", "growing", "hashed"])
def test_later_batches_bring_new_features_and_labels(model, route):
    vectorizer = DictSequenceVectorizer(n_features=2**12 if route == "hashed" else None)

    def encode(X):
        return X if route == "dicts" else vectorizer.partial_fit(X).transform(X)

    for seed, labels in enumerate(["mz", "mz", "amz", "amz", "amzq", "aq", "aq", "aq"]):
        X, y = words(labels, 100, seed)
        model.partial_fit(encode(X), y)
    X, y = words("amzq", seed=99)
    assert model.classes_.tolist() == list("amqz")
    assert model.score(encode(X), y) > 0.95


@pytest.mark.parametrize("name", ["perceptron", "pa", "arow", "svm"])
def test_batches_equal_one_pass(name):
    X, y, weights = make_case(0, 30)
    whole = clone(LEARNERS[name]).set_params(shuffle=False, all_possible_states=True)
    stream = clone(whole)
    whole.partial_fit(X, y, weights)
    for part in slice(0, 1), slice(1, 12), slice(12, 30):
        stream.partial_fit(X[part], y[part], weights[part], classes=[0, 1, 2])
    np.testing.assert_allclose(flat_weights(stream), flat_weights(whole), atol=1e-9)


@pytest.mark.parametrize("update", ["perceptron", "pa", "arow"])
def test_warm_starts_and_batches_go_on_where_fit_stopped(update):
    X, y, _ = make_case(0, 30)
    long = StructuredPerceptron(update=update, max_iter=5, tol=None, random_state=0).fit(X, y)
    short = clone(long).set_params(max_iter=2, warm_start=True).fit(X, y).fit(X, y).partial_fit(X, y)
    np.testing.assert_allclose(flat_weights(short), flat_weights(long), atol=1e-9)


def test_state_follows_features_and_labels_that_move(model):
    """A label that sorts first renumbers the others, which must not change what is learnt about them."""
    (X, y), (more, more_y) = words("mz"), words("amz", seed=1)
    other = clone(model).partial_fit(X, y).partial_fit(more, more_y)
    vectorizer = DictSequenceVectorizer().fit(more[::-1] + X)
    model.partial_fit(X, y).partial_fit(vectorizer.transform(more), more_y)
    assert model.state_features_ == pytest.approx(other.state_features_, abs=1e-9)


def test_state_survives_pickle(model):
    model.partial_fit(*words("ab"))
    copy = pickle.loads(pickle.dumps(model))
    batch = words("abc", seed=1)
    assert copy.partial_fit(*batch).state_features_ == model.partial_fit(*batch).state_features_


def test_a_loaded_model_goes_on(model, tmp_path):
    skcrf.save(model.fit(*words("ab")), tmp_path / "model")
    loaded = skcrf.load(tmp_path / "model").partial_fit(*words("abc", 300, seed=1))
    assert loaded.score(*words("abc", seed=2)) == 1
    assert skcrf.load(tmp_path / "model").partial_fit(*words("a", 1)).score(*words("ab", seed=2)) == 1


def test_warm_start_keeps_old_labels_and_learns_new_ones(model):
    model.set_params(warm_start=True).fit(*words("mz")).fit(*words("am", 200))
    assert model.classes_.tolist() == list("amz")
    assert model.score(*words("am", seed=1)) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_interrupted_call_leaves_the_model_and_its_state(model, method, monkeypatch):
    untouched = clone(model).partial_fit(*words("ab"))
    model.set_params(warm_start=True).partial_fit(*words("ab"))
    visit_all = OnlineTrainer.visit_all

    def interrupted(trainer):
        visit_all(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OnlineTrainer, "visit_all", interrupted)
        getattr(model, method)(
            words("ab")[0], [["b" if a == "a" else "a" for a in y] for y in words("ab")[1]]
        )
    assert model.state_features_ == untouched.state_features_
    batch = words("abc", seed=2)
    assert model.partial_fit(*batch).state_features_ == untouched.partial_fit(*batch).state_features_


@pytest.mark.parametrize("dense", [False, True])
def test_an_unscaled_feature_does_no_harm(model, dense):
    random = np.random.RandomState(0)
    X, y = words("abcd", 300)
    for token in (token for row in X for token in row):
        token["size"] = random.uniform(2000, 4000, 1 if dense else None)
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.99


def test_weights_settle_a_conflict(model):
    X, y = [[{"x": 1}]] * 40, [["a"], ["b"]] * 20
    for label, weights in ("a", [10, 1]), ("b", [1, 10]):
        assert model.fit(X, y, weights * 20).predict(X[:1]) == [[label]]
        assert clone(model).set_params(class_weight={label: 10}).fit(X, y).predict(X[:1]) == [[label]]


def test_stopping(model):
    X, y, _ = make_case(0, 30)
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        model.set_params(max_iter=2).fit(X, y)
    assert caught[0].filename == __file__
    assert model.set_params(max_iter=40, tol=None).fit(X, y).n_iter_ == 40
    scores = model.set_params(early_stopping=True, n_iter_no_change=2).fit(X, y).validation_scores_
    assert len(scores) == np.argmax(scores) + 3


def test_tol_bounds_the_perceptrons_mean_loss():
    losses = StructuredPerceptron(tol=1e-5, random_state=0).fit(*words("abc")).loss_curve_
    assert losses[-1] < 1e-5 <= min(losses[:-1])


def test_methods_that_do_not_apply_are_absent():
    assert not hasattr(CRF(), "partial_fit")
    assert not hasattr(StructuredPerceptron(), "predict_proba")
    assert not hasattr(StructuredSVM(), "predict_proba")


def test_a_batch_that_would_lose_features_is_refused(model):
    X, y = words("cd")
    with pytest.raises(ValueError, match=r"no column for the feature 'word:[ab]"):
        model.partial_fit(*words("ab")).partial_fit(DictSequenceVectorizer().fit_transform(X), y)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("zero-one", "'hamming', a dict or a square array"),
        (1 - np.eye(3), "there are 2 labels"),
        (np.ones((2, 2)), "predicting 'a' where 'a' is true"),
        ([[0, -1], [1, 0]], "predicting 'b' where 'a' is true"),
        ({"a": 1}, "pair"),
        ({("a", "B"): 2}, "'B', which is not in y"),
    ],
)
def test_bad_costs_are_refused(cost, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(cost=cost).fit(*words("ab"))


def test_partial_fit_goes_on_from_the_weights_that_early_stopping_kept(model):
    X, y, _ = make_case(0, 30)
    kept = flat_weights(model.set_params(early_stopping=True, tol=None, n_iter_no_change=3).fit(X, y))
    assert np.argmax(model.validation_scores_) < model.n_iter_ - 1
    np.testing.assert_allclose(flat_weights(model.partial_fit(X[:1], y[:1], [1e-12])), kept, atol=1e-6)
