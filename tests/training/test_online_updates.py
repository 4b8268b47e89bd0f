"""The online learners against naive updates, enumeration, a QP solver and L-BFGS."""

import numpy as np
import pytest
from online_cases import FORBIDDEN, all_paths, counts, flat_weights, make_case, observed
from scipy.optimize import LinearConstraint, minimize

from skcrf import CRF, StructuredPerceptron, StructuredSVM

CLASS_WEIGHT = np.array([1, 2.5, 0.5])
COST = np.array([[0, 1, 3], [0.5, 0, 1], [2, 0.25, 0]])


def naive_weights(model, X, y, sample_weight):
    exists = observed(X, y)
    w, total, variance = np.zeros(len(exists)), 0, np.full(len(exists), model.variance)
    for tokens, truth, weight in [*zip(X, y, sample_weight, strict=True)] * model.max_iter:
        features = {
            path: counts(tokens.toarray(), path) * exists for path in all_paths(len(truth), FORBIDDEN)
        }
        best = max(features, key=lambda path: round(features[path] @ w, 10))
        wrong = [a for a, b in zip(truth, best, strict=True) if a != b]
        if wrong:
            d, importance = features[tuple(truth)] - features[best], CLASS_WEIGHT[wrong].mean()
            if model.update == "perceptron":
                w = w + weight * importance * d
            elif model.update == "pa":
                loss, C = importance * len(wrong) ** (0.5 * model.error_sensitive) - w @ d, model.C * weight
                w = w + d * (loss / (d @ d), min(C, loss / (d @ d)), loss / (d @ d + 0.5 / C))[model.pa_type]
            else:
                gamma = model.gamma / weight
                w = w + (importance * len(wrong) - w @ d) / (d @ (variance * d) + gamma) * variance * d
                variance = 1 / (1 / variance + d**2 / gamma)
        total = total + weight * w
    return total / (model.max_iter * sample_weight.sum()) if model.average else w


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        {"update": "perceptron"},
        {"update": "pa", "pa_type": 0},
        {"update": "pa", "pa_type": 1, "C": 0.2},
        {"update": "pa", "pa_type": 2, "C": 0.2, "error_sensitive": False},
        {"update": "arow", "variance": 0.7, "gamma": 2.0},
    ],
)
def test_updates_equal_naive_ones(rule, average):
    X, y, weights = make_case(1, 14, np.float32 if average else np.float64)
    options = {"constraints": FORBIDDEN, "class_weight": dict(enumerate(CLASS_WEIGHT))}
    model = StructuredPerceptron(average=average, max_iter=3, tol=None, shuffle=False, **rule, **options)
    expected = naive_weights(model, X, y, weights)
    np.testing.assert_allclose(flat_weights(model.fit(X, y, weights)), expected, atol=1e-9)


def margins(X, y, cost):
    """For each sequence, the cost of every path and its features less those of the truth."""
    exists = observed(X, y)
    for tokens, truth in zip(X, y, strict=True):
        paths, table = all_paths(len(truth), FORBIDDEN), tokens.toarray()
        features = np.array([counts(table, path) - counts(table, truth) for path in paths]) * exists
        yield np.array([cost[truth, path].sum() for path in paths]), features


@pytest.mark.parametrize("seed", range(4))
def test_cost_augmented_decoding_equals_enumeration(seed):
    X, y, weights = make_case(seed, 14)
    model = StructuredSVM(C=0.7, cost=COST, class_weight=dict(enumerate(CLASS_WEIGHT)), constraints=FORBIDDEN)
    w = flat_weights(model.set_params(max_iter=3, tol=None, random_state=0).fit(X, y, weights))
    hinges = [max(costs + features @ w) for costs, features in margins(X, y, COST * CLASS_WEIGHT[:, None])]
    assert model.loss_curve_[-1] == pytest.approx(w @ w / 2 + 0.7 * weights @ hinges, rel=1e-10)


@pytest.mark.parametrize("cost", ["hamming", COST, dict(np.ndenumerate(COST))])
def test_svm_finds_the_optimum_of_its_quadratic_program(cost):
    X, y, weights = make_case(2, 6)
    model = StructuredSVM(C=0.5, cost=cost, constraints=FORBIDDEN, tol=1e-6, max_iter=5000, random_state=0)
    w = flat_weights(model.fit(X, y, weights))
    n, slack = len(w), np.eye(len(y))
    limits = [
        LinearConstraint(np.hstack([-features, np.tile(slack[i], (len(costs), 1))]), costs)
        for i, (costs, features) in enumerate(margins(X, y, 1 - np.eye(3) if isinstance(cost, str) else COST))
    ]
    optimum = minimize(
        lambda v: (v[:n] @ v[:n] / 2 + 0.5 * weights @ v[n:], np.append(v[:n], 0.5 * weights)),
        np.append(np.zeros(n), np.full(len(y), 20)),
        jac=True,
        constraints=limits,
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert -1e-8 <= model.loss_curve_[-1] - optimum.fun <= model.dual_gap_ + 1e-8 < 1e-5
    np.testing.assert_allclose(w, optimum.x[:n], atol=5e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"c1": 1.0}, {"partial_labels": True}, {"class_weight": {1: 3}, "constraints": FORBIDDEN}],
)
def test_sgd_approaches_the_objective_of_lbfgs(options):
    X, y, weights = make_case(3, 60)
    if "partial_labels" in options:
        y = [[None, *labels[1:]] if i % 3 else [{0, 1}, *labels[1:]] for i, labels in enumerate(y[:30])] + y[
            30:
        ]
    exact = CRF(c2=1.0, tol=1e-10, **options).fit(X, y, weights)
    model = CRF(solver="sgd", c2=1.0, max_iter=300, tol=None, random_state=0, **options).fit(X, y, weights)
    assert 0 <= model.loss_curve_[-1] / exact.loss_curve_[-1] - 1 < 1e-3
    np.testing.assert_allclose(flat_weights(model), flat_weights(exact), atol=0.05)
    if "c1" in options:
        assert (flat_weights(model) == 0).sum() >= 0.8 * (flat_weights(exact) == 0).sum() > 5
