"""Pickles of every release load and answer as they did, and new ones name only public paths."""

import inspect
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from pickled_objects import kinds, plain
from saved_models import FOLDER

import skcrf
from skcrf import pickles

pytestmark = [
    pytest.mark.skipif(np.__version__ < "2", reason="the pickles hold arrays of NumPy 2"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

PICKLES = sorted(FOLDER.glob("pickles*/*.pickle"))
each_pickle = pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}-{path.stem}")


def load(path):
    return pickle.loads(path.read_bytes())


def assert_close(found, expected):
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    else:
        assert found == (pytest.approx(expected, abs=1e-9) if isinstance(expected, float) else expected)


@each_pickle
@pytest.mark.parametrize("pickled_again", [False, True])
def test_a_released_pickle_gives_the_same_answers(path, pickled_again):
    loaded = pickle.loads(pickle.dumps(load(path))) if pickled_again else load(path)
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    assert_close(plain(kinds()[path.stem][1](loaded)), expected)


def test_every_pickle_is_checked_and_every_public_class_has_one():
    assert {path.stem for path in PICKLES} == set(kinds())
    assert {name for name in skcrf.__all__ if isinstance(getattr(skcrf, name), type)} <= set(kinds())


def test_a_pickle_loads_in_a_process_that_has_not_imported_skcrf(tmp_path):
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).predict([['Lima']]))"
    command = [sys.executable, "-c", code, FOLDER / "pickles" / "Pipeline.pickle"]
    assert subprocess.check_output(command, text=True, cwd=tmp_path) == "[['B-LOC']]\n"


@each_pickle
def test_new_pickles_name_only_public_paths(path):
    paths = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add(f"{module}.{name}")
            return super().find_class(module, name)

    for made in load(path), kinds()[path.stem][0]() if "f6ec523" in path.parent.name else None:
        Recorder(io.BytesIO(pickle.dumps(made))).load()
    assert [path for path in paths if path.startswith("skcrf.") and "._" in path] == []


def test_every_name_in_pickles_stands_for_a_class_that_uses_it():
    for name in pickles._PLACES.keys() - {"torch.CRF", "Vocabulary"}:
        assert pickles.class_named(name).__reduce_ex__.__module__ == "skcrf.pickles", name


class Subclass(skcrf.CRF):
    pass


def test_a_subclass_keeps_its_own_class_and_attributes():
    model = Subclass(c2=0.5).fit([[{"a": 1}]], [["x"]])
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded.c2, vars(loaded).keys()) == (Subclass, 0.5, vars(model).keys())


def test_a_pickle_of_a_newer_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "VERSION", pickles.VERSION + 1)
        stored = pickle.dumps(skcrf.CRF())
    with pytest.raises(ValueError, match="Upgrade skcrf"):
        pickle.loads(stored)


def test_the_source_of_every_public_class_can_be_shown():
    classes = [each for each in (getattr(skcrf, name) for name in skcrf.__all__) if isinstance(each, type)]
    assert skcrf.CRF in classes
    for cls in classes:
        assert f"class {cls.__name__}(" in inspect.getsource(cls)
