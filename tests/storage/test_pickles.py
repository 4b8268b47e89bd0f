"""Pickles of every release load and answer as they did, and new ones name few private modules."""

import json
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
from pickled_objects import kinds, plain
from saved_models import FOLDER

import skcrf

pytestmark = [
    pytest.mark.skipif(np.__version__ < "2", reason="the pickles hold arrays of NumPy 2"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

# A name that a released pickle holds must resolve for ever, so think before you add one.
PRIVATE_MODULES = {
    "skcrf._matrix",
    "skcrf._labels",
    "skcrf._model",
    "skcrf._markov.model",
    "skcrf._markov.tables",
    "skcrf._training.ledger",
    "skcrf._review.confidence",
    "skcrf._review.reports",
    "skcrf._estimators.symbol_crf",
    "skcrf._text.probe",
    "skcrf._text.tokenizers",
    "skcrf.metrics._offsets",
    "skcrf.metrics._scorers",
    "skcrf.metrics._span_scores",
    "skcrf.metrics._token_scores",
    "skcrf.model_selection._out_of_fold",
    "skcrf.compat._dump",
    "skcrf.compat._log",
    "skcrf.compat._predictions",
    "skcrf.compat._trainer",
}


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
def test_new_pickles_name_only_the_private_modules_on_record(path):
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(load(path))) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("skcrf.") and "._" in text} <= PRIVATE_MODULES
