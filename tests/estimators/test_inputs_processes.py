"""Threads, forks, interrupts and memory limits, for every learner."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from learners import X, Y
from numpy.testing import assert_array_equal

import skcrf

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and RLIMIT_AS")


def random_corpus(n_sequences, n_labels=5, n_words=50):
    random = np.random.default_rng(0)
    words = random.integers(n_words, size=(n_sequences, 20))
    return words.astype(str).tolist(), ((words + random.integers(3, size=words.shape)) % n_labels).tolist()


def test_many_threads_predict_with_one_model(learner):
    words, y = random_corpus(240)
    batches = [learner.encode(words[start:]) for start in range(8)]
    alone, shared = (learner.fit(words, y, max_iter=2) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(shared.set_params(n_jobs=2).predict, batches))
    assert found == [alone.predict(batch) for batch in batches]


@pytest.mark.parametrize("n_jobs", [None, 3])
def test_two_fits_give_identical_weights(learner, n_jobs):
    words, y = random_corpus(200)
    seeds = (None, None) if learner.parameters.get("solver") == "lbfgs" else (1, 1)
    first, second = (learner.fit(words, y, max_iter=6, n_jobs=n_jobs, random_state=seed) for seed in seeds)
    assert_array_equal(first.coef_, second.coef_)
    assert_array_equal(first.transitions_, second.transitions_)


@needs_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_in_a_forked_child_after_threads_ran(learner):
    words, y = random_corpus(240)

    def fit_and_predict():
        return learner.fit(words, y, max_iter=3, n_jobs=2).predict_nbest(learner.encode(words), 1)

    expected = fit_and_predict()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(fit_and_predict() != expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_refit_whose_data_fails_leaves_the_earlier_model(learner, warm_start, error):
    def failing(rows):
        yield from rows[:-1]
        raise error

    model, data = learner.fit(warm_start=warm_start), learner.encode(X)
    expected, other = model.predict_nbest(data), learner.encode([["new", "words"]] * 3)
    for arguments in (failing(other), [["O", "O"]] * 3), (other, failing([["O", "O"]] * 3)):
        with pytest.raises(error):
            model.fit(*arguments)
        assert model.predict_nbest(data) == expected


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_ends_the_threads_and_leaves_the_earlier_model(learner, n_jobs, monkeypatch):
    """How soon it is answered is measured by benchmarks/interrupts.py."""
    words, y = random_corpus(200, n_labels=15, n_words=300)
    data, y = learner.encode(words), y if learner.takes_features else y[:50] + [None] * 150
    model, threads_before = learner.fit(), threading.active_count()
    monkeypatch.setattr("tqdm.tqdm.update", lambda _: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_jobs=n_jobs).fit(data, y)
    assert threading.active_count() == threads_before
    assert model.predict(learner.encode(X)) == Y


@needs_linux
def test_large_inputs_under_a_cap_of_2_gb():
    folders = [str(Path(skcrf.__file__).parents[1]), str(Path(__file__).parents[1] / "helpers")]
    # Each BLAS thread reserves address space, which would make the cap depend on the number of cores.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders), "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "large_inputs"],
        env=environment,
        cwd=folders[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
