"""What holds whether or not PyTorch is installed."""

import subprocess
import sys
from pathlib import Path

import pytest
from extras import require

FIXTURE = Path(__file__).parents[1] / "fixtures/extras/format1/TransformerVectorizer.skcrf"
PROGRAM = """
import sys

class Missing:
    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "transformers"):
            print("asked for", name)
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Missing())
import skcrf, skcrf.encoders
model = skcrf.load(sys.argv[1])
print("loaded")
for attempt in lambda: model.transform([["Lima"]]), lambda: __import__("skcrf.torch"):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""


def test_the_core_imports_no_extra_and_the_errors_name_them():
    run = subprocess.run([sys.executable, "-c", PROGRAM, FIXTURE], capture_output=True, text=True, check=True)
    assert run.stdout.startswith("loaded")
    assert "pip install torch transformers" in run.stdout
    assert "skcrf.torch needs PyTorch: pip install torch" in run.stdout


def test_a_missing_extra_skips_unless_it_is_required(monkeypatch):
    monkeypatch.delenv("SKCRF_REQUIRE_EXTRAS", raising=False)
    with pytest.raises(pytest.skip.Exception, match="no_such_package is not installed"):
        require("no_such_package")
    monkeypatch.setenv("SKCRF_REQUIRE_EXTRAS", "1")
    with pytest.raises(ImportError):
        require("no_such_package")
