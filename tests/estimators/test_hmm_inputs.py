"""What the HMM accepts and refuses, and how it sits in scikit-learn."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict

import skcrf
from skcrf import HMM, TemplateVectorizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = [["a", "b", "c"], ["b", "a"], [], ["c"]]
Y = [["A", "B", "C"], ["B", "A"], [], ["C"]]


@pytest.mark.parametrize(
    "form",
    [
        lambda data: (iter(sequence) for sequence in data),
        lambda data: tuple(map(tuple, data)),
        lambda data: np.array([np.array(sequence) for sequence in data], dtype=object),
        lambda data: [[np.str_(item) for item in sequence] for sequence in data],
        lambda data: pytest.importorskip("pandas").Series(data, index=[3, 0, 2, 1]),
    ],
)
def test_any_container_gives_the_same_model(form):
    hmm = HMM().fit(form(X), form(Y))
    assert hmm.predict(form(X)) == hmm.to_crf().predict(form(X)) == Y
    assert_array_equal(hmm.score_samples(form(X)), HMM().fit(X, Y).score_samples(X))


def test_integers_arrays_and_single_columns_are_the_same_symbols():
    table = np.array([[0, 1, 2], [2, 1, 0]])
    hmm = HMM().fit(table, table + 10)
    assert hmm.predict(table[:, :, None]) == hmm.predict(table.tolist()) == [[10, 11, 12], [12, 11, 10]]
    assert hmm.symbols_.tolist() == [0, 1, 2] and type(hmm.predict([[0]])[0][0]) is int


def test_symbols_that_look_alike_stay_apart():
    words = [1, "1", ("1", "2"), (1, 2), '["1", "2"]', "any", "a\0", "a", "\n", "", " --> ", "語", "\ud800"]
    labels = [f"{index}:\0" for index in range(len(words))]
    hmm = HMM().fit([[word] for word in words], [[label] for label in labels])
    assert set(hmm.symbols_) == set(words)
    assert hmm.predict([words]) == hmm.to_crf().predict([words]) == [labels]


def test_edge_sizes():
    hmm = HMM().fit(X, Y)
    assert hmm.predict([]) == hmm.to_crf().predict([]) == [] and hmm.predict([[]]) == [[]]
    assert hmm.score_samples([]).shape == (0,)
    assert hmm.score([["a", "b"]], [["A", "never seen"]]) == 0.5
    assert HMM().fit([["a"]], [["A"]]).predict([["b", "a"]]) == [["A", "A"]]
    assert HMM(2, alpha=0, random_state=0).fit([["a", "a"]]).n_iter_ == 11  # a loss of 0 converges
    many = [list(range(1000))]
    assert HMM().fit(many, many).predict([[5, 6, 7]]) == [[5, 6, 7]]


def test_a_million_tokens_in_one_sequence():
    words = [[0, 1, 1, 2] * 250_000]
    hmm = HMM(2, alpha=0, max_iter=1, random_state=0).fit(words)
    assert_allclose(hmm.score_samples(words), -hmm.loss_curve_[0])


def test_scheme_constraints_hold_without_evidence():
    labels = [["B-X", "E-X", "O"], ["S-X", "O"], [], ["O"]]
    hmm = HMM(constraints="bioes").fit([*X, ["a"]], [*labels, None])
    assert hmm.end_probabilities_[0] == 0
    assert hmm.predict([["a"]]) != [["B-X"]] and hmm.to_crf().predict_proba([["a"]])[0][0, 0] == 0
    with pytest.raises(ValueError, match="no path"):
        hmm.predict([["a"]], allowed=[["B-X"]])


def test_searches_with_and_without_labels():
    assert list(cross_val_predict(HMM(), X * 3, Y * 3, cv=3)) == Y * 3
    assert GridSearchCV(HMM(), {"alpha": [0.1, 1]}, cv=3).fit(X * 3, [*Y[:3], None] * 3).best_score_ == 1
    words = [["a", "b"] * 5] * 6
    search = GridSearchCV(HMM(n_init=3, random_state=0), {"n_states": [1, 2]}, cv=2).fit(words)
    assert search.best_params_ == {"n_states": 2}
    assert_allclose(search.score(words), search.score_samples(words).mean() / 10)


def test_copies_and_threads_predict_the_same():
    hmm = HMM(2, random_state=0).fit(X)
    for model in hmm, hmm.to_crf():
        models = [model] * 6 + [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(lambda each: each.predict_proba([["a", "z"]])[0], models)
        assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("params", "words", "labels", "message"),
    [
        ({}, X, Y[:3], "4 sequences, but y has 3"),
        ({}, X, [None], "4 sequences, but y has 1"),
        ({}, X, [None, ["B"], [], ["C"]], "sequence 1 differ"),
        ({}, ["a", "b"], ["A", "B"], "single sequence"),
        ({}, X, "ABCD", "y must be a list"),
        ({}, [["a", None]], [["A", "B"]], "sequence 0, token 1 is None"),
        ({}, [[1], [1.0]], [["A"], ["B"]], "sequence 1, token 0 is 1.0"),
        ({}, [[("a", np.nan)]], [["A"]], "sequence 0, token 0"),
        ({}, [[{"word": "a"}]], [["A"]], "not features"),
        ({}, TemplateVectorizer().fit_transform(X), Y, "no vectorizer"),
        ({}, X, [None, ["B", None], [], ["C"]], r"sequence 1, token 1.*HMM\(partial_labels=True"),
        ({}, [[]], [[]], "no tokens"),
        ({"n_states": 2}, [], None, "no tokens"),
        ({}, X, None, "n_states"),
        ({"n_states": 2}, X, Y, "y has 3 labels"),
        ({"constraints": [("A", "B")]}, X, Y, "sequence 0, token 1"),
        ({"symbols": ["a", "b"]}, [[], *X[1:]], [[], *Y[1:]], "'c' at sequence 3, token 0"),
        ({"symbols": ["a", "a"]}, X, Y, "distinct"),
        ({"start_init": [0.5, 0.6]}, X, None, "sum to 1"),
        ({"start_init": [np.nan, 1]}, X, None, "sum to 1"),
        ({"transitions_init": [[1, 0], [2, -1]]}, X, None, r"transitions_init\[1\]"),
        ({"transitions_init": "uniform"}, X, None, "2-D array"),
        ({"transitions_init": np.eye(2), "fit_ends": True}, X, None, r"needs \(2, 3\)"),
        ({"emissions_init": np.eye(2)}, X, None, r"needs \(2, 3\)"),
        (
            {"emissions_init": np.eye(3), "start_init": [1, 0, 0]},
            [[], *X],
            None,
            "no path through sequence 2",
        ),
        *[({name: -1}, X, Y, name) for name in ("n_states", "alpha", "tol", "n_init", "max_iter", "verbose")],
        *[({name: "x"}, X, Y, name) for name in ("fit_ends", "decoder", "n_jobs", "symbols", "constraints")],
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_earlier_model(params, words, labels, message):
    hmm = HMM().fit(X, Y)
    with pytest.raises((TypeError, ValueError), match=message):
        hmm.set_params(**params).fit(words, labels)
    assert hmm.set_params(**HMM().get_params()).predict(X) == Y


def test_other_refusals():
    for call in HMM().predict, HMM().score_samples, lambda _: HMM().to_crf(), lambda _: HMM().generate():
        with pytest.raises(NotFittedError):
            call(X)
    assert not hasattr(HMM(), "symbols_")
    with pytest.raises(MemoryError, match="10,000,000 states"):
        HMM(10**7).fit(X)
    with pytest.raises(ValueError, match="Give a length"):
        HMM().fit(X, Y).generate()


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_saved_model_comes_back_bit_for_bit(tmp_path, alpha):
    words = [[1, "1", ("1", 2), "a\0b", "\ud800", "ab", "cb"], [2**70, "ab", "語"]]
    hmm = HMM(alpha=alpha, start_init=np.array([0.25, 0.75]), max_iter=3, random_state=0).fit(words)
    tests, loaded = [*words, ["zb", ("z", 2), 9]], []
    for model in hmm.to_crf(), hmm:
        skcrf.save(model, tmp_path / "model")
        loaded.append(skcrf.load(tmp_path / "model"))
        assert_array_equal(*(np.vstack(each.predict_proba(tests)) for each in (model, loaded[-1])))
    assert_array_equal(loaded[1].score_samples(tests), hmm.score_samples(tests))
    assert_array_equal(loaded[1].to_crf().coef_, hmm.to_crf().coef_)
    assert loaded[1].loss_curve_ == hmm.loss_curve_
    assert loaded[1].generate(length=9, random_state=0) == hmm.generate(length=9, random_state=0)


def test_the_column_of_hmmlearn_gives_a_warning():
    column = np.repeat([0, 1], 5).reshape(-1, 1)
    for X in column, column.tolist():
        with pytest.warns(UserWarning, match=r"10 sequences of one token.*\[np.ravel\(X\)\]"):
            model = HMM(n_states=2, random_state=0).fit(X)
    for method in model.predict, model.score:
        with pytest.warns(UserWarning, match="10 sequences of one token"):
            method(column)


@pytest.mark.parametrize("X", [np.zeros((5, 1), dtype=int), [[0]] * 5, np.zeros(5, dtype=int)])
@pytest.mark.parametrize("lengths", [[2, 3], np.array([5])])
def test_the_lengths_of_hmmlearn_get_advice_that_works(X, lengths):
    model = HMM(n_states=2, random_state=0).fit(np.split(np.ravel(X), np.cumsum(lengths)[:-1]))
    for method in model.fit, model.score:
        with pytest.raises(TypeError, match=r"np.split\(np.ravel\(X\), np.cumsum\(lengths\)\[:-1\]\)"):
            method(X, lengths)
