"""Weights change through set_weights, and never by an edit that the model would not see."""

import copy
import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from learners import X, Y
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline, make_union

import skcrf
from skcrf import CRF, HMM, SequenceMatrix, TemplateVectorizer, compat

DICTS = [[{"word": word} for word in words] for words in X]
EDITS = [
    lambda weights: weights.__setitem__("key", 1.0),
    lambda weights: weights.__delitem__("key"),
    lambda weights: weights.__ior__({"key": 1.0}),
    lambda weights: weights.update(key=1.0),
    lambda weights: weights.setdefault("key", 1.0),
    lambda weights: weights.pop("key", None),
    lambda weights: weights.popitem(),
    lambda weights: weights.clear(),
]


@pytest.mark.parametrize("name", ["state_features_", "transition_features_", "edge_features_"])
def test_the_dicts_refuse_edits_and_their_copies_take_them(name):
    weights = getattr(CRF().fit(TemplateVectorizer(edge_templates="bias").fit_transform(X), Y), name)
    for edit in EDITS:
        with pytest.raises(TypeError, match="set_weights"):
            edit(weights)
    for own in weights.copy(), copy.deepcopy(weights), pickle.loads(pickle.dumps(weights)), weights | {}:
        assert type(own) is dict
        assert own == weights == Counter(weights) != {}


def test_every_kind_of_weight_against_enumeration():
    random, labels = np.random.default_rng(0), ["a", "b", "c"]
    table, names = random.normal(size=(3, 4)), ["s0", "s1", "dense", "edge"]
    matrix = SequenceMatrix.from_arrays(
        sparse.csr_array(table[:, :2]), [3], dense=table[:, 2:3], edge=table[:, 3:], feature_names=names
    )
    model = CRF().fit(matrix, [labels])
    state = {("s1", "b"): 0.0, ("s0", "c"): 2.0, ("dense", "a"): -1.5}
    moves, edges = {("c", "a"): 3.0}, {("edge", "c", "c"): 0.5, ("edge", "a", "b"): -4.0}
    all_state, all_moves = model.state_features_ | state, model.transition_features_ | moves
    all_edges = model.edge_features_ | edges
    start, end = dict(zip(labels, model.start_, strict=True)), dict(zip(labels, model.end_, strict=True))
    start["b"], end["a"] = 1.25, -2.0

    assert model.set_weights(state, moves, edge_features=edges, start={"b": 1.25}, end={"a": -2}) is model
    assert model.state_features_ == {key: weight for key, weight in all_state.items() if weight}

    def score(path):
        total = start[path[0]] + end[path[-1]]
        for t, label in enumerate(path):
            total += sum(table[t, i] * all_state.get((name, label), 0) for i, name in enumerate(names))
        for t, pair in enumerate(itertools.pairwise(path), 1):
            total += all_moves.get(pair, 0) + table[t, 3] * all_edges.get(("edge", *pair), 0)
        return total

    paths = list(itertools.product(labels, repeat=3))
    scores = np.array([score(path) for path in paths])
    found = model.log_likelihood(matrix[[0] * len(paths)], paths)
    np.testing.assert_allclose(found, scores - np.logaddexp.reduce(scores))


def test_new_weights_are_used_saved_and_trained_on(featured, tmp_path):
    model = featured.fit().set_weights(
        {("word:lives", "B-LOC"): 500, ("word:Quito", "B-LOC"): 500}, add_features=True
    )
    new = featured.encode([["lives", "Quito"]])
    skcrf.save(model, tmp_path / "model")
    assert model.predict(new) == skcrf.load(tmp_path / "model").predict(new) == [["B-LOC", "B-LOC"]]
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(featured.encode([["Bo"]]), [["B-PER"]]).predict(new) == [["B-LOC", "B-LOC"]]


def test_the_views_of_a_compatible_crf_follow():
    model = compat.CRF().fit(DICTS, Y)
    assert model.tagger_.tag([{"word": "lives"}]) == ["O"]
    model.set_weights({("new", "B-LOC"): 50}, add_features=True)
    assert model.tagger_.tag([{"word": "lives", "new": 1}]) == ["B-LOC"]
    assert "new" in model.attributes_


def test_shared_names_and_hashed_columns_of_a_union():
    parts = TemplateVectorizer("bias"), TemplateVectorizer("bias"), TemplateVectorizer(n_features=8)
    model = (
        make_pipeline(make_union(*parts), CRF()).fit(X, Y)[-1].set_weights({("bias", "O"): 2, ("x7", "O"): 3})
    )
    assert model.coef_[-1, [0, 1, 7]].tolist() == [2, 0, 3]
    with pytest.raises(ValueError, match="reads dicts"):
        model.set_weights({("x1", "O"): 1}, add_features=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state_features": {("word:Quito", "O"): 1}}, "no feature 'word:Quito'"),
        ({"state_features": {("word:Bo", "X"): 1}}, "'X' .* is not a label"),
        ({"state_features": {"word:Bo": 1}}, r"must be \(feature name, label\)"),
        ({"state_features": {(3, "O"): 1}}, "must be a string"),
        ({"edge_features": {("word:Bo", "O", "O"): 1}}, "no edge feature"),
        ({"transition_features": {("O", "O"): np.nan}}, "must be a finite number, not nan"),
        ({"transition_features": {("B-LOC", "B-LOC"): 1}}, "forbid moving from 'B-LOC' to 'B-LOC'"),
        ({"end": [1, 2, 3]}, "must be a dict"),
    ],
)
def test_a_refused_weight_leaves_all_as_they_were(arguments, message):
    model = CRF(constraints=[("B-LOC", "B-LOC")]).fit(DICTS, Y)
    before = model.state_features_
    with pytest.raises(ValueError, match=message):
        model.set_weights(**{"state_features": {("word:Bo", "O"): 9}} | arguments)
    assert model.state_features_ is before


def test_only_fitted_models_with_free_weights_have_them_set():
    with pytest.raises(NotFittedError):
        CRF().set_weights({})
    hmm = HMM().fit(X, Y)
    assert not hasattr(hmm, "set_weights")
    assert hmm.to_crf().set_weights({("word:Bo", "O"): 99}).predict([["Bo"]]) == [["O"]]
