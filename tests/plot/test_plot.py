"""What the plots draw."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from learners import X, Y
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skcrf import CRF, SpanExtractor, Tagger, TemplateVectorizer, metrics, plot
from skcrf.datasets import load_sample, read_spans, sample_annotations

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def search():
    pipeline = make_pipeline(TemplateVectorizer("ner"), CRF(constraints="bio"))
    return GridSearchCV(pipeline, {}, cv=2).fit(*(part[:150] for part in load_sample()))


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_every_learner_draws_on_the_given_axes(learner):
    model, axes = learner.tagger(TemplateVectorizer()).fit(X, Y), iter(Figure().subplots(5))
    calls = [(plot.transitions, ()), (plot.top_features, ())]
    calls += [(plot.loss_curve, ())] * bool(model[-1].loss_curve_)
    for function, arguments in [*calls, (plot.marginals, X[:1]), (plot.calibration_curve, (X, Y))]:
        if arguments and not hasattr(model, "predict_proba"):
            with pytest.raises(TypeError, match="no probabilities"):
                function(model, *arguments)
        else:
            ax = next(axes)
            assert function(model, *arguments, ax=ax) is ax
            assert ax.has_data()
    assert not pyplot.get_fignums()


def test_transitions(search):
    ax, crf = plot.transitions(search, labels=["O", "I-PER"]), Tagger(search).estimator
    assert (ticks(ax.yaxis), ticks(ax.xaxis)) == (["(start)", "O", "I-PER"], ["O", "I-PER", "(end)"])
    table = ax.images[0].get_array()
    assert table.mask.tolist() == [[False, True, True], [False, True, False], [False, False, False]]
    assert [table[0, 0], table[2, 0], table[1, 2]] == [crf.start_[-1], crf.transitions_[-2, -1], crf.end_[-1]]


def test_transitions_say_when_they_lack_triples(search):
    second = make_pipeline(TemplateVectorizer(), CRF(order=2)).fit(X, Y)
    assert "triples" in plot.transitions(second).get_xlabel()
    assert plot.transitions(search).get_xlabel() == "To"


def test_marginals_features_and_loss(search):
    tagger, ax = Tagger(search), plot.marginals(search, iter(X[0]))
    assert ticks(ax.xaxis) == X[0]
    assert_allclose(ax.images[0].get_array().T, search.predict_proba(X[:1])[0])
    restricted = plot.marginals(search, X[0], allowed=iter(["O", None, None, None])).images[0].get_array()
    assert restricted[-1, 0] == pytest.approx(1, abs=1e-15)
    ax = plot.top_features(tagger, "B-LOC", n=3)
    bars = list(zip(ticks(ax.yaxis), (bar.get_width() for bar in ax.patches), strict=True))
    assert bars == tagger.top_features(3)["B-LOC"]
    assert_allclose(plot.loss_curve(search).lines[0].get_ydata(), tagger.loss_curve_)


def test_calibration_agrees_with_scikit_learn(search):
    words, y = (part[150:] for part in load_sample())
    table = np.concatenate(list(search.predict_proba(words)))
    right = search.classes_[table.argmax(axis=1)] == np.concatenate(y)
    expected = calibration_curve(right, table.max(axis=1), n_bins=10)
    assert_allclose(plot.calibration_curve(search, words, y).lines[-1].get_data(), expected[::-1])
    shares = plot.calibration_curve(search, words, y, level="span", n_bins=1).lines[-1].get_ydata()
    assert_allclose(shares, metrics.span_precision_score(y, search.predict(words)))


def test_calibration_of_spans_with_bare_labels():
    y = metrics.convert_scheme(Y, "io")
    model = make_pipeline(TemplateVectorizer(), CRF(constraints="io")).fit(X, y)
    shares = plot.calibration_curve(model, X, y, level="span", n_bins=1).lines[-1].get_ydata()
    assert_allclose(shares, metrics.span_precision_score(y, model.predict(X), scheme="io"))


@pytest.mark.parametrize(
    "wrap", [lambda model: model, make_pipeline, lambda model: GridSearchCV(model, {}, cv=2)]
)
def test_plots_and_a_tagger_take_an_extractor(wrap):
    texts, spans = read_spans(sample_annotations())
    with pytest.raises(ValueError, match="not fitted"):
        Tagger(wrap(SpanExtractor()))
    model = wrap(SpanExtractor()).fit(texts[::4], spans[::4])
    extractor = SpanExtractor().fit(texts[::4], spans[::4])
    tagger, inner, words = Tagger(model), Tagger(extractor.tagger_), extractor.tokenize(texts)
    assert tagger.predict_spans(texts) == extractor.predict(texts)
    assert tagger.score(texts, spans) == extractor.score(texts, spans)
    assert tagger.predict_nbest(iter(texts), 2) == inner.predict_nbest(words, 2)
    assert tagger.explain(texts[:2]) == inner.explain(words[:2])
    with pytest.raises(ValueError, match="neither allowed nor scheme"):
        tagger.predict_spans(texts, scheme="io")
    ax = plot.marginals(model, texts[0])
    assert ticks(ax.xaxis) == list(words[0])
    assert_allclose(ax.images[0].get_array().T, inner.predict_proba(words[:1])[0])
    shares = plot.calibration_curve(model, texts, spans, level="span", n_bins=1).lines[-1].get_ydata()
    assert_allclose(shares, metrics.offset_precision_score(spans, extractor.predict(texts)))
    curves = (
        plot.calibration_curve(model, ["Ask Ana Ruiz."], [[(4, 12, "PER")]]),
        plot.calibration_curve(inner, extractor.tokenize(["Ask Ana Ruiz."]), [["O", "B-PER", "I-PER", "O"]]),
    )
    assert_allclose(*(ax.lines[-1].get_data() for ax in curves))
    for function in plot.transitions, plot.top_features, plot.loss_curve:
        assert function(model, ax=Figure().subplots()).has_data()


def test_words_features_and_labels_stay_text():
    words = ["<script>", "$x$", r"$\broken{$", "a\n\0"]
    model = make_pipeline(TemplateVectorizer("word[0]"), CRF()).fit([words], [words])
    for ax in plot.transitions(model), plot.marginals(model, words), plot.top_features(model):
        picture = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(picture, format="svg")
        texts = {node.text for node in ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")}
        assert {*words[:3], r"a\n\x00"} <= texts


def test_mistakes_are_named(search):
    with pytest.raises(ValueError, match="'PER' is not a label"):
        plot.top_features(search, "PER")
    with pytest.raises(ValueError, match="1 to 1,000 tokens"):
        plot.marginals(search, [])
    with pytest.raises(ValueError, match="lengths of sequence 0"):
        plot.calibration_curve(search, X[:1], [["O"]], level="span")


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, skcrf.plot; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_missing_matplotlib_is_explained(search, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.loss_curve(search)
