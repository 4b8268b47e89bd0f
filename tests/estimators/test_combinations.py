"""Random combinations of data, options, wrappers and earlier training, against a list of all paths."""

import pickle
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from listed_paths import N_LABELS, ListedPaths, sticky_sequences, weights_of
from scipy import sparse
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

import skcrf
from skcrf import CRF, CRFCV, DictSequenceVectorizer, SequenceMatrix, StructuredPerceptron, StructuredSVM

N, LENGTH = 30, 3
NAMES = [f"x{column}" for column in range(6)]  # three numbers, then three marks
FORBIDDEN = [(0, 2)]


class Case(NamedTuple):
    values: np.ndarray
    X: object
    y: list
    weights: np.ndarray | None
    options: dict
    form: str

    def listed(self):
        options = self.options
        return ListedPaths(
            self.values, self.y, self.weights, options["constraints"] or (), options["class_weight"]
        )

    def part(self, count):
        return self.X[:count], self.y[:count], None if self.weights is None else self.weights[:count]

    def existing_weights(self):
        y, options = np.array(self.y), self.options
        state = np.einsum("ntd,ntk->dk", self.values != 0, np.eye(N_LABELS)[y]) > 0
        steps = np.full((N_LABELS, N_LABELS), options["all_possible_transitions"])
        steps[y[:, :-1], y[:, 1:]] = True
        state |= options["all_possible_states"] or self.form == "arrays"
        return np.concatenate(
            [state.ravel(), steps.ravel(), np.full(2 * N_LABELS, options["fit_boundaries"])]
        )


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def draw_case(random, may_be_hard):
    numbers, y = sticky_sequences(random, N, LENGTH)
    y[:3] = np.arange(N_LABELS)[:, None]
    options = {
        "constraints": pick(random, None, FORBIDDEN),
        "class_weight": pick(random, None, None, {1: 3.0}),
        **{
            name: pick(random, True, False)
            for name in ("all_possible_states", "all_possible_transitions", "fit_boundaries")
        },
    }
    for t in range(1, LENGTH if options["constraints"] else 0):
        y[(y[:, t - 1] == 0) & (y[:, t] == 2), t] = 1
    if may_be_hard:
        numbers = numbers * pick(random, 1, 1, 50) + pick(random, 0, 0, 3000)
        numbers[5, 1] += pick(random, 0, 0, 1e6)
    values = np.dstack([numbers, np.eye(3)[(y + (random.random(y.shape) < 0.3)) % 3]])
    form = pick(random, "dicts", "arrays", "matrix")
    if form == "dicts":
        X = [
            [{n: v for n, v in zip(NAMES, row, strict=True) if v} for row in table]
            for table in values.tolist()
        ]
    elif form == "matrix":
        X = SequenceMatrix.from_arrays(sparse.csr_array(values.reshape(-1, len(NAMES))), [LENGTH] * N)
    else:
        X = list(values)
    return Case(values, X, y.tolist(), pick(random, None, random.uniform(0.5, 2, N)), options, form)


def stored(random, model, folder):
    """The model itself, or as it comes back from a pickle or a file."""
    skcrf.save(model, folder / "model")
    return pick(random, model, pickle.loads(pickle.dumps(model)), skcrf.load(folder / "model"))


def with_a_past(random, model, case, folder):
    """A CRF whose next fit goes on from earlier training, or does not."""
    past, final = pick(random, "none", "fit", "stream", "early stopping", "checkpoint"), model.get_params()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if past == "checkpoint":
            final["checkpoint"] = folder / "checkpoint"
            CRF(**final | {"max_iter": pick(random, 4, 1000)}).fit(*case.part(N))
        elif past == "stream":
            model.set_params(solver="sgd").partial_fit(*case.part(10)).partial_fit(*case.part(20))
        elif past != "none":
            model.set_params(c2=1, early_stopping=past == "early stopping").fit(*case.part(20))
    if past in ("none", "checkpoint"):
        return model.set_params(**final)
    return stored(random, model, folder).set_params(**final | {"warm_start": True})


def fit_wrapped(random, model, case):
    """The fitted wrapper, and the model in it."""
    wrapper = pick(random, "none", "pipeline", "union", "search", "CRFCV")
    if wrapper in ("pipeline", "union") and case.form == "dicts":
        step = DictSequenceVectorizer()
        pipeline = Pipeline(
            [
                ("features", step if wrapper == "pipeline" else FeatureUnion([("only", step)])),
                ("model", model),
            ]
        )
        return pipeline.fit(case.X, case.y, model__sample_weight=case.weights), model
    if wrapper == "search" and not model.checkpoint:
        search = GridSearchCV(model, {"c2": [model.c2]}, cv=2).fit(case.X, case.y, sample_weight=case.weights)
        return search, search.best_estimator_
    if wrapper == "CRFCV":
        model = CRFCV(
            c1s=[model.c1], c2s=[model.c2], cv=2, partial_labels=model.partial_labels, **case.options
        )
    return model.fit(*case.part(N)), model


def assert_decodes_as_listed(outer, weights, listed, X):
    scores = listed.features @ weights
    places = {tuple(path): place for place, path in enumerate(listed.paths.tolist())}
    predicted = [places[tuple(labels)] for labels in outer.predict(X)]
    np.testing.assert_allclose(scores[np.arange(N), predicted], scores.max(axis=1), atol=1e-6)
    if hasattr(outer, "predict_proba"):
        expected = np.einsum("np,ptk->ntk", np.exp(log_softmax(scores, 1)), np.eye(N_LABELS)[listed.paths])
        np.testing.assert_allclose(np.array(list(outer.predict_proba(X))), expected, atol=1e-6)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(40))
def test_a_crf_reaches_the_minimum_and_decodes_exactly(seed, tmp_path):
    random = np.random.default_rng(seed)
    case, (c1, c2) = (
        draw_case(random, may_be_hard=True),
        pick(random, (0, 0.1), (0, 2), (0.3, 0.1), (1, 0.01)),
    )
    is_partial = random.random() < 0.2
    for labels in case.y[3::4] if is_partial else ():
        labels[1] = None
    model = CRF(c1=c1, c2=c2, partial_labels=is_partial, random_state=0, **case.options)
    outer, model = fit_wrapped(random, with_a_past(random, model, case, tmp_path), case)
    weights, listed = weights_of(model, NAMES), case.listed()
    assert model.loss_curve_[-1] == pytest.approx(listed.objective(weights, c1, c2), rel=1e-6)
    if not is_partial:  # which has more than one minimum
        assert model.loss_curve_[-1] == pytest.approx(
            listed.minimum(c1, c2, case.existing_weights()), rel=5e-3
        )
    assert_decodes_as_listed(outer, weights, listed, case.X)


@pytest.mark.parametrize("seed", range(30))
def test_an_online_learner_goes_on_from_its_model_and_decodes_exactly(seed, tmp_path):
    random = np.random.default_rng([seed, 1])
    case, update = draw_case(random, may_be_hard=False), pick(random, "perceptron", "pa", "arow")
    sgd = CRF(solver="sgd", c1=pick(random, 0, 0.2))
    model = pick(random, sgd, StructuredSVM(), StructuredPerceptron(update=update, average=bool(seed % 3)))
    model.set_params(
        **case.options, max_iter=12, tol=None, warm_start=True, n_iter_no_change=3, random_state=seed
    )
    listed = case.listed()
    for count in 15, 20, N:
        method = pick(random, "fit", "fit", "partial_fit")
        getattr(model.set_params(early_stopping=pick(random, True, False)), method)(*case.part(count))
        weights = weights_of(model, NAMES)
        if isinstance(model, CRF) and count == N and method == "fit" and not model.early_stopping:
            assert model.loss_curve_[-1] == pytest.approx(listed.objective(weights, model.c1, model.c2))
        nudged = pickle.loads(pickle.dumps(model)).partial_fit(case.X[:1], case.y[:1], [1e-12])
        np.testing.assert_allclose(weights_of(nudged, NAMES), weights, atol=1e-6)
        model = stored(random, model, tmp_path)
    assert_decodes_as_listed(model, weights, listed, case.X)
