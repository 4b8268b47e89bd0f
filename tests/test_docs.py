"""The manual's examples run as they stand."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks_of(page):
    return [code for skipped, code in BLOCK.findall(page.read_text(encoding="utf-8")) if not skipped]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks_of(page)]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page):
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(blocks_of(page), 1):
        exec(compile(code, f"{page.name}, block {number}", "exec"), namespace)


def run_example(name, capsys, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "docs" / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_the_address_parser_finds_fields_that_it_has_not_seen(capsys, monkeypatch):
    printed = run_example("addresses.py", capsys, monkeypatch)
    assert re.search(r"STREET +Willow Rd +[\d.]+.*\n +TOWN +Ely +[\d.]+.*\n +POSTCODE +PE27 5AB ", printed)


def test_a_chain_beats_single_sensor_readings(capsys, monkeypatch):
    alone, chained = map(
        float, re.findall(r"([\d.]+)% right", run_example("sensors.py", capsys, monkeypatch))
    )
    assert alone < 85 < 95 < chained


def test_the_comparison_has_a_sensible_row_for_each_learner(capsys, monkeypatch):
    rows = run_example("compare_learners.py", capsys, monkeypatch, "--offline").splitlines()[2:]
    assert len(rows) == 7
    assert all(float(row.split("|")[4]) > 80 for row in rows)


def test_the_pictures_of_the_confidence_page_can_be_drawn(capsys, monkeypatch, tmp_path):
    run_example("confidence.py", capsys, monkeypatch, str(tmp_path))
    shown = re.findall(r"images/(\w+\.png)", (ROOT / "docs" / "confidence.md").read_text(encoding="utf-8"))
    assert sorted(path.name for path in tmp_path.glob("*.png")) == sorted(shown)


def test_the_cluster_example_trains_and_saves():
    # Its workers import the main file, so it needs a process of its own.
    command = [sys.executable, ROOT / "docs" / "examples" / "dask_cluster.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert printed.splitlines()[-1] == "[['B-PER', 'O', 'O', 'B-LOC']]"
