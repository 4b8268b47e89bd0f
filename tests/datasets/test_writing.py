import io
import random

import numpy as np
import pytest

from skcrf.datasets import (
    load_sample,
    read_conll,
    read_conllu,
    read_jsonl,
    write_conll,
    write_conllu,
    write_jsonl,
)

each_format = pytest.mark.parametrize(
    ("write", "read"), [(write_conll, read_conll), (write_conllu, read_conllu), (write_jsonl, read_jsonl)]
)


@each_format
@pytest.mark.parametrize("name", ["file", "file.gz"])
def test_the_sample_reads_back(tmp_path, write, read, name):
    X, y = load_sample()
    write(iter(X), (np.array(labels) for labels in y), tmp_path / name)
    assert read(tmp_path / name) == (X, y)
    write(X, None, tmp_path / name)
    assert read(tmp_path / name, label=None) == (X, None)


@each_format
def test_any_text_reads_back_or_is_refused(write, read):
    rng = random.Random(0)
    pieces = [*'ab#"\0\xa0\u2028\ufeff' * 2, *" \t\n\r\ud800", "", "-DOCSTART-"]
    written = 0
    for trial in range(600):
        a, b, c, d = ("".join(rng.choices(pieces, k=rng.randint(1, 2))) for _ in range(4))
        X, y, file = [[a], [b]], [[c], [d]] if trial % 2 else None, io.BytesIO()
        try:
            write(X, y, file)
        except ValueError as error:
            assert "token 0" in str(error)
            continue
        written += 1
        assert read(io.BytesIO(file.getvalue()), **({} if y else {"label": None})) == (X, y)
    assert written > 100


def test_what_is_written():
    X, y = [[("é", "N")]], [["O"]]
    for write, options, expected in [
        (write_conll, {}, "é\tN\tO\n\n"),
        (write_conllu, {"columns": ["form", "xpos"]}, "1\té\t_\tO\tN\t_\t_\t_\t_\t_\n\n"),
        (write_jsonl, {"columns": ["w", "p"]}, '{"w": ["é"], "p": ["N"], "tags": ["O"]}\n'),
    ]:
        write(X, y, file := io.StringIO(), **options)
        assert file.getvalue() == expected


def test_json_lines_hold_what_columns_cannot(tmp_path):
    X = [[], ["a\tb\n", ""]]
    write_jsonl(X, [[], np.array([3, 4])], tmp_path / "file")
    assert read_jsonl(tmp_path / "file") == (X, [[], [3, 4]])


def test_other_encodings(tmp_path):
    write_conll([["é"], ["b"]], [["O"], ["O"]], tmp_path / "file", encoding="utf-16")
    assert (tmp_path / "file").read_text("utf-16") == "é\tO\n\nb\tO\n\n"
    with pytest.raises(ValueError, match=r"sequence 0, token 0: .*'ascii'"):
        write_conll([["é"]], None, tmp_path / "file", encoding="ascii")


@each_format
def test_a_refusal_names_the_place_and_keeps_the_old_file(tmp_path, write, read):
    path = tmp_path / "file"
    path.write_text("old")
    cases = [
        ([["a"], ["b"]], [["O"]], "y has 1 sequences"),
        ([["a"]], [["O", "O"]], "sequence 0 differ"),
        ([["a"], ["b"]], [["O"], [1]], "sequence 1, token 0"),
        (["a"], ["O"], "single sequence"),
        ([["a", "b"]], [["O", None]], "sequence 0, token 1: None"),
        ([["a"], [("b", "c")]], None, "sequence 1, token 0: it has 2 columns"),
        ([[{"word": "a"}]], None, "sequence 0, token 0"),
    ]
    if write is not write_jsonl:
        cases += [([["a"], []], None, "sequence 1: it is empty"), ([["a"]], [[1]], "not a string")]
    for X, y, message in cases:
        with pytest.raises((TypeError, ValueError), match=message):
            write(X, y, path)
    assert path.read_text(encoding="utf-8") == "old"
    assert list(tmp_path.iterdir()) == [path]
