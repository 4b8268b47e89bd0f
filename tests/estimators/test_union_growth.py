"""A feature of a union is a name within a part, and keeps its weights when the parts grow."""

import dataclasses
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, make_pipeline

import skcrf
from skcrf import CRF, DictSequenceVectorizer, StructuredPerceptron, TemplateVectorizer
from skcrf._core import Columns, FeatureSpace, JoinedColumns, Vocabulary
from skcrf.datasets import load_sample
from skcrf.io import write_crfsuite

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = (part[:24] for part in load_sample())
FIRST, MORE = slice(20), slice(20, None)


def part(*templates, **options):
    return TemplateVectorizer(["bias", "word[0].lower", *templates], **options)


def weighted(*parts):
    return FeatureUnion([(f"p{i}", each) for i, each in enumerate(parts)], transformer_weights={"p0": 0.1})


UNIONS = {
    "shared names": lambda: weighted(part(), part("word[1]")),
    "twins": lambda: weighted(part(), part()),
    "hashed last": lambda: weighted(part(), part(n_features=64)),
    "hashed between": lambda: weighted(part(), part(n_features=64), part("word[1]")),
    "edges": lambda: weighted(part(edge_templates="word[0]"), part(edge_templates="word[0]")),
    "nested": lambda: weighted(weighted(part(), part("word[-1]")), part("word[1]")),
}


def grow(union):
    for _, each in union.transformer_list:
        grow(each) if isinstance(each, FeatureUnion) else each.partial_fit(X[MORE])


def saved(model, folder):
    skcrf.save(model, folder / "model")
    return skcrf.load(folder / "model")


def without_parts(model, folder):
    """As version 0.1 kept a model: one list of names for each block, made up where there were none."""
    space, blocks = model._model.space, []
    names = space.names().tolist()
    for block in space:
        blocks.append(Columns.named(Vocabulary(names[: block.width])))
        del names[: block.width]
    flat = clone(model)
    flat._fitted = dataclasses.replace(model._model, space=FeatureSpace(*blocks))
    return flat


STORES = {
    "in memory": lambda model, folder: model,
    "pickled": lambda model, folder: pickle.loads(pickle.dumps(model)),
    "saved": saved,
    "old": without_parts,
    "old and pruned": lambda model, folder: saved(without_parts(model, folder), folder),
}


def fitted_on(union):
    """A perceptron's steps shrink with the sample weight, so a tiny one leaves the weights as they are."""
    model = StructuredPerceptron(average=False, max_iter=2, random_state=0)
    return model.fit(union.fit_transform(X[FIRST]), Y[FIRST])


def scores(model, union):
    return [score for best in model.predict_nbest(union.transform(X[FIRST])) for _, score in best]


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("kind", UNIONS)
def test_an_update_of_no_weight_changes_nothing_after_growth(kind, store, tmp_path):
    union = UNIONS[kind]()
    model = fitted_on(union)
    before = scores(model, union)
    model = STORES[store](model, tmp_path)
    assert_allclose(scores(model, union), before, atol=1e-12)
    grow(union)
    if store == "old and pruned" and "hashed" in kind:  # nothing says where its hashed columns began
        with pytest.raises(ValueError, match="no column for the feature"):
            model.partial_fit(union.transform(X[MORE]), Y[MORE])
        return
    model.partial_fit(union.transform(X[MORE]), Y[MORE], sample_weight=1e-30)
    assert_allclose(scores(model, union), before, atol=1e-6)


def test_the_state_of_an_online_learner_moves_too(featured):
    """Growing the union first or later only numbers the columns differently."""
    if not hasattr(featured.make(), "partial_fit"):
        pytest.skip("this learner has no partial_fit")
    results = []
    for grows_first in False, True:
        union = UNIONS["hashed between"]().fit(X[FIRST])
        if grows_first:
            grow(union)
        model = featured.make().partial_fit(union.transform(X[FIRST]), Y[FIRST])
        grow(union)
        results.append(model.partial_fit(union.transform(X[MORE]), Y[MORE]).coef_)
    assert_allclose(*results, atol=1e-9)


def test_parts_may_be_moved_and_added():
    union = UNIONS["shared names"]()
    model = fitted_on(union)
    before = scores(model, union)
    for added in [], [("new", part("word[2]").fit(X))]:
        union.transformer_list = [*added, *union.transformer_list[::-1]]
        model.partial_fit(union.transform(X[MORE]), Y[MORE], sample_weight=1e-30)
        assert_allclose(scores(model, union), before, atol=1e-6)


def test_a_part_that_loses_features_is_refused_and_the_model_kept():
    union = UNIONS["hashed last"]()
    model = CRF(solver="sgd", max_iter=3).fit(union.fit_transform(X[FIRST]), Y[FIRST])
    before = model.coef_
    with pytest.raises(ValueError, match=r"no column for the feature 'word\[0\]"):
        model.partial_fit(UNIONS["hashed last"]().fit_transform(X[MORE]), Y[MORE])
    with pytest.raises(ValueError, match="no names to match"):
        model.partial_fit(union.set_params(p1__n_features=32).fit_transform(X), Y)
    assert model.coef_ is before


def test_an_old_list_of_names_is_cut_where_the_first_part_grew_by_the_second_one():
    old, *parts = (Columns.named(Vocabulary(names)) for names in ("pqrs", "pqr", "rst"))
    assert old.positions_in(JoinedColumns(parts)).tolist() == [0, 1, 3, 4]


def test_parts_of_other_widths_are_refused():
    def matrix(*widths):
        return np.hstack([DictSequenceVectorizer(n_features=n).fit_transform([[{"a": 1}]]) for n in widths])

    with pytest.raises(ValueError, match=r"\[8, 4\] features, but the model expects \[4, 8\]"):
        CRF().fit(matrix(4, 8), [["x"]]).predict(matrix(8, 4))


def test_a_hashed_part_has_no_names_for_dicts_or_crfsuite(tmp_path):
    model = make_pipeline(UNIONS["hashed last"](), CRF(fit_boundaries=False, max_iter=2)).fit(X, Y)
    with pytest.raises(TypeError, match="hashed"):
        model[-1].predict([[{"bias": 1}]])
    with pytest.raises(ValueError, match="no names"):
        write_crfsuite(model, tmp_path / "model")


def test_only_the_named_parts_of_a_saved_pipeline_are_pruned(tmp_path):
    model = make_pipeline(UNIONS["hashed between"](), CRF(c1=0.1, max_iter=15)).fit(X, Y)
    loaded = saved(model, tmp_path)
    assert loaded[0]["p1"].transform(X).shape[1] == 64
    assert loaded[-1].n_features_in_ < model[-1].n_features_in_
    assert loaded.predict_proba(X)[0].tolist() == model.predict_proba(X)[0].tolist()


@pytest.mark.parametrize(
    "change",
    [{"width": 1}, {"parts": []}, {"parts": 3}, {"names": 0}, {"parts": [{"width": 9, "names": None}] * 2}],
    ids=str,
)
def test_a_file_with_wrong_parts_is_refused(change, tmp_path):
    saved(fitted_on(UNIONS["twins"]()), tmp_path)
    with zipfile.ZipFile(tmp_path / "model") as file:
        members = {name: file.read(name) for name in file.namelist()}
    document = json.loads(members["model.json"])
    document["model"]["chain"]["features"]["sparse"] |= change
    with zipfile.ZipFile(tmp_path / "model", "w") as file:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            file.writestr(name, content)
    with pytest.raises(ValueError, match="not a valid skcrf model"):
        skcrf.load(tmp_path / "model")


def test_prediction_joins_no_names_and_compares_them_once(tmp_path, monkeypatch):
    union = UNIONS["shared names"]()
    model = saved(CRF(c1=0.1, max_iter=15).fit(union.fit_transform(X), Y), tmp_path)
    expected = model.predict(union.transform(X))
    monkeypatch.delattr(FeatureSpace, "check_matches")
    monkeypatch.setattr(JoinedColumns, "names", property(lambda _: pytest.fail("the names were joined")))
    assert model.predict(union.transform(X)) == expected
