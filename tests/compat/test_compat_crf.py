"""skcrf.compat in the place of sklearn-crfsuite."""

import inspect
import json
import os
import pickle
import tempfile
import warnings

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from sklearn import metrics as flat_metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import RandomizedSearchCV, cross_val_predict
from sklearn.utils import estimator_html_repr

import skcrf
from skcrf import compat
from skcrf.compat import CRF, metrics, scorers, utils
from skcrf.datasets import load_sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]
WORDS, TAGS = load_sample()
FEATURES = [
    [
        {"bias": 1.0, "word": word.lower(), "title": word.istitle(), "end": word[-2:], "size": len(word) / 8}
        for word in words
    ]
    for words in WORDS
]
X, Y, X_TEST, Y_TEST = FEATURES[:60], TAGS[:60], FEATURES[60:90], TAGS[60:90]


@pytest.fixture
def peer():
    return pytest.importorskip("sklearn_crfsuite")


def test_it_takes_the_peers_parameters_in_their_order(peer):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(c).parameters.values()] for c in (CRF, peer.CRF)
    )
    assert ours == [*theirs, ("n_jobs", None)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.2, "c2": 0.1, "all_possible_transitions": True},
        {"min_freq": 3},
        {"min_freq": 2, "all_possible_states": True, "all_possible_transitions": True},
        {"all_possible_states": 1, "period": 3},
    ],
    ids=str,
)
def test_lbfgs_gives_the_peers_model(peer, options):
    ours, theirs = (kind(delta=1e-10, **options).fit(X, Y) for kind in (CRF, peer.CRF))
    assert ours.classes_ == theirs.classes_ != sorted(ours.classes_)
    assert ours.training_log_.featgen_num_features == theirs.training_log_.featgen_num_features
    assert ours.training_log_.last_iteration["loss"] == pytest.approx(
        theirs.training_log_.last_iteration["loss"]
    )
    assert (ours.attributes_, ours.num_attributes_, ours.size_) == (
        theirs.attributes_,
        theirs.num_attributes_,
        theirs.size_,
    )
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=2e-3)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=2e-3)
    assert ours.predict(X_TEST) == theirs.predict(X_TEST).tolist()
    assert ours.score(X_TEST, Y_TEST) == pytest.approx(theirs.score(X_TEST, Y_TEST))
    for found, expected in zip(
        *(crf.predict_marginals_single(X_TEST[0]) for crf in (ours, theirs)), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS[1:])
def test_the_other_algorithms_are_as_accurate_as_the_peers(peer, algorithm):
    ours, theirs = (
        kind(algorithm, max_iterations=15).fit(FEATURES[:150], TAGS[:150]) for kind in (CRF, peer.CRF)
    )
    assert ours.score(FEATURES[150:], TAGS[150:]) > theirs.score(FEATURES[150:], TAGS[150:]) - 0.025
    assert [info["num"] for info in ours.training_log_.iterations] == list(range(1, 16))


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("l2sgd", {"c2": 0.1}),
        ("pa", {"c": 0.01}),
        ("pa", {"pa_type": 2}),
        ("pa", {"error_sensitive": False}),
        ("pa", {"averaging": False}),
        ("arow", {"variance": 0.1}),
        ("arow", {"gamma": 5}),
    ],
)
def test_each_parameter_reaches_its_learner(algorithm, options):
    first, again, other = (
        CRF(algorithm, max_iterations=3, **more).fit(X, Y).state_features_ for more in ({}, {}, options)
    )
    assert first == again != other


def test_stopping_rules():
    def losses(*arguments, **options):
        return np.array(
            [info["loss"] for info in CRF(*arguments, **options).fit(X, Y).training_log_.iterations]
        )

    curve = losses(period=2, delta=1e-2)
    assert ((curve[:-2] - curve[2:]) / curve[2:] < 1e-2).tolist() == [False] * (len(curve) - 3) + [True]
    curve = losses("ap", epsilon=0.05) / len(X)
    assert curve[-1] < 0.05 <= curve[:-1].min()
    with pytest.warns(ConvergenceWarning, match="max_iterations=2") as caught:
        assert len(losses(max_iterations=2)) == 2
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(losses("ap")) == 100
        assert len(losses(max_iterations=0)) == len(losses())


def test_lbfgs_stops_as_the_native_crf_does_unless_a_rule_is_given():
    names = {label: number for number, label in enumerate(CRF().fit(X, Y).classes_)}
    native = skcrf.CRF(c2=1.0, fit_boundaries=False, all_possible_transitions=False, constraints=None)
    native.fit(X, [[names[label] for label in labels] for labels in Y])
    assert CRF().fit(X, Y).loss_curve_ == pytest.approx(native.loss_curve_)
    for options in {"delta": 1e-5}, {"period": 10}, {"epsilon": 1e-5}:
        curve = np.array(CRF(**options).fit(X, Y).loss_curve_)
        assert len(curve) > native.n_iter_
        assert (curve[:-11] - curve[10:-1] >= 1e-5 * curve[10:-1]).all()
        assert native.loss_curve_[-1] == pytest.approx(curve[-1], rel=1e-3)


@pytest.mark.parametrize(
    "options", [{"algorithm": "ap", "max_iterations": 1}, {"c1": 3.0}, {"c1": 1e6}], ids=str
)
def test_one_sequence_gets_the_labels_that_it_gets_in_a_batch(options):
    crf = CRF(**options).fit(X, Y)
    # Sparse models and unknown features make ties.
    batch = [*X_TEST, [], [{}], [{"new": 2.0}] * 4, [("bias", "word:the")], ({"size": np.array([1.0])},)]
    assert [crf.predict_single(xseq) for xseq in batch] == list(crf.predict(batch))
    assert [crf.tagger_.tag(xseq) for xseq in batch] == list(crf.predict(batch))


def test_one_sequence_may_have_vectors_and_is_refused_with_its_place():
    crf = CRF(n_jobs=2).fit([[{"v": [1.0, 0.0]}], [{"v": [0.0, 1.0]}]] * 50, [["A"], ["B"]] * 50)
    assert crf.predict_single([{"v": [0.0, 1.0]}, {"v": [1.0, 0.0]}]) == ["B", "A"]
    with pytest.raises(ValueError, match="overflow"):
        crf.predict_single([{"v:0": 1e305}])
    with pytest.raises(ValueError, match="sequence 0, token 1"):
        crf.predict_single([{"v:0": 9.0}, {"v:0": np.nan}])
    assert crf.predict_single([["v:1"]]) == ["B"]


def test_held_out_scores_equal_the_peers(peer, capsys):
    ours, theirs = (
        kind(delta=1e-10, verbose=kind is CRF).fit(X, Y, X_TEST, Y_TEST) for kind in (CRF, peer.CRF)
    )
    assert ours.state_features_ == CRF(delta=1e-10).fit(X, Y).state_features_
    found, expected = ours.training_log_.last_iteration, theirs.training_log_.last_iteration
    assert found["scores"] == expected["scores"]
    assert expected.keys() - found.keys() == {"error_norm", "linesearch_trials", "linesearch_step"}
    for key in found.keys() - {"scores", "num", "time"}:
        assert found[key] == pytest.approx(expected[key], rel=1e-4)
    printed = capsys.readouterr().out
    assert printed.count("\nIter ") == found["num"]
    assert f"F1={found['avg_f1']:.3f}" in printed
    assert "Precision  Recall" in printed


def test_a_label_that_only_held_out_data_has_stays_out_of_the_model():
    crf = CRF().fit([[["a"], ["b"]]], [["A", "B\n(x)"]], [[["a"], ["c"]], []], [["A", "C"], []])
    assert crf.classes_ == ["A", "B\n(x)"]
    scores = crf.training_log_.last_iteration["scores"]
    assert scores == {"A": (1, 1, 1, 1, 1, 1), "B\n(x)": (0, 1, 0, None, None, None), "C": (0, 0, 1, 0, 0, 0)}


def test_model_files_go_both_ways(peer, tmp_path):
    for writer, reader in (CRF, peer.CRF), (peer.CRF, CRF):
        path = str(tmp_path / writer.__module__)
        written, read = writer(c1=0.1, model_filename=path).fit(X, Y), reader(model_filename=path)
        assert (read.classes_, read.attributes_, read.size_) == (
            written.classes_,
            written.attributes_,
            os.path.getsize(path),
        )
        for found, expected in zip(
            *(utils.flatten(crf.predict_marginals(X_TEST)) for crf in (read, written)), strict=True
        ):
            assert found == pytest.approx(expected, abs=1e-9)
    pickled = pickle.dumps(CRF(model_filename=path))
    os.remove(path)
    assert pickle.loads(pickled).predict(X_TEST) == read.predict(X_TEST)
    with pytest.raises(FileNotFoundError):
        CRF(model_filename=path).predict(X_TEST)


def test_a_temporary_file_is_made_only_when_its_name_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    crf = CRF().fit(X, Y)
    estimator_html_repr(crf)
    assert pickle.loads(pickle.dumps(crf)).tagger_.info().state_features == crf.state_features_
    assert not list(tmp_path.iterdir())
    assert CRF(model_filename=crf.modelfile.name).predict(X_TEST) == crf.predict(X_TEST)
    del crf
    kept = CRF(keep_tempfiles=True).fit(X, Y).modelfile.name
    assert list(map(str, tmp_path.iterdir())) == [kept]


def test_before_fit_attributes_are_none():
    crf = CRF()
    names = "tagger_ classes_ size_ attributes_ num_attributes_ state_features_ transition_features_ training_log_"
    assert [getattr(crf, name) for name in names.split()] == [None] * 8
    with pytest.raises(NotFittedError):
        crf.predict(X)


def test_a_refit_replaces_everything_and_a_failed_one_nothing(tmp_path):
    class Interrupted(compat.Trainer):
        def on_iteration(self, log, info):
            raise KeyboardInterrupt

    path = tmp_path / "model"
    crf = CRF(model_filename=path).fit([[["a"], ["b"]]], [["A", "B"]])
    assert (crf.tagger_.labels(), crf.attributes_) == (["A", "B"], ["a", "b"])
    expected, content = crf.fit(X, Y).predict(X), path.read_bytes()
    assert (crf.tagger_.tag(X[0]), crf.attributes_[0]) == (expected[0], "bias")
    with pytest.raises(KeyboardInterrupt):
        crf.set_params(trainer_cls=Interrupted, verbose=True).fit(X_TEST, Y_TEST)
    assert (crf.predict(X), path.read_bytes(), list(tmp_path.iterdir())) == (expected, content, [path])


def test_save_and_the_native_tools_take_it(tmp_path):
    crf = CRF(c1=0.1, max_iterations=20).fit(X, Y)
    skcrf.save(crf, tmp_path / "model")
    loaded = skcrf.load(tmp_path / "model")
    assert (type(loaded), loaded.get_params(), loaded.classes_) == (CRF, crf.get_params(), crf.classes_)
    assert loaded.predict_marginals(X_TEST) == crf.predict_marginals(X_TEST)
    skcrf.io.write_crfsuite(crf, tmp_path / "model")
    assert skcrf.io.read_crfsuite(tmp_path / "model").predict_nbest(X_TEST) == crf.predict_nbest(X_TEST)
    assert skcrf.metrics.neg_log_loss_scorer(crf, X, Y) > -0.5


def test_predictions_answer_as_a_list_and_as_the_peers_array():
    crf = CRF(c2=0.01).fit(X, Y)
    found = crf.predict(X[:3])
    assert (
        found == Y[:3] == json.loads(json.dumps(found)) == found.tolist() == pickle.loads(pickle.dumps(found))
    )
    assert found != Y[1:4] and found != Y[:2] and found != [] and found != "text" and not found != Y[:3]  # noqa: SIM202
    assert (found == [Y[0], Y[0], Y[2]]).tolist() == [True, False, True]
    assert (found.shape, found[[2, 0]].tolist(), found[1:].tolist()) == ((3,), [Y[2], Y[0]], Y[1:3])
    single = crf.predict(X[:1])
    assert (type(single), type(single[0]), np.asarray(single).shape) == (type(found), list, (1,))
    assert (single == Y[0]).all() is np.True_
    assert single != Y[0]
    assert single.flatten().tolist() == Y[0]
    assert crf.predict([]) == []


def test_the_tutorials_search():
    labels = [label for label in CRF().fit(X, Y).classes_ if label != "O"]
    scorer = flat_metrics.make_scorer(
        metrics.flat_f1_score, average="weighted", labels=labels, zero_division=0
    )
    space = {"c1": scipy.stats.expon(scale=0.5), "c2": scipy.stats.expon(scale=0.05)}
    crf = CRF(algorithm="lbfgs", max_iterations=20, all_possible_transitions=True)
    search = RandomizedSearchCV(
        crf, space, cv=2, n_iter=2, scoring=scorer, random_state=0, error_score="raise"
    )
    best = search.fit(X, Y).best_estimator_
    assert best.state_features_ == clone(best).fit(X, Y).state_features_
    assert scorers.flat_accuracy(search, X, Y) == best.score(X, Y) > 0.9
    assert scorers.sequence_accuracy(search, X, Y) == metrics.sequence_accuracy_score(Y, best.predict(X))
    equal = [row[:2] for row in X], [row[:2] for row in Y]
    assert cross_val_predict(crf, *equal, cv=2).shape == (len(X),)


def test_measures_equal_the_peers(peer):
    theirs = pytest.importorskip("sklearn_crfsuite.metrics")
    found = CRF().fit(X, Y).predict(X_TEST)
    assert {name for name in vars(theirs) if name.endswith(("score", "report"))} == set(metrics.__all__)
    for name in metrics.__all__:
        options = {} if "accuracy" in name else {"zero_division": 0, "labels": ["B-PER", "O"]}
        options |= {"average": "macro"} if options and name.endswith("score") else {}
        options |= {"beta": 2} if "beta" in name else {}
        assert getattr(metrics, name)(Y_TEST, found, **options) == getattr(theirs, name)(
            Y_TEST, list(found), **options
        )


def test_measures_refuse_what_does_not_pair_up():
    assert metrics.sequence_accuracy_score([["a", "b"], ["a", "b"]], [["a", "b"], ["a", "a"]]) == 0.5
    assert metrics.sequence_accuracy_score([], []) == 0
    for measure in (
        metrics.flat_accuracy_score,
        metrics.flat_classification_report,
        metrics.sequence_accuracy_score,
    ):
        with pytest.raises(ValueError, match="sequence 0"):
            measure([["a", "b"], ["a"]], [["a"], ["b", "a"]])
        with pytest.raises(TypeError, match="list of sequences"):
            measure(["B-PER", "O"], ["B-LOC", "O"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("min_freq", [None, 2])
def test_negative_values_vectors_and_integer_labels(algorithm, min_freq):
    signs = np.random.default_rng(0).choice([-1, 1], size=(30, 5))
    for key in (lambda sign: {"v": sign - 0.1}), (lambda sign: {"v": np.array([sign - 0.1, 0]), "w": "x"}):
        data = [[key(sign) for sign in row] for row in signs]
        crf = CRF(algorithm, min_freq, max_iterations=10).fit(iter(data), signs)
        assert repr(list(crf.predict(data))) == repr(signs.tolist())
        assert any(name.startswith("v") and label == -1 for name, label in crf.state_features_)


def test_every_form_of_token_and_any_text():
    texts = ["a", "a\0", "a\nb", "a --> b", "東京"]
    forms = [[(text, "x") for text in texts], [{text: 1, "x": True} for text in texts]]
    forms += [compat.ItemSequence(forms[0]), [token.keys() for token in forms[1]], []]
    crf = CRF(c2=0.1).fit(forms, [texts, [text.encode() for text in texts], tuple(texts), iter(texts), []])
    assert crf.predict(forms) == [texts] * 4 + [[]]
    assert {(text, text) for text in texts} <= crf.tagger_.info().state_features.keys()
    marginals = crf.predict_marginals_single([{"a": 1e6}, {"東京": -1e6}])
    assert_allclose([sum(token.values()) for token in marginals], 1)


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ((X, Y[:-2]), "X has 60 sequences, but y has 58"),
        ((X[:-1], Y), "X has 59 sequences, but y has 60"),
        ((X, [Y[0], Y[1][1:], *Y[2:]]), "sequence 1"),
        ((X[0], Y[0]), r"pass \[sequence\]"),
        ((WORDS, TAGS), "TemplateVectorizer"),
        ((X[:1], ["O" * len(X[0])]), "sequence 0"),
        (([[{}], [{}, {"v": np.nan}]], [["a"], ["a", "b"]]), "'v' is nan at sequence 1, token 1"),
        (([[{}], [{}, {}]], [["a"], ["a", None]]), "sequence 1, token 1"),
        (([], []), "no tokens"),
        ((X, Y, X), "both or neither"),
        ((X, Y, X[:2], Y[:1]), "X_dev has 2"),
        ((X, Y, X[:2], [Y[0], []]), "sequence 1 of X_dev"),
        ((skcrf.DictSequenceVectorizer(n_features=8).fit_transform(X), Y), "Use skcrf.CRF"),
    ],
)
def test_bad_data_is_refused(arguments, match):
    with pytest.raises((TypeError, ValueError), match=match):
        CRF().fit(*arguments)


def test_bad_parameters_are_refused_by_their_own_names():
    owners = {"pa": "pa_type c error_sensitive averaging", "arow": "variance gamma"}
    for name in CRF().get_params():
        owner = next(
            (key for key, names in owners.items() if name in names.split()),
            "l2sgd" if "calib" in name else "lbfgs",
        )
        for value in [object()] if name == "model_filename" else ["nonsense", object(), np.nan]:
            with pytest.raises(ValueError, match=name):
                CRF(**{"algorithm": owner, name: value}).fit(X[:1], Y[:1])
    with pytest.raises(ValueError, match="'ap' has no parameter c1"):
        CRF("ap", c1=0.1).fit(X, Y)
