"""The sampled Hessian, and the preconditioner that L-BFGS builds from it."""

import numpy as np
import pytest
from engine_cases import evaluate, random_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

from skcrf import CRF, TemplateVectorizer
from skcrf._core import Rows
from skcrf._training.lbfgs import preconditioner
from skcrf._training.lbfgs.preconditioner import Preconditioner
from skcrf._training.objective import likelihood
from skcrf._training.objective.likelihood import LogLoss
from skcrf._utils import Threads
from skcrf.datasets import load_sample


def sampled_hessian(problem, flat, n_samples, n_threads=1):
    with Threads(n_threads) as threads:
        _, samples = LogLoss(problem, threads).curvature(flat, n_samples)
    rows = Rows.end_to_end(samples).to_array(len(flat))
    return rows.T @ rows, len(rows)


def hessian_by_differences(problem, flat):
    loss = LogLoss(problem, Threads(1))
    loss.refine()
    steps = 1e-5 * np.eye(len(flat))
    return np.array([evaluate(loss, flat + s)[1] - evaluate(loss, flat - s)[1] for s in steps]) / 2e-5


@pytest.mark.parametrize("n_threads", [1, 2])
def test_hessian_samples_are_exact_for_lone_tokens_with_two_labels(kernels, n_threads):
    problem, flat = random_problem(2, [1] * 40, "valued", sample_weight=np.linspace(0.5, 2, 40))
    found, _ = sampled_hessian(problem, flat / 3, 1000, n_threads)
    assert_allclose(found, hessian_by_differences(problem, flat / 3), atol=1e-5)


@pytest.mark.parametrize("kind", ["ones", "edge"])
def test_hessian_samples_are_close_where_paths_seldom_stray(kernels, kind):
    """One label leads everywhere, so that two mistakes in a row are rare."""
    problem, flat = random_problem(3, [1, 2, 3, 5] * 10, kind, all_possible_states=True)
    flat /= 10
    flat[problem.support.bounds[3] : -3 : 3] += 6  # every transition into label 0
    expected = hessian_by_differences(problem, flat)
    assert_allclose(sampled_hessian(problem, flat, 1000)[0], expected, atol=0.02 * expected.max())


def test_a_few_samples_stand_for_all():
    problem, flat = random_problem(5, [10] * 400, "ones")
    (whole, n_all), (part, n_some) = (sampled_hessian(problem, flat, n) for n in (10**5, 2000))
    assert 1000 < n_some <= 2000 < n_all / 4
    assert np.linalg.norm(part - whole) < 0.1 * np.linalg.norm(whole)


@pytest.fixture
def small_preconditioner():
    """A preconditioner for 6 of 15 weights; the Hessian of all; and the block that it inverts."""
    random = np.random.default_rng(0)
    table = random.integers(-2, 3, (40, 15)) * np.geomspace(8, 1, 15).round()[random.permutation(15)]
    parts, hessian = [Rows.from_array(part) for part in np.split(table, [25])], table.T @ table
    samples = [rows._replace(values=rows.values.astype(np.float32)) for rows in parts]
    found = Preconditioner(6, hessian.diagonal(), samples, 0.5, np.ones(15), Threads(1))
    block = hessian[np.ix_(found.places, found.places)]
    ridge = 1 + preconditioner._RIDGE * (block.diagonal().min() + preconditioner.CURVATURE_FLOOR)
    return found, hessian, block + ridge * np.eye(6)


def test_the_products_of_a_preconditioner_are_those_of_dense_matrices(small_preconditioner):
    found, hessian, block = small_preconditioner
    assert set(found.places) == set(np.argsort(hessian.diagonal())[-6:])
    vector, free = np.arange(6.0) - 2, np.array([True, False, True, True, False, True])
    expected = np.zeros(6)
    expected[free] = np.linalg.solve(block[np.ix_(free, free)], vector[free])
    assert_allclose(found.divide(vector, free), expected, rtol=1e-4)
    between, rest = hessian[:, found.places], np.zeros((40, 15))
    between[found.places] = 0
    rest[np.divmod(found.rest.cells, 256)] = found.rest.changes
    assert_array_equal(
        rest.T @ found.to_samples([vector, vector**2]), between @ np.array([vector, vector**2]).T
    )
    assert_allclose(found.from_samples(rest @ np.arange(15)), between.T @ np.arange(15), rtol=1e-5)


def test_weights_that_stop_at_zero_are_made_up_for(small_preconditioner):
    found, _, block = small_preconditioner
    trial, sides = np.array([3, -1, 2, -4, 1, 5.0]), np.array([1, 1, 1, -1, -1, 1.0])
    root = np.linalg.cholesky(block).T
    assert_allclose(found.stop_at_zero(trial, sides), sides * nnls(root * sides, root @ trial)[0], rtol=1e-4)


@pytest.mark.parametrize(("c1", "c2"), [(0, 0.1), (0.1, 0.1), (1, 0)])
def test_the_preconditioner_saves_iterations_and_keeps_the_optimum(c1, c2, monkeypatch):
    X, y = (part * 2 for part in load_sample())
    matrix, fits = TemplateVectorizer("ner", edge_templates=["word[0].short_shape"]).fit_transform(X), []
    for least in 0, 0, 10**9:
        monkeypatch.setattr(likelihood, "MIN_TOKENS", least)
        fits.append(CRF(c1=c1, c2=c2, tol=1e-4, n_jobs=2).fit(matrix, y).loss_curve_)
    with_preconditioner, again, plain = fits
    assert with_preconditioner == again
    assert with_preconditioner[-1] <= plain[-1] * (1 + 1e-4)
    assert len(with_preconditioner) < 0.9 * len(plain)
