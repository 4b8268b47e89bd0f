"""Input that every learner must take."""

import copy
import pickle
import tempfile

import numpy as np
import pytest
from learners import X, Y
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import skcrf
from skcrf import SequenceMatrix, metrics

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def noisy_signs(n_sequences=60):
    """Each token's label is the sign of a number. With it comes an indicator that is mostly right."""
    random = np.random.default_rng(0)
    values = random.choice([-1, 1], size=(n_sequences, 6)) * random.uniform(0.5, 1.5, size=(n_sequences, 6))
    hints = (values > 0) ^ (random.random(values.shape) < 0.1)
    return values.tolist(), hints.tolist(), np.where(values > 0, "up", "down").tolist()


@pytest.mark.parametrize("form", ["number", "vector", "array", "rows", "sparse"])
def test_negative_values_are_learnt(featured, form):
    values, _, y = noisy_signs()
    convert = {
        "number": lambda row: [{"v": value} for value in row],
        "vector": lambda row: [{"v": [value, 0]} for value in row],
        "array": lambda row: np.array(row, dtype=np.float32)[:, None],
        "rows": lambda row: [[value] for value in row],
        "sparse": lambda row: sparse.csr_array(np.array(row)[:, None]),
    }[form]
    data = [convert(row) for row in values]
    assert featured.make().fit(data[:40], y[:40]).score(data[40:], y[40:]) > 0.97


def test_a_feature_whose_values_sum_to_zero_or_less_keeps_its_weights(featured):
    data = [[{"v": -1.0}], [{"v": 1.0}], [{"v": -1.0}], [{"v": 1.0}]]
    model = featured.make(fit_boundaries=False, all_possible_transitions=False).fit(
        data, [["a"], ["a"], ["b"], ["a"]]
    )
    assert model.n_weights_ == 2


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_one_unscaled_feature_among_indicators(featured):
    _, hints, y = noisy_signs(150)
    random = np.random.default_rng(1)
    plain = [[{"hint": str(hint)} for hint in row] for row in hints]
    with_size = [[token | {"size": random.uniform(2000, 4000)} for token in row] for row in plain]
    scores = [
        featured.make().fit(data[:100], y[:100]).score(data[100:], y[100:]) for data in (plain, with_size)
    ]
    assert scores[1] > scores[0] - 0.03 > 0.75


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_huge_scores_at_prediction(featured, scale):
    values, _, y = noisy_signs(20)
    data = np.array(values)[:, :, None]
    model = featured.make().fit(data, y)
    assert model.predict(data * scale) == y
    if hasattr(model, "predict_proba"):
        assert_allclose(np.vstack(model.predict_proba(data * scale)).sum(axis=1), 1)
        assert_allclose(np.vstack(model.predict_pairwise_marginals(data * scale)).sum(axis=(1, 2)), 1)
        assert np.isfinite(model.log_likelihood(data * scale, y[::-1])).all()


def outputs(model, data):
    """What each prediction method returns."""
    names = (
        "predict",
        "predict_nbest",
        "predict_spans",
        "predict_proba",
        "predict_marginals",
        "predict_pairwise_marginals",
        "sample",
    )
    return [getattr(model, name)(data) for name in names if hasattr(model, name)]


@pytest.mark.parametrize("chosen", [[0], [0, 0], []], ids=["one", "equal", "none"])
def test_every_batch_gives_the_type_that_a_ragged_one_does(learner, chosen):
    model, data = learner.fit(), learner.encode(X)
    for ragged, found in zip(outputs(model, data), outputs(model, [data[i] for i in chosen]), strict=True):
        assert type(found) is type(ragged)
        assert np.asarray(found).shape == (len(chosen),)
        assert all(type(item) is type(ragged[0]) for item in found)


@pytest.mark.parametrize("n_copies", [1, 3])
def test_fit_on_one_sequence_or_equal_ones(learner, n_copies):
    assert learner.fit(X[:1] * n_copies, Y[:1] * n_copies).predict(learner.encode(X[:1])) == Y[:1]


def test_empty_sequences(learner):
    words, y = [[], *X[:2], [], *X[2:], []], [[], *Y[:2], [], *Y[2:], []]
    model = learner.fit(words, y)
    assert_array_equal(model.transitions_, learner.fit().transitions_)
    assert model.predict(learner.encode(words)) == y
    assert model.score(learner.encode(words), y) == 1
    assert all(len(found) == 2 for found in outputs(model, [[], []]))
    if hasattr(model, "predict_proba"):
        assert [table.shape for table in model.predict_proba(learner.encode(words))] == [
            (len(labels), 3) for labels in y
        ]
        assert model.log_likelihood([[]], [[]]).tolist() == [0]


def test_empty_dicts_and_unseen_features_count_for_nothing(featured):
    model = featured.fit()
    assert model.predict_nbest([[{"new": 5}, {"word": "new"}]]) == model.predict_nbest([[{}, {}]])
    assert featured.make().fit([[{}, {}, {}]] * 4, [["a", "b", "c"]] * 4).predict([[{}, {"x": 1}, {}]]) == [
        ["a", "b", "c"]
    ]


def test_unseen_words_get_labels(learner):
    (labels,) = learner.fit().predict(learner.encode([["Zed", "sees", "Oslo"]]))
    assert [label in Y[0] for label in labels] == [True] * 3


def test_one_label(learner):
    y = [["O"] * len(words) for words in X]
    model = learner.fit(X, y)
    assert model.predict(learner.encode(X)) == y
    if hasattr(model, "predict_proba"):
        assert_allclose(np.vstack(model.predict_proba(learner.encode(X))), 1)


@pytest.mark.parametrize(
    "labels",
    [
        (7, -1, 2**40),
        (2**70, 0, 1),
        (0.5, 1.5, -2.0),
        np.array([3, 1, 2], dtype=np.int16),
        np.array(["a", "b", "c"]),
        (b"a", b"b", b"c"),
        (("B", 1), ("B", 2), ("O", 0)),
        (1, "1", (1,)),
        ("", "None", "nan"),
    ],
    ids=str,
)
def test_labels_come_back_in_their_own_type(learner, labels):
    rename = dict(zip(["B-PER", "O", "B-LOC"], labels, strict=True))
    y = [[rename[label] for label in row] for row in Y]
    model = learner.fit(X, y)
    assert repr(list(model.predict(learner.encode(X)))) == repr(y)
    assert model.score(learner.encode(X), y) == 1
    assert model.classes_.shape == (3,)
    assert set(model.classes_) == set(labels)


def objects(items):
    return np.fromiter(items, dtype=object)


def shuffled_series(items):
    return pytest.importorskip("pandas").Series(
        list(items), index=np.random.default_rng(0).permutation(len(items))
    )


@pytest.mark.parametrize("container", [tuple, iter, objects, shuffled_series])
def test_any_ordered_container_does_at_either_level(learner, container):
    def wrap(rows):
        return container([container(row) for row in rows])

    data, weights = learner.encode(X), [1, 2, 3, 4] * 3
    expected = learner.make().fit(data, Y, sample_weight=weights)
    model = learner.make().fit(wrap(data), wrap(Y), sample_weight=container(weights))
    assert model.predict_nbest(wrap(data)) == expected.predict_nbest(data)
    assert model.score(wrap(data), wrap(Y)) == 1
    assert model.predict(wrap(data), allowed=wrap(Y)) == Y


def test_numpy_scalars_as_values_and_parameters(featured):
    values, hints, y = noisy_signs(10)
    rows = list(zip(np.float32(values), np.array(hints), strict=True))
    scalars = [[{"v": v, "hint": h, "n": np.int8(2)} for v, h in zip(*row, strict=True)] for row in rows]
    plain = [[{key: value.item() for key, value in token.items()} for token in row] for row in scalars]
    model = featured.make(max_iter=np.int64(5), n_jobs=np.int32(1), fit_boundaries=np.True_).fit(scalars, y)
    assert_array_equal(model.coef_, featured.make(max_iter=5).fit(plain, y).coef_)


def test_any_text_is_kept_whole(learner, tmp_path):
    texts = [
        "a",
        "a\0",
        "a\0b",
        "a\nb",
        "a:b",
        "a|b",
        "a --> b",
        " a",
        "東京",
        "🙂",
        "\ud800",
        "a\\:b",
        "x" * 5000,
    ]
    words = [[text] for text in texts] * 3
    model = learner.fit(words, words)
    skcrf.save(model, tmp_path / "model")
    for same in model, skcrf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert same.predict(learner.encode(words)) == words
        assert same.classes_.tolist() == sorted(texts)
        assert same.state_features_ == model.state_features_
    if learner.takes_features:
        assert {(f"word:{text}", text) for text in texts[1:]} <= model.state_features_.keys()


def test_a_label_that_only_the_test_set_has_is_wrong(learner):
    model, data, y = learner.fit(), learner.encode(X[:1]), [["B-NEW", *Y[0][1:]]]
    assert model.score(data, y) == metrics.token_accuracy_scorer(model, data, y) == 1 - 1 / len(y[0])
    assert metrics.span_f1_scorer(model, data, y) == 0.5


def test_a_weight_of_zero_removes_a_sequence(learner):
    data = learner.encode([*X, X[0]])
    model = learner.make().fit(data, [*Y, ["junk"] * len(X[0])], sample_weight=[1] * len(X) + [0])
    assert model.predict_nbest(data) == learner.fit().predict_nbest(data)


def test_fit_changes_and_keeps_none_of_its_input(featured):
    table, y = np.array(noisy_signs(4)[0]).reshape(-1, 1), np.array(noisy_signs(4)[2])
    table.flags.writeable = y.flags.writeable = False
    copied = table.copy()
    model = featured.make().fit(SequenceMatrix.from_arrays(copied, [6] * 4), y)
    assert_array_equal(copied, table)
    copied[:] = 0
    assert model.predict(SequenceMatrix.from_arrays(table, [6] * 4)) == y.tolist()


def test_copies_are_self_contained_and_no_file_is_made(learner, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model, data = learner.fit(), learner.encode(X)
    expected = model.predict_nbest(data)
    copies = (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        copy.copy(model),
        clone(model).fit(data, Y),
    )
    model.fit(data[:1], [["other"] * len(data[0])])
    assert all(same.predict_nbest(data) == expected for same in copies)
    assert not list(tmp_path.iterdir())
