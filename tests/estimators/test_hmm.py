"""The HMM against enumeration of all paths, hmmlearn, and counts made by hand."""

import itertools
import warnings
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skcrf import CRF, HMM, metrics
from skcrf._core.kernels import AVAILABLE, choose_kernels
from skcrf._features.symbols import classes_of
from skcrf.datasets import fetch_ewt, fetch_twpos, load_sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = [["the", "dog", "barked"], ["a", "cat", "walked", "home"], ["the", "cat"], ["Rex", "jumped"], ["Max"]]
Y = [["D", "N", "V"], ["D", "N", "V", "N"], ["D", "N"], ["N", "V"], ["N"]]
NEW = [["the", "fox", "hopped"], ["Tex", "walked", "a", "7"], ["dog"]]


def joint(hmm, words):
    """{path: P(words, path)}, from the public probabilities alone."""
    symbols, classes = list(hmm.symbols_), list(hmm.unknown_classes_)
    columns = [
        hmm.emission_probabilities_[:, symbols.index(word)]
        if word in symbols
        else hmm.unknown_probabilities_[:, classes.index([c for c in classes_of(word) if c in classes][-1])]
        for word in words
    ]
    table = {}
    for path in itertools.product(range(len(hmm.classes_)), repeat=len(words)):
        p = hmm.start_probabilities_[path[0]] * np.prod([c[s] for c, s in zip(columns, path, strict=True)])
        p *= np.prod([hmm.transition_probabilities_[step] for step in itertools.pairwise(path)])
        table[path] = p * (1 if hmm.end_probabilities_ is None else hmm.end_probabilities_[path[-1]])
    return table


def random_start(n_states, n_symbols, seed=0, ends=False):
    random = np.random.default_rng(seed)
    return {
        "start_init": random.dirichlet(np.ones(n_states)),
        "transitions_init": random.dirichlet(np.ones(n_states + ends), n_states),
        "emissions_init": random.dirichlet(np.ones(n_symbols), n_states),
    }


def random_symbols(n_sequences, n_symbols, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(n_symbols, size=random.integers(1, 30)).tolist() for _ in range(n_sequences)]


@pytest.fixture(params=[(name, logs) for name in AVAILABLE for logs in (False, True)], ids=str)
def every_recursion(request, monkeypatch):
    monkeypatch.setenv("SKCRF_KERNELS", request.param[0])
    kernels = choose_kernels(3)
    kernels.force_log_space(request.param[1])
    yield
    kernels.force_log_space(False)


MODELS = {
    "counted": lambda: HMM().fit(X, Y),
    "ends": lambda: HMM(fit_ends=True).fit(X, Y),
    "constrained": lambda: HMM(constraints={"transitions": [("D", "V")], "ends": ["D"]}).fit(X, Y),
    "induced": lambda: HMM(3, random_state=0, max_iter=5).fit(X),
    "mixed": lambda: HMM().fit(X, [*Y[:3], None, None]),
}


@pytest.fixture(params=MODELS)
def hmm(request):
    return MODELS[request.param]()


def test_probabilities_sum_to_one(hmm):
    ends = 0 if hmm.end_probabilities_ is None else hmm.end_probabilities_
    assert_allclose(hmm.start_probabilities_.sum(), 1)
    assert_allclose(hmm.transition_probabilities_.sum(axis=1) + ends, 1)
    assert_allclose(hmm.emission_probabilities_.sum(axis=1) + hmm.unknown_probabilities_.sum(axis=1), 1)
    assert len(hmm.unknown_classes_) > 3


def test_inference_equals_enumeration(hmm):
    for words in NEW:
        table = joint(hmm, words)
        total, ranked = sum(table.values()), sorted(table, key=table.get, reverse=True)
        marginals = np.zeros((len(words), 3))
        for path, p in table.items():
            marginals[range(len(words)), path] += p / total
        best = hmm.classes_[list(ranked[0])].tolist()
        assert_allclose(hmm.score_samples([words]), np.log(total))
        assert_allclose(hmm.predict_proba([words])[0], marginals, atol=1e-12)
        assert hmm.predict([words]) == [best]
        assert_allclose(hmm.log_likelihood([words], [best]), np.log(table[ranked[0]] / total))
        scores = [score for _, score in hmm.predict_nbest([words], 2)[0]]
        assert_allclose(np.exp(scores), [table[path] / total for path in ranked[:2]])


def test_to_crf_has_the_same_distribution_and_finite_weights(hmm):
    crf = hmm.to_crf()
    assert isinstance(crf, CRF)
    assert all(np.isfinite(table).all() for table in (crf.coef_, crf.transitions_, crf.start_, crf.end_))
    for ours, theirs in zip(hmm.predict_proba(X + NEW), crf.predict_proba(X + NEW), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


def test_to_crf_of_an_unsmoothed_model():
    hmm = HMM(alpha=0).fit(X, Y)
    crf, words = hmm.to_crf(), [*X, ["the", "fox"]]
    assert np.isfinite(crf.coef_).all() and np.isfinite(crf.transitions_).all()
    assert_allclose(np.vstack(crf.predict_proba(words)), np.vstack(hmm.predict_proba(words)), atol=1e-12)
    assert crf.fit(X, Y).predict(X) == Y


def test_to_crf_trains_on_from_the_hmm():
    words, labels = load_sample()
    words, labels = words[:60], labels[:60]
    hmm = HMM().fit(words[:50], labels[:50])
    warm = hmm.to_crf(c2=0, max_iter=1).fit(words[:50], labels[:50])
    cold = clone(warm).fit(words[:50], labels[:50])
    assert warm.loss_curve_[0] < -hmm.log_likelihood(words[:50], labels[:50]).sum() < cold.loss_curve_[0]
    grown = warm.set_params(max_iter=50, c2=0.01).fit([*words, ["Zz", "qq"]], [*labels, ["new", "new"]])
    assert grown.predict([["Zz", "qq"]]) == [["new", "new"]]


def test_without_smoothing_probabilities_are_relative_counts():
    hmm = HMM(alpha=0, fit_ends=True).fit(X, Y, sample_weight=[1, 1, 2, 1, 0])
    assert "Max" not in hmm.symbols_
    assert_allclose(hmm.start_probabilities_, [4 / 5, 1 / 5, 0])
    assert_allclose(hmm.transition_probabilities_, [[0, 1, 0], [0, 0, 3 / 6], [0, 1 / 3, 0]])
    assert_allclose(hmm.end_probabilities_, [0, 3 / 6, 2 / 3])
    assert_allclose(hmm.emission_probabilities_[:, list(hmm.symbols_).index("cat")], [0, 3 / 6, 0])
    assert hmm.predict([["the", "fox"]]) == [["D", "N"]]
    assert_array_equal(np.isinf(hmm.score_samples([["the", "fox"], [], ["the", "the"], X[2]])), [1, 0, 1, 0])
    with pytest.raises(ValueError, match=r"no path through sequence 1.*alpha=0"):
        hmm.predict([X[0], ["the", "the"]])


@pytest.mark.parametrize("labels", [Y, [*Y[:3], None, None]])
def test_a_weight_is_a_repetition(labels):
    weighted = HMM(max_iter=5).fit(X, labels, sample_weight=[2, 1, 0, 3, 1])
    order = [0, 0, 1, 3, 3, 3, 4]
    repeated = HMM(max_iter=5).fit([X[i] for i in order], [labels[i] for i in order])
    assert_allclose(weighted.score_samples(NEW), repeated.score_samples(NEW))
    assert_allclose(weighted.loss_curve_, repeated.loss_curve_)


def test_unknown_words_follow_suffix_and_shape_in_any_script():
    kinds = {"V": ["читать", "писать", "играть"], "P": ["Иван", "Ольга", "Пётр"], "C": ["12", "7", "٣٤"]}
    pairs = [([word], [label]) for label, words in kinds.items() for word in words]
    hmm = HMM().fit(*zip(*pairs, strict=True))
    assert hmm.predict([["думать"], ["Борис"], ["९९"]]) == [["V"], ["P"], ["C"]]


def test_an_unknown_tuple_follows_its_other_columns():
    hmm = HMM().fit([[("a", 1)], [("b", 1)], [("c", 2)], [("d", 2)]], [["x"], ["x"], ["y"], ["y"]])
    for model in hmm, hmm.to_crf():
        assert model.predict([[("e", 2)], [["e", np.int8(1)]]]) == [["y"], ["x"]]


@pytest.mark.parametrize("ends", [False, True])
def test_one_iteration_equals_enumeration(every_recursion, ends):
    words, weights = [[0, 1, 2], [3, 1], [2], [1, 0, 0, 3]], [1, 2, 0.5, 1.5]
    labels = [[0, 1, 2], None, [{0, 1}], [None, 2, {1, 2}, None]]
    hmm = HMM(alpha=0, fit_ends=ends, partial_labels=True, max_iter=0, **random_start(3, 4, ends=ends))

    def agreeing(index):
        known = [{0, 1, 2} if k is None else k if isinstance(k, set) else {k} for k in labels[index] or ()]
        return {
            path: p for path, p in joint(hmm, words[index]).items() if all(map(set.__contains__, known, path))
        }

    hmm.fit(words, labels, weights)
    start, moves, emissions = np.zeros(3), np.zeros((3, 4)), np.zeros((3, 4))
    for index, weight in enumerate(weights):
        table = agreeing(index)
        for path, p in table.items():
            share = weight * p / sum(table.values())
            start[path[0]] += share
            moves[path[-1], 3] += share * ends
            np.add.at(moves, (list(path[:-1]), list(path[1:])), share)
            np.add.at(emissions, (path, words[index]), share)
    hmm.set_params(max_iter=1).fit(words, labels, weights)
    assert_allclose(hmm.start_probabilities_, start / start.sum())
    assert_allclose(hmm.transition_probabilities_, (moves / moves.sum(1, keepdims=True))[:, :3])
    assert_allclose(hmm.emission_probabilities_, emissions / emissions.sum(1, keepdims=True), atol=1e-15)
    assert_allclose(hmm.loss_curve_, -np.dot(weights, [np.log(sum(agreeing(i).values())) for i in range(4)]))


def test_baum_welch_follows_hmmlearn(every_recursion):
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(
        5, n_iter=25, tol=-1, init_params="", n_features=9
    )
    words, start = random_symbols(30, 8), random_start(5, 9)  # symbol 8 never occurs
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start.values()
    flat, lengths = np.concatenate(words)[:, None], list(map(len, words))
    peer.fit(flat, lengths)
    hmm = HMM(alpha=0, max_iter=25, tol=0, **start).fit(words)
    assert_allclose(hmm.start_probabilities_, peer.startprob_, rtol=0, atol=1e-10)
    assert_allclose(hmm.transition_probabilities_, peer.transmat_, rtol=0, atol=1e-10)
    assert_allclose(hmm.emission_probabilities_, peer.emissionprob_, rtol=0, atol=1e-10)
    history = [*peer.monitor_.history, peer.score(flat, lengths)]
    assert_allclose(hmm.loss_curve_, -np.array(history[1:]), rtol=1e-12)
    assert_allclose(hmm.score_samples(words).sum(), history[-1], rtol=1e-12)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("labelled", [0, 30])
def test_the_loss_never_rises(alpha, labelled):
    words, labels = load_sample()
    labels = labels[:labelled] + [None] * (len(words) - labelled)
    hmm = HMM(None if labelled else 6, alpha=alpha, fit_ends=True, max_iter=60, tol=0, random_state=0)
    losses = hmm.fit(words, labels).loss_curve_
    assert len(losses) == hmm.n_iter_ == 60
    assert np.diff(losses).max() < 1e-8 and losses[-1] < losses[0] - 1


def test_baum_welch_recovers_the_model_that_generated_the_data():
    moves, emissions = [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3, 0, 0], [0, 0.1, 0.5, 0.4]]
    truth = HMM(start_init=[0.5, 0.5], transitions_init=moves, emissions_init=emissions, max_iter=0).fit(
        [[0]]
    )
    assert_allclose(truth.emission_probabilities_, emissions)
    words, states = truth.generate(100, length=50, random_state=0)
    hmm = HMM(2, n_init=3, random_state=0).fit(words)
    order = np.argsort(-hmm.emission_probabilities_[:, 0])
    assert hmm.n_iter_ < hmm.max_iter
    assert_allclose(hmm.transition_probabilities_[np.ix_(order, order)], moves, atol=0.03)
    assert metrics.many_to_one_accuracy_score(states, hmm.predict(words)) > 0.9


def test_restarts_keep_the_best_run():
    words, random = random_symbols(20, 6), np.random.RandomState(0)
    singles = [HMM(3, max_iter=8, random_state=random).fit(words).loss_curve_[-1] for _ in range(4)]
    assert len(set(singles)) == 4
    assert HMM(3, max_iter=8, n_init=4, random_state=0).fit(words).loss_curve_[-1] == min(singles)


def test_threads_repeat_exactly_and_agree_with_one_thread():
    words = random_symbols(3000, 20)
    one, two, again = (HMM(4, max_iter=3, n_jobs=n, random_state=0).fit(words) for n in (1, 2, 2))
    assert_array_equal(two.emission_probabilities_, again.emission_probabilities_)
    assert_allclose(two.emission_probabilities_, one.emission_probabilities_, rtol=1e-10)


def test_a_warm_start_goes_on_where_the_last_fit_stopped():
    words = random_symbols(20, 6)
    whole = HMM(3, alpha=0, max_iter=8, random_state=0).fit(words)
    halves = HMM(3, alpha=0, max_iter=4, random_state=0, warm_start=True).fit(words).fit(words)
    assert_allclose(halves.loss_curve_, whole.loss_curve_[4:])


def test_a_warm_start_keeps_states_and_takes_new_symbols_and_labels():
    hmm = HMM(warm_start=True, max_iter=2).fit(X, Y).fit(X + NEW)
    assert hmm.predict(NEW[:1]) == [["D", "N", "V"]] and "fox" in hmm.symbols_
    hmm.fit([*X, ["wow"]], [None] * len(X) + [["I"]])
    assert list(hmm.classes_) == ["D", "I", "N", "V"] and hmm.predict([X[0], ["wow"]]) == [Y[0], ["I"]]


def test_given_zeros_and_constraints_stay_zero():
    start = random_start(3, 6) | {"transitions_init": [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]}
    start["emissions_init"][0] = [0.5, 0.5, 0, 0, 0, 0]
    hmm = HMM(max_iter=10, constraints={"starts": [2]}, **start).fit(random_symbols(20, 6))
    assert_array_equal(hmm.transition_probabilities_ > 0, np.array(start["transitions_init"]) > 0)
    assert_array_equal(hmm.emission_probabilities_ > 0, start["emissions_init"] > 0)
    assert hmm.start_probabilities_[2] == 0


@pytest.mark.parametrize("length", [None, 2])
def test_generated_sequences_fit_the_model(length):
    hmm = HMM(fit_ends=True, max_iter=0, **random_start(2, 2, seed=3, ends=True)).fit([[0, 1]])
    seen = Counter(
        zip(*(map(tuple, part) for part in hmm.generate(8000, length=length, random_state=0)), strict=True)
    )
    cells = {
        (words, path): p
        for n in ([length] if length else [1, 2])
        for words in itertools.product(range(2), repeat=n)
        for path, p in joint(hmm, words).items()
    }
    observed, expected = [seen[cell] for cell in cells], np.array(list(cells.values()))
    if length is None:
        observed, expected = [*observed, 8000 - sum(observed)], np.append(expected, 1 - expected.sum())
    assert sum(observed) == 8000
    assert chisquare(observed, 8000 * expected / expected.sum()).pvalue > 0.001


def test_max_iter_warns_and_verbose_shows_progress(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        HMM(2, max_iter=2, verbose=1).fit(X)
    assert caught[0].filename == __file__
    assert "2/2" in capsys.readouterr().err


def test_no_tol_runs_every_iteration_without_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert HMM(2, max_iter=200, tol=None, random_state=0).fit(X).n_iter_ == 200


def test_rare_words_without_labels_stay_with_their_classes(corpora):
    (words, labels), dev = (fetch_twpos(split, data_home=corpora) for split in ("train", "dev"))
    random = np.random.default_rng(0)
    half = [[label if random.random() < 0.5 else None for label in row] for row in labels]
    assert HMM(partial_labels=True).fit(words, half).score(*dev) > 0.76  # 0.72 if they are left free


def test_accuracy_on_english_web_text(corpora):
    train, test = (fetch_ewt(split, label="xpos", data_home=corpora) for split in ("train", "test"))
    hmm = HMM().fit(*train)
    assert hmm.score(*test) > 0.9
    assert_allclose(*(np.vstack(model.predict_proba(test[0])) for model in (hmm, hmm.to_crf())), atol=1e-10)
