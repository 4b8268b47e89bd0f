"""Constraints, spans and explanations on every learner, and through Pipelines and searches."""

import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from learners import X, Y
from numpy.testing import assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from skcrf import CRF, Tagger, TemplateVectorizer, metrics
from skcrf.datasets import load_sample

WORDS = [["Ana", "lives", "in", "Lima"], [], ["Bo"]]
PROBABILISTIC = ["predict_proba", "predict_marginals", "predict_pairwise_marginals", "predict_entropy"]


def test_constraints_hold_even_against_allowed_labels(learner):
    model = learner.fit([*X, ["Ana", "Ruiz"]], [*Y, ["B-PER", "I-PER"]], constraints="bio")
    words = learner.encode([["Ruiz", "in", "Ruiz"]])
    ranked = [tags for tags, _ in model.predict_nbest(words, 100)[0]]
    assert ranked == metrics.convert_scheme(ranked)
    assert len(ranked) == 27 + 6 + 1  # no I-PER; one, after its B-PER; two
    allowed = [[None, None, "I-PER"]]
    assert model.predict(words, allowed=allowed)[0][1] in ("B-PER", "I-PER")
    assert model.predict_spans(words, allowed=allowed)[0][-1][1:3] == (3, "PER")
    assert model.explain(words, allowed=allowed)[0][2][:3] == ("I-PER", None, np.inf)
    for method in model.predict, model.predict_nbest, model.predict_spans, model.explain:
        with pytest.raises(ValueError, match="no path through sequence 1"):
            method(words * 2, allowed=[None, [None, "O", "I-PER"]])


@pytest.mark.parametrize(
    ("constraints", "labels", "message"),
    [
        ("bio", ["O", "I-PER"], "sequence 12, token 1: 'I-PER' may not follow 'O'.*convert_scheme"),
        ("bio", ["I-PER", "O"], "sequence 12, token 0: 'I-PER' may not start"),
        ({"ends": ["X"]}, ["O", "X"], "sequence 12, token 1: 'X' may not end"),
        ("bio", ["O", "NOUN"], "'NOUN' .* not a tag of the 'bio' scheme"),
        ([("O", "B-PRE")], ["O", "O"], "name the label 'B-PRE'"),
        (["OO"], ["O", "O"], "pair of labels"),
        ("iob", ["O", "O"], "constraints must be"),
        ({"start": ["O"]}, ["O", "O"], "constraints must be"),
    ],
)
def test_broken_constraints_are_refused(learner, constraints, labels, message):
    with pytest.raises(ValueError, match=message):
        learner.fit([*X, ["a", "b"]], [*Y, labels], constraints=constraints)


def test_partial_labels_that_no_path_fits_are_refused():
    crf, tokens = CRF(constraints="bio", partial_labels=True), [[{"bias": 1}] * 3]
    crf.fit(tokens, [["O", {"B-X", "O"}, "I-X"]])
    with pytest.raises(ValueError, match="sequence 0, token 2: no path"):
        crf.fit(tokens, [["O", {"I-X", "O"}, "I-X"]])


def test_hidden_labels_teach_more_than_dropping_their_sequences():
    words, y = load_sample()
    matrix, random = TemplateVectorizer("ner").fit_transform(words), np.random.default_rng(0)
    half = [[None if random.random() < 0.5 else label for label in labels] for labels in y[:220]]
    whole = [index for index, labels in enumerate(half) if None not in labels] or [0]
    partial = CRF(partial_labels=True, constraints="bio", c2=0.1).fit(matrix[:220], half)
    dropped = CRF(c2=0.1).fit(matrix[whole], [y[index] for index in whole])
    assert partial.score(matrix[220:], y[220:]) > max(0.9, dropped.score(matrix[220:], y[220:]))


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        ([["O"]], "4 tokens in X, but 1 in allowed"),
        ([[None, "B-PRE", None, None]], "'B-PRE' at sequence 0, token 1"),
        ([[None, set(), None, None]], "no path through sequence 0"),
        (["O", "O", "O", "O"], r"pass \[sequence\]"),
    ],
)
def test_bad_allowed_labels_are_refused(allowed, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Tagger(make_pipeline(TemplateVectorizer(), CRF()).fit(X, Y)).predict(X[:1], allowed=allowed)


def test_a_tagger_has_what_its_estimator_has(learner):
    pipeline = learner.tagger(TemplateVectorizer("word[0]")).fit(X, Y)
    tagger, estimator, features = Tagger(pipeline), pipeline[-1], pipeline[0]
    features = features.transform(WORDS) if learner.takes_features else WORDS
    has_probabilities = hasattr(estimator, "predict_proba")
    for name in *PROBABILISTIC, "sample", "log_likelihood":
        assert hasattr(tagger, name) == (name in dir(tagger)) == has_probabilities
    allowed = [["O", None, None, None], None, None]
    for name in "predict", "predict_nbest", *PROBABILISTIC * has_probabilities:
        assert_equal(
            getattr(tagger, name)(WORDS, allowed=allowed), getattr(estimator, name)(features, allowed=allowed)
        )
    if has_probabilities:
        assert tagger.sample(WORDS, 3, random_state=0) == estimator.sample(features, 3, random_state=0)
        seen = pipeline[0].transform(X) if learner.takes_features else X
        assert_equal(tagger.log_likelihood(X, Y), estimator.log_likelihood(seen, Y))
    assert tagger.score(X, Y) == pipeline.score(X, Y)
    assert_equal(tagger.classes_, estimator.classes_)

    spans = tagger.predict_spans(iter(map(iter, WORDS)))
    assert [[span.text for span in found] for found in spans] == [["Ana", "Lima"], [], ["Bo"]]
    assert [[span[:3] for span in found] for found in spans] == metrics.extract_spans(pipeline.predict(WORDS))
    assert (spans[0][0].probability is not None) == has_probabilities
    json.dumps(spans)

    explained = tagger.explain(WORDS)
    assert [[token.word for token in tokens] for tokens in explained] == WORDS
    for token in explained[0]:
        assert sum(part.value for part in token.contributions) == pytest.approx(token.margin)
    (_, best), (_, second) = tagger.predict_nbest(WORDS, 2)[0]
    assert min(token.margin for token in explained[0]) == pytest.approx(best - second)
    assert any(name.endswith("Ana") for _, name, _ in explained[0][0].contributions)
    assert tagger.top_features(1)["B-LOC"][0][0].endswith(("Lima", "Rome"))
    assert tagger.predict_spans([]) == tagger.explain([]) == tagger.predict_nbest([]) == []
    assert tagger.predict_spans([[]]) == tagger.explain([[]]) == [[]]
    assert pickle.loads(pickle.dumps((tagger, explained)))[1] == explained


def test_a_tagger_looks_through_nested_searches_and_pipelines():
    inner = GridSearchCV(make_pipeline("passthrough", CRF()), {"crf__c2": [0.1, 1]}, cv=2)
    union = make_union(TemplateVectorizer("word[0]", columns=["pos", "word"]), TemplateVectorizer("bias"))
    search = GridSearchCV(make_pipeline(union, inner), {"gridsearchcv__cv": [2]}, cv=2)
    with pytest.raises(NotFittedError):
        Tagger(search)
    rows = [[["N", word] for word in words] for words in X]
    tagger = Tagger(search.fit(rows, Y))
    assert tagger.predict(rows) == search.predict(rows)
    assert tagger.predict_spans(pd.Series(rows[:2], index=[1, 0]))[0][0].text == "Ana"
    assert "word[0]=Ana" in str(tagger.explain(rows[:1]))
    assert tagger.predict_entropy([]).shape == (0,)


def test_words_come_from_the_step_whose_tokens_are_labelled():
    splitter = FunctionTransformer(lambda texts: [text.split() for text in texts])
    tagger = Tagger(make_pipeline(splitter, TemplateVectorizer(), CRF()).fit(list(map(" ".join, X)), Y))
    assert [span.text for span in tagger.predict_spans(["Ana lives in Lima"])[0]] == ["Ana", "Lima"]
    names = [[[f"w={word}"] for word in words] for words in X]
    assert Tagger(CRF().fit(names, Y)).predict_spans(names)[0][0].text is None


def test_what_cannot_be_tagged_is_refused():
    with pytest.raises(TypeError, match="estimator of skcrf"):
        Tagger(make_pipeline(LogisticRegression()))
    with pytest.raises(NotFittedError):
        Tagger(make_pipeline(TemplateVectorizer(), CRF()))
    with pytest.raises(ValueError, match="refit=False"):
        Tagger(GridSearchCV(CRF(), {}, refit=False))
    with pytest.raises(ValueError, match=r"mark no spans.*'NOUN'"):
        CRF().fit([[{"a": 1}]], [["NOUN"]]).predict_spans([])


def test_top_features_are_the_extremes_of_the_weights():
    tagger = Tagger(make_pipeline(TemplateVectorizer(), CRF(all_possible_states=True)).fit(X, Y))
    for label, row in zip(tagger.classes_, np.sort(tagger.coef_), strict=True):
        assert [weight for _, weight in tagger.top_features(3)[label]] == row[:-4:-1].tolist()
        assert [weight for _, weight in tagger.top_features(3, lowest=True)[label]] == row[:3].tolist()


class Page(HTMLParser):
    """The tags of some HTML, and the text that is inside code tags."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.code, self.in_code = set(), [], False
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.in_code = tag == "code"

    def handle_endtag(self, tag):
        self.in_code = False

    def handle_data(self, data):
        self.code += [data] * self.in_code


def test_words_features_and_labels_stay_text():
    words = ["<script>", "$x$", "&amp;", "a\n\x1b[2J\0\u202e"]
    shown = [*words[:3], r"a\n\x1b[2J\x00\u202e"]
    tagger = Tagger(make_pipeline(TemplateVectorizer("word[0]"), CRF()).fit([words], [words]))
    explained = tagger.explain([words])
    for report in explained, explained[0], tagger.top_features():
        page, text = Page(report._repr_html_()), str(report)
        assert page.tags <= {"div", "table", "tr", "th", "td", "b", "br", "span", "code"}
        assert {*shown, *tagger.model[0].get_feature_names_out()[:3]} <= set(page.code)
        assert text.replace("\n", "").isprintable()
        assert all(word in text for word in shown)


def test_long_reports_say_what_they_leave_out():
    explained = Tagger(make_pipeline(TemplateVectorizer(), CRF()).fit(X, Y)).explain(X * 2)
    assert "(4 more: " in repr(explained)
    lines = explained[0].to_text(top=2).splitlines()
    assert lines[3].endswith(f"({len(explained[0][0].contributions) - 2} more)")
    assert sum(float(line.split()[0]) for line in lines[1:4]) == pytest.approx(
        explained[0][0].margin, abs=2e-3
    )
    assert "more)" not in explained[0].to_html(top=None)
