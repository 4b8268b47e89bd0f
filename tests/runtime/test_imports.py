"""Serving must not wait for scikit-learn or SciPy."""

import subprocess
import sys

import pytest
from saved_models import FOLDER, TAGS, WORDS, dicts

import skcrf
from skcrf import compat

SERVING = """
import json, sys
from pathlib import Path

import skcrf
from skcrf import compat, datasets, inference

for path in sorted(Path(sys.argv[1]).glob("format*/*.skcrf")):
    if not path.stem.endswith(("Vectorizer", "Union")):
        predictor = skcrf.runtime.Predictor.load(path, functions={"vowels": len})
        X = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))["input"]
        assert len(predictor.predict(X)) == len(predictor.predict_spans(X)) == len(predictor.predict_nbest(X))

tagger = compat.Tagger()
tagger.open("model.crfsuite")
token = {"w": "Lima", "title": True, "v": [1.0, 1.0]}
assert tagger.tag(compat.ItemSequence([token])) == ["B-LOC"]
assert skcrf.runtime.Predictor.load("model.crfsuite").predict([[token]]) == [["B-LOC"]]

assert len(inference.sample([[0, 1.0]], [[0, 0], [0, 0]], random_state=0)) == 1
datasets.write_conll(*datasets.load_sample(), "sample.conll")
assert datasets.read_conll("sample.conll") and datasets.read_spans(datasets.sample_annotations())
assert skcrf.io.read_templates and skcrf.highlight and skcrf.SequenceMatrix

print(sorted({name.partition(".")[0] for name in sys.modules} & {"scipy", "sklearn", "joblib", "tqdm", "pandas"}))
"""


def test_serving_and_reading_import_only_numpy(tmp_path):
    compat.CRF(model_filename=tmp_path / "model.crfsuite").fit(dicts(WORDS), TAGS)
    done = subprocess.run(
        [sys.executable, "-c", SERVING, FOLDER], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize("package", [skcrf, skcrf.compat, skcrf.io])
def test_lazy_names_are_listed_and_others_are_errors(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name) is not None for name in dir(package) if not name.startswith("_"))
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        _ = package.nothing
