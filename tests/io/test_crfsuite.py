from itertools import islice

import numpy as np
import pytest
from damage import cuts, flips
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline, make_union

from skcrf import CRF, TemplateVectorizer
from skcrf.datasets import iter_conll, load_sample
from skcrf.io import read_crfsuite, write_crfsuite
from skcrf.metrics import convert_scheme

pycrfsuite = pytest.importorskip("pycrfsuite")

ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]
WORDS, TAGS = load_sample()


def features(words):
    return [
        {
            "bias": 1,
            "w": word,
            "end": word[-2:],
            "length": len(word) / 5 - 1,
            "before": before,
            "é中": word.istitle(),
        }
        for word, before in zip(words, ["", *words], strict=False)
    ]


X = [features(words) for words in WORDS]


def train_crfsuite(path, X, y, algorithm="lbfgs"):
    trainer = pycrfsuite.Trainer(algorithm, {"max_iterations": 10}, verbose=False)
    for tokens, labels in zip(X, y, strict=True):
        trainer.append(tokens, labels)
    trainer.train(str(path))
    return path


def assert_agree(model, path, X, their_X=None):
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    assert tagger.labels() == list(model.classes_)
    for tokens, labels, table in zip(their_X or X, model.predict(X), model.predict_proba(X), strict=True):
        assert tagger.tag(tokens) == labels
        theirs = [[tagger.marginal(label, t) for label in model.classes_] for t in range(len(tokens))]
        np.testing.assert_allclose(table, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_their_model_predicts_the_same_here_and_when_written_back(tmp_path, algorithm):
    path = train_crfsuite(tmp_path / "theirs", X[:150], TAGS[:150], algorithm)
    model = read_crfsuite(path)
    assert_agree(model, path, X[150:])
    assert read_crfsuite(path.read_bytes()).state_features_ == model.state_features_
    write_crfsuite(model, tmp_path / "ours")
    assert (tmp_path / "ours").stat().st_size == path.stat().st_size
    assert_agree(model, tmp_path / "ours", X[150:])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["conll2000/train.txt", "conll2002/esp.testa", "twpos/oct27.train"])
def test_real_corpora(tmp_path, corpora, name, algorithm):
    words, y = zip(*islice(iter_conll(corpora / name, columns=0), 130), strict=True)
    X = [features(sentence) for sentence in words]
    path = train_crfsuite(tmp_path / "theirs", X[:100], y[:100], algorithm)
    model = read_crfsuite(path)
    assert_agree(model, path, X[100:])
    write_crfsuite(model, path)
    assert_agree(model, path, X[100:])


def test_a_model_without_boundaries_is_written_as_it_is(tmp_path):
    model = CRF(c1=0.1, fit_boundaries=False).fit(X[:100], TAGS[:100])
    write_crfsuite(model, tmp_path / "m")
    assert_agree(model, tmp_path / "m", X[100:])
    tagger = pycrfsuite.Tagger()
    tagger.open(str(tmp_path / "m"))
    possible = {pair: weight for pair, weight in tagger.info().transitions.items() if weight > -1e20}
    assert possible == pytest.approx(model.transition_features_, abs=1e-6)
    assert read_crfsuite(tmp_path / "m").state_features_ == model.state_features_


@pytest.mark.parametrize("scheme", ["iob1", "bio", "bioes"])
def test_a_bias_carries_the_weights_and_constraints_of_starts_and_ends(tmp_path, scheme):
    model = CRF().fit(X[:100], convert_scheme(TAGS[:100], to=scheme))
    write_crfsuite(model, tmp_path / "m", bias="bias")
    assert_agree(model, tmp_path / "m", [*X[100:150], *(tokens[1:] for tokens in X[:50]), X[0][:1]])


def test_a_pipeline_uses_its_own_bias(tmp_path):
    model = make_pipeline(TemplateVectorizer(), CRF()).fit(WORDS[:100], TAGS[:100])
    write_crfsuite(model, tmp_path / "m")
    assert_agree(
        model, tmp_path / "m", WORDS[100:150], model[0].inverse_transform(model[0].transform(WORDS[100:150]))
    )


def test_boundary_attributes_carry_constraints(tmp_path):
    model = CRF(constraints="bio").fit(X[:100], TAGS[:100])
    write_crfsuite(model, tmp_path / "m", boundaries=("BOS", "EOS"))
    tests = [*(tokens[1:] for tokens in X[:60]), X[0][:1]]
    marked = [[{**token, "BOS": t == 0, "EOS": t == len(s) - 1} for t, token in enumerate(s)] for s in tests]
    assert_agree(model, tmp_path / "m", tests, marked)
    assert_agree(read_crfsuite(tmp_path / "m"), tmp_path / "m", marked)


def test_vectors_become_an_attribute_for_each_value(tmp_path):
    vectors = [
        [{"v": np.array([len(word), -word.istitle()], dtype=float)} for word in words] for words in WORDS[:40]
    ]
    model = CRF(fit_boundaries=False).fit(vectors, TAGS[:40])
    write_crfsuite(model, tmp_path / "m")
    spelled = [[{"v:0": token["v"][0], "v:1": token["v"][1]} for token in tokens] for tokens in vectors]
    assert_agree(model, tmp_path / "m", vectors, spelled)


def test_names_of_every_length_are_found_by_crfsuite(tmp_path):
    tokens = [[["n" * length]] for length in range(60)] + [[["a\n:|ü"]]]
    model = CRF(fit_boundaries=False).fit(tokens, [["AB"[i % 2]] for i in range(61)])
    write_crfsuite(model, tmp_path / "m")
    assert_agree(model, tmp_path / "m", tokens)


def test_a_model_with_no_attributes(tmp_path):
    path = train_crfsuite(tmp_path / "m", [[{}, {}]], [["A", "B"]])
    model = read_crfsuite(path)
    write_crfsuite(model, path)
    assert_agree(model, path, [[{"a": 1}, {}]])


def test_another_encoding(tmp_path):
    path = train_crfsuite(tmp_path / "m", [[[b"caf\xe9"], [b"x"]]], [["A", "B"]])
    with pytest.raises(ValueError, match="encoding="):
        read_crfsuite(path)
    assert ("café", "A") in read_crfsuite(path, encoding="latin-1").state_features_


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (CRF(), X, TAGS, "fit_boundaries=False"),
        (CRF(constraints="bio"), X, TAGS, "boundaries=.'BOS'"),
        (CRF(decoder="marginal"), X, TAGS, "decoder='viterbi'"),
        (CRF(), [[{"a": 1}, {}]], [[1, 2]], "not a string"),
        (CRF(), [np.eye(2)], [["A", "B"]], "no names"),
        (CRF(fit_boundaries=False), [[{"a\0b": 1}, {}]], [["A", "B"]], "NUL"),
        (CRF(fit_boundaries=False), [[{"a": 1}, {}]], [["A\0", "B"]], "NUL"),
        (make_pipeline(TemplateVectorizer(edge_templates="word[0]"), CRF()), WORDS, TAGS, "edge features"),
        (
            make_pipeline(
                make_union(TemplateVectorizer(), TemplateVectorizer("bias")), CRF(fit_boundaries=False)
            ),
            WORDS,
            TAGS,
            "two features are named 'bias'",
        ),
    ],
)
def test_what_cannot_be_expressed_is_refused(tmp_path, model, X, y, message):
    (tmp_path / "m").write_text("old")
    with pytest.raises(ValueError, match=message):
        write_crfsuite(model.fit(X[:20], y[:20]), tmp_path / "m")
    assert (tmp_path / "m").read_text(encoding="utf-8") == "old"


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        write_crfsuite(CRF(), tmp_path / "m")


def test_a_character_split_between_two_names_is_refused(tmp_path):
    content = train_crfsuite(tmp_path / "m", [[["first"], ["second"]]], [["A", "B"]]).read_bytes()
    with pytest.raises(ValueError, match="not utf-8 text"):
        read_crfsuite(content.replace(b"first\0", b"firs\xc3\0").replace(b"second\0", b"\xa9econd\0"))


def test_a_damaged_file_is_refused_or_is_a_valid_model(tmp_path):
    content = train_crfsuite(tmp_path / "m", X[:2], TAGS[:2]).read_bytes()
    for damaged in cuts(content):
        with pytest.raises(ValueError, match="not a valid CRFsuite model"):
            read_crfsuite(damaged)
    refused = 0
    for damaged in flips(content, 1000):
        try:
            model = read_crfsuite(damaged)
        except ValueError as error:
            assert str(error).startswith("The data")
            refused += 1
        else:
            assert len(model.predict(X[:1])[0]) == len(X[0])
    assert 0 < refused < 1000
