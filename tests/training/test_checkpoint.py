import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from skcrf import CRF, TemplateVectorizer
from skcrf.datasets import load_sample

DIES_IN_MID_FIT = """
import os, sys
from skcrf import CRF, TemplateVectorizer
from skcrf.datasets import load_sample

CRF._report = lambda self, progress, loss, steps=iter(range(12, -1, -1)): next(steps) or os._exit(9)
X, y = load_sample("pos")
CRF(c1=0.1, tol=1e-7, checkpoint=sys.argv[1], checkpoint_every=5).fit(TemplateVectorizer().fit_transform(X), y)
"""


@pytest.fixture(scope="module")
def data():
    X, y = load_sample("pos")
    return TemplateVectorizer().fit_transform(X), y


def test_a_killed_fit_resumes_and_ends_at_the_same_objective(data, tmp_path):
    path = tmp_path / "fit.checkpoint"
    assert subprocess.run([sys.executable, "-c", DIES_IN_MID_FIT, path], check=False).returncode == 9
    with np.load(path) as stored:
        done = stored["objective"][1:].tolist()
    resumed = CRF(c1=0.1, tol=1e-7, checkpoint=path, n_jobs=2).fit(*data)
    assert len(done) == 10
    assert resumed.loss_curve_[:10] == done
    assert resumed.loss_curve_[10] < done[-1]
    assert resumed.loss_curve_[-1] == pytest.approx(
        CRF(c1=0.1, tol=1e-7).fit(*data).loss_curve_[-1], rel=1e-6
    )


def test_writing_checkpoints_does_not_change_the_fit(data, tmp_path):
    np.testing.assert_array_equal(CRF(checkpoint=tmp_path / "fit").fit(*data).coef_, CRF().fit(*data).coef_)


def test_max_iter_counts_the_iterations_before_the_checkpoint(data, tmp_path):
    model = CRF(max_iter=3, checkpoint=tmp_path / "fit")
    with pytest.warns(ConvergenceWarning):
        first = model.fit(*data).loss_curve_
    with pytest.warns(ConvergenceWarning):
        second = model.set_params(max_iter=5).fit(*data).loss_curve_
    assert (len(first), len(second)) == (3, 5)
    assert second[:3] == first
    with pytest.raises(ValueError, match="already past max_iter"):
        model.set_params(max_iter=4).fit(*data)


def test_the_checkpoint_of_another_fit_is_refused_and_kept(data, tmp_path):
    path = tmp_path / "fit"
    CRF(checkpoint=path).fit(*data)
    saved = path.read_bytes()
    for model, (X, y) in (CRF(c2=2), data), (CRF(), (data[0][:50], data[1][:50])):
        with pytest.raises(ValueError, match="other data or parameters"):
            model.set_params(checkpoint=path).fit(X, y)
    assert path.read_bytes() == saved


def test_a_file_that_is_no_checkpoint_is_refused_and_kept(data, tmp_path):
    path = tmp_path / "fit"
    CRF(checkpoint=path).fit(*data)
    for content in b"", b"some notes", path.read_bytes()[:-100]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a checkpoint"):
            CRF(checkpoint=path).fit(*data)
        assert path.read_bytes() == content


def test_what_cannot_work_is_refused_at_once(data, tmp_path):
    with pytest.raises(OSError, match="missing"):
        CRF(checkpoint=tmp_path / "missing" / "fit").fit(*data)
    for parameters in (
        {"checkpoint": True},
        {"solver": "sgd"},
        {"early_stopping": True},
        {"checkpoint_every": 0},
    ):
        with pytest.raises(ValueError, match="checkpoint"):
            CRF(**{"checkpoint": tmp_path / "fit"} | parameters).fit(*data)


@pytest.mark.parametrize("parameters", [{}, {"c2": 1e-5}, {"c2": 0}, {"c2": 1e-3, "tol": 1e-8}])
def test_a_finished_fit_takes_its_own_checkpoint_and_adds_nothing(data, tmp_path, parameters):
    first, second = (CRF(checkpoint=tmp_path / "fit", **parameters).fit(*data) for _ in range(2))
    assert second.loss_curve_ == first.loss_curve_
    np.testing.assert_array_equal(second.coef_, first.coef_)


def test_a_finished_fit_goes_on_for_a_tighter_tol(data, tmp_path):
    loose, tight = (CRF(checkpoint=tmp_path / "fit", tol=tol).fit(*data) for tol in (0.1, 1e-6))
    assert tight.loss_curve_[: loose.n_iter_] == loose.loss_curve_
    assert tight.loss_curve_[-1] == pytest.approx(CRF(tol=1e-6).fit(*data).loss_curve_[-1], rel=1e-5)


def test_a_fit_that_stopped_by_its_estimate_goes_on_for_an_explicit_tol(data, tmp_path, monkeypatch):
    monkeypatch.setattr("skcrf._training.objective.likelihood.MIN_TOKENS", 0)
    first, second = (CRF(checkpoint=tmp_path / "fit", tol=tol).fit(*data) for tol in ("auto", 1e-4))
    assert first.loss_curve_[-11] - first.loss_curve_[-1] > 1e-4 * first.loss_curve_[-1]
    assert second.loss_curve_[-11] - second.loss_curve_[-1] < 1e-4 * second.loss_curve_[-1]
