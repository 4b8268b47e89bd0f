import io

import pandas as pd
import pytest

from skcrf.datasets import from_frame, load_sample, to_frame

CSV = "Sentence #,Word,POS,Tag\nSentence: 9,None,DT,O\n,left,VB,O\nSentence: 10,Ana,NNP,B-PER\n"


def test_a_table_reads_back():
    X, y = load_sample()
    frame = to_frame(X, y)
    assert frame.iloc[0].to_dict() == {"sentence": 0, "word": "Ana", "label": "B-PER"}
    assert from_frame(frame) == (X, y)
    assert from_frame(to_frame(X), label=None) == (X, None)
    assert from_frame(to_frame([], [])) == ([], [])


def test_columns_and_label_types_are_kept():
    X, y = [[("a", "N", 1.5), ("b", "V", 2.5)]], [[1, None]]
    assert list(to_frame(X)) == ["sentence", "word", "pos", "column2"]
    assert repr(from_frame(to_frame(X, y))) == repr((X, y))
    assert from_frame(to_frame([[{"w": "a", "p": "N"}, {"p": "V", "w": "b"}]]), label=None)[0] == [
        [("a", "N"), ("b", "V")]
    ]
    for ragged in ([("a", "N"), "b"], [{"w": "a"}, {"w": "b", "p": "V"}]):
        with pytest.raises(ValueError, match="Sequence 0, token 1"):
            to_frame([ragged])


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
@pytest.mark.parametrize("missing", [[], [""]])
def test_an_id_on_the_first_row_alone(dtype, missing):
    frame = pd.read_csv(io.StringIO(CSV), keep_default_na=False, na_values=missing, dtype=dtype).set_axis(
        [7, 7, 2]
    )
    X, y = from_frame(frame, sentence="Sentence #", label="Tag")
    assert (X, y) == ([[("None", "DT"), ("left", "VB")], [("Ana", "NNP")]], [["O", "O"], ["B-PER"]])
    assert from_frame(frame, sentence="Sentence #", columns="Word", label=None)[0] == [
        ["None", "left"],
        ["Ana"],
    ]


def test_a_word_that_pandas_lost_is_refused():
    with pytest.raises(ValueError, match=r"'Word' has no value in row 0.*keep_default_na"):
        from_frame(pd.read_csv(io.StringIO(CSV.replace("None", "NA"))), sentence="Sentence #", label="Tag")


def test_ids_that_come_back():
    frame = pd.DataFrame({"doc": [0, 0, 1, 2], "sentence": [0, 1, 0, 0], "word": list("abcd"), "label": "O"})
    assert from_frame(frame, sentence=["doc", "sentence"])[0] == [["a"], ["b"], ["c"], ["d"]]
    with pytest.raises(ValueError, match=r"row 2 .*occurred before"):
        from_frame(frame)
    with pytest.raises(ValueError, match="first row"):
        from_frame(frame.assign(sentence=[None, 1, 1, 1]))
    with pytest.raises(ValueError, match=r"label='tag'.*'doc'"):
        from_frame(frame, label="tag")
