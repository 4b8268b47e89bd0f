"""Tensors, Arrow and polars give the result of the same values in lists."""

import numpy as np
import pytest
from learners import X as WORDS, Y as TAGS
from numpy.testing import assert_array_equal, assert_equal
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf import CRF, HMM, SequenceMatrix, Tagger, TemplateVectorizer, compat, inference, metrics
from skcrf.model_selection import find_label_errors

# Quarters, which even bfloat16 holds exactly.
RANDOM = np.random.default_rng(0)
X = (RANDOM.integers(-8, 8, (6, 4, 3)) / 4).tolist()
Y = np.argmax(X, axis=2).tolist()
WEIGHTS = [0.5, 1.0, 2.0, 1.0, 0.25, 1.5]


def tensor(values, dtype=None):
    torch = pytest.importorskip("torch")
    result = torch.tensor(values)
    return (
        result.to(getattr(torch, dtype or "float64")).requires_grad_()
        if result.is_floating_point()
        else result
    )


def scalar_tensors(values):
    return list(map(scalar_tensors, values)) if isinstance(values, list) else tensor(values)


def arrow(values):
    return pytest.importorskip("pyarrow").array(values)


def polars(values):
    return pytest.importorskip("polars").Series(values)


def each(convert):
    return lambda values: [convert(item) if isinstance(item, list) else item for item in values]


COLUMNS = {
    "arrow": arrow,
    "chunks": lambda values: pytest.importorskip("pyarrow").chunked_array([values[:1], values[1:]]),
    "arrow scalars": lambda values: list(arrow(values)),
    "arrow arrays": each(arrow),
    "polars": polars,
    "polars series": each(polars),
}
FORMS = COLUMNS | {
    "tensor": tensor,
    "bfloat16": lambda values: tensor(values, "bfloat16"),
    "tensors": lambda values: list(tensor(values)),
    "scalar tensors": scalar_tensors,
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def test_fit_predict_and_score(form):
    expected, model = CRF().fit(X, Y, WEIGHTS), CRF().fit(form(X), form(Y), form(WEIGHTS))
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_equal(expected.predict_proba(form(X)), expected.predict_proba(X))
    assert model.score(form(X), form(Y[::-1]), form(WEIGHTS)) == model.score(X, Y[::-1], WEIGHTS) > 0
    assert model.predict(X, allowed=form(Y[::-1])) == Y[::-1]


def test_symbols_and_given_probabilities(form, tmp_path):
    options = {
        "start_init": [0.25, 0.75],
        "transitions_init": [[0.5, 0.5], [0.25, 0.75]],
        "symbols": [0, 1, 2],
    }
    expected = HMM(**options, max_iter=2, tol=None, random_state=0).fit(Y)
    model = HMM(
        **{name: form(value) for name, value in options.items()}, max_iter=2, tol=None, random_state=0
    )
    assert_array_equal(model.fit(form(Y)).score_samples(form(Y)), expected.score_samples(Y))
    skcrf.save(model, tmp_path / "model")
    assert_array_equal(skcrf.load(tmp_path / "model").start_init, options["start_init"])


def test_from_arrays(form):
    matrix = SequenceMatrix.from_arrays(form(X[0]), form([1, 3]), edge=form(X[1]))
    assert_array_equal(matrix.toarray(), np.hstack(X[:2]))
    assert matrix[form([1, 0])].lengths.tolist() == [3, 1]


@pytest.mark.parametrize("estimator", [CRF(), compat.CRF()], ids=["CRF", "compat"])
def test_values_in_dicts(form, estimator):
    def dicts(convert):
        return [[{"vector": convert(row), "number": convert(row)[0]} for row in table] for table in X]

    expected = estimator.fit(dicts(list), Y).state_features_
    assert estimator.fit(dicts(form), form(Y)).state_features_ == pytest.approx(expected, abs=1e-5)


def test_metrics(form):
    for measure in metrics.token_accuracy_score, metrics.many_to_one_accuracy_score:
        assert measure(form(Y), form(Y[::-1]), sample_weight=form(WEIGHTS)) == measure(
            Y, Y[::-1], sample_weight=WEIGHTS
        )
    assert compat.metrics.flat_accuracy_score(form(Y), Y) == 1
    probabilities = (np.eye(3)[Y] / 4 + 0.25).tolist()
    assert metrics.log_loss(form(Y), form(probabilities), labels=form([0, 1, 2])) == pytest.approx(np.log(2))


def test_inference(form):
    arguments = X, X[0][:3], X[1][0], X[1][1]
    options = {
        "mask": (np.array(X) >= np.max(X, axis=2, keepdims=True) - 2).tolist(),
        "lengths": [4, 3, 2] * 2,
    }
    found = inference.forward_backward(*map(form, arguments), **{k: form(v) for k, v in options.items()})
    assert_equal(found, inference.forward_backward(*arguments, **options))
    assert_equal(inference.viterbi(form(X[0]), X[0][:3]), inference.viterbi(X[0], X[0][:3]))


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_words_and_tags(column):
    model = make_pipeline(TemplateVectorizer(), CRF()).fit(column(WORDS), column(TAGS))
    assert [span.text for span in Tagger(model).predict_spans(column(WORDS))[0]] == ["Ana", "Lima"]
    wrong = [["O", *TAGS[0][1:]], *TAGS[1:]]
    assert find_label_errors(model, column(WORDS), column(wrong), cv=3)[0].word == "Ana"
    dicts = [[{"word": word} for word in words] for words in WORDS]
    assert CRF().fit(column(dicts), TAGS).predict(dicts) == TAGS


@pytest.mark.parametrize("column", [arrow, polars])
def test_nulls_are_none(column):
    y = [None, [None, *TAGS[1][1:]], *TAGS[2:]]
    model = HMM(partial_labels=True).fit(WORDS, column(y))
    assert_array_equal(model.log_likelihood(WORDS, column(y)), model.log_likelihood(WORDS, y))
    assert model.predict(WORDS, allowed=column(y)) == TAGS


def test_columns_of_vectors_and_whole_tables():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    table = np.array(X[0], dtype=np.float32)
    fixed = pa.FixedSizeListArray.from_arrays(np.vstack([table, table]).ravel(), 3)[4:]
    frame = pl.DataFrame(table)
    for values in fixed, pa.FixedShapeTensorArray.from_numpy_ndarray(table), pl.Series(table), frame:
        assert_array_equal(SequenceMatrix.from_arrays(values, [4]).toarray(), table)
    for whole in frame, frame.to_arrow():
        with pytest.raises(TypeError, match="from_frame"):
            CRF().fit(whole, Y)


def test_sparse_tensors_stay_sparse():
    matrix = SequenceMatrix.from_arrays(tensor(X[0]).to_sparse(), [4], dense=tensor(X[1]))
    assert "3 sparse + 3 dense" in repr(matrix)
    assert_array_equal(matrix.toarray(), np.hstack(X[:2]))
    model = CRF().fit(X, Y)
    assert model.predict([tensor(table).to_sparse() for table in X]) == model.predict(X)


def test_tensors_among_other_labels_and_on_another_device():
    torch = pytest.importorskip("torch")

    class Remote(torch.Tensor):
        def numpy(self):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    model = CRF().fit(tensor(X).as_subclass(Remote), Y)
    assert model.score(X[:2], Y[:1] * 2, [1.0, tensor(0.0)]) == model.score(X[:1], Y[:1])
    allowed = [[None, tensor(2), {tensor(1)}, tensor([0])]]
    assert model.predict(X[:1], allowed=allowed)[0][1:] == [2, 1, 0]


@pytest.mark.parametrize("estimator", [CRF(), compat.CRF(), HMM()], ids=["CRF", "compat", "HMM"])
def test_strings_are_not_scored_against_integers(estimator):
    data = Y if isinstance(estimator, HMM) else [[{"word": str(label)} for label in labels] for labels in Y]
    strings = np.array(Y).astype(str).tolist()
    for fitted, scored in (Y, strings), (strings, Y):
        for method in estimator.fit(data, fitted).score, estimator.log_likelihood:
            with pytest.raises(ValueError, match="Convert them to one type"):
                method(data, scored)


def test_tensors_in_templates_and_as_classes():
    table = tensor([[1.0, 2.0], [3.0, 4.0]]).requires_grad_()
    tokens = [[("a", table[0], table[0, 1]), ("b", table[1], table[1, 1])]]
    for embedding in (arrow(["a", "b"]), table), {"a": table[0], "b": table[1]}:
        vectorizer = TemplateVectorizer(
            ["size[0]", "word[0].embedding(e)", "state[0].vector"],
            columns=["word", "state", "size"],
            embeddings={"e": embedding},
        )
        assert vectorizer.fit_transform(tokens).toarray().tolist() == [[2, 1, 2, 1, 2], [4, 3, 4, 3, 4]]
    for classes in tensor([0, 1, 2]), arrow([0, 1, 2]), polars([0, 1, 2]):
        model = CRF(solver="sgd").partial_fit([[{"w": "a"}]], [[1]], classes=classes)
        assert model.classes_.tolist() == [0, 1, 2]
