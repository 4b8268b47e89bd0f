"""compat.install() changes the whole process, so each test runs a program of its own."""

import pickle
import subprocess
import sys

import joblib
import pytest
from extras import require

from skcrf import compat

X = [[{"w": "a"}, {"w": "é"}], [{"w": "é"}, {"w": "c"}, {"w": "a"}]]
Y = [["B-X", "I-X"], ["O", "O", "B-X"]]
WITHOUT_THE_LIBRARIES = "import sys; sys.modules.update(pycrfsuite=None, sklearn_crfsuite=None)\n"
INSTALL = f"from skcrf import compat; compat.install(); X, Y = {X!a}, {Y!a}\n"


def run(program, folder):
    (folder / "program.py").write_text(program)
    done = subprocess.run([sys.executable, folder / "program.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_tagging_imports_no_scikit_learn(tmp_path):
    compat.CRF(c2=0.01, model_filename=tmp_path / "model").fit(X, Y)
    program = f"""
import importlib.util, sys
from pycrfsuite import ItemSequence, Tagger
with Tagger().open({str(tmp_path / "model")!a}) as tagger:
    assert tagger.tag(ItemSequence(X[0])) == Y[0]
assert Tagger is compat.Tagger and importlib.util.find_spec("sklearn_crfsuite")
assert not {{"sklearn", "scipy"}} & set(sys.modules)
"""
    run(WITHOUT_THE_LIBRARIES + INSTALL + program, tmp_path)


def test_pickles_of_the_real_library_open_without_it(tmp_path):
    real = pytest.importorskip("sklearn_crfsuite")
    old = real.CRF(c2=0.25).fit(X, Y, X, Y)
    named = real.CRF(c2=0.25, model_filename=str(tmp_path / "model")).fit(X, Y)
    del named.model_filename, named.keep_tempfiles  # as up to version 0.3.6
    pickles = [pickle.dumps(old, protocol) for protocol in (0, 2, 5)] + [pickle.dumps(named)]
    joblib.dump([old, real.CRF("ap"), old.tagger_.info()], tmp_path / "models.joblib", compress=3)
    program = f"""
import joblib, pickle, skcrf
from numpy.testing import assert_allclose
from sklearn.base import clone
fitted, unfitted, info = joblib.load({str(tmp_path / "models.joblib")!a})
assert unfitted.classes_ is None and unfitted.fit(X, Y).algorithm == "ap"
assert info.labels == fitted.tagger_.info().labels
assert fitted.training_log_.last_iteration["scores"]["O"].ref == 2
skcrf.save(fitted, path := {str(tmp_path / "model.skcrf")!a})
for crf in fitted, pickle.loads(pickle.dumps(fitted)), skcrf.load(path), *map(pickle.loads, {pickles!a}):
    assert type(crf) is compat.CRF and clone(crf).c2 == 0.25
    assert crf.predict(X) == {[list(row) for row in old.predict(X)]!a}
    found = [token["O"] for token in crf.predict_marginals_single(X[1])]
    assert_allclose(found, {[token["O"] for token in old.predict_marginals_single(X[1])]})
"""
    run(WITHOUT_THE_LIBRARIES + INSTALL + program, tmp_path)


def test_every_module_becomes_ours_after_the_real_ones_were_imported(tmp_path):
    pytest.importorskip("sklearn_crfsuite")
    before = """
import importlib, pkgutil, pycrfsuite, sklearn_crfsuite
names = [
    (module.name, name)
    for package in (pycrfsuite, sklearn_crfsuite)
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + ".")
    for name, value in vars(importlib.import_module(module.name)).items()
    if getattr(value, "__module__", None) == module.name and name[0] != "_" and name != "CRFsuiteDumpParser"
]
"""
    after = """
compat.install()
assert pycrfsuite.Tagger is compat.Tagger and sklearn_crfsuite.CRF is compat.CRF
assert sklearn_crfsuite.scorers.flat_accuracy is compat.scorers.flat_accuracy
assert len(names) > 15
for module, name in names:
    assert getattr(importlib.import_module(module), name).__module__.startswith("skcrf."), name
"""
    run(before + INSTALL + after, tmp_path)


@pytest.mark.parametrize(
    "before",
    [WITHOUT_THE_LIBRARIES, WITHOUT_THE_LIBRARIES + "import eli5\n", "import eli5\n"],
    ids=["imported later", "imported without the libraries", "imported with them"],
)
def test_eli5(tmp_path, before):
    require("eli5")
    program = """
import eli5
crf = compat.CRF().fit(X, Y)
target = eli5.explain_weights(crf).targets[0]
best = target.feature_weights.pos[0]
assert best.weight == crf.state_features_[best.feature, target.target]
"""
    run(before + INSTALL + program, tmp_path)
