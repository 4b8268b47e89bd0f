import runpy
from pathlib import Path

import pytest


def test_the_manuals_component_sets_entities(capsys):
    pytest.importorskip("spacy")
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/spacy_component.py"), run_name="__main__")
    assert capsys.readouterr().out == "[('Ana', 'PER'), ('Lima', 'LOC')]\n"
