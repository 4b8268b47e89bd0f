import runpy
from pathlib import Path

from extras import require


def test_the_manuals_component_sets_entities(capsys):
    require("spacy")
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/spacy_component.py"), run_name="__main__")
    assert capsys.readouterr().out == "[('Ana', 'PER'), ('Lima', 'LOC')]\n"
