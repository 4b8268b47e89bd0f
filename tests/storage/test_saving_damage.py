import copy
import pickle
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
from damage import cuts, flips
from model_files import fixture, load, packed, places_in, unpacked
from saved_models import FOLDER, NEW_WORDS, dicts, output_of
from sklearn.pipeline import FeatureUnion

import skcrf


def test_a_cut_file_is_refused():
    for damaged in cuts(fixture("Pipeline")):
        with pytest.raises(ValueError, match="FILE is not a valid skcrf model"):
            load(damaged)


def test_flipped_bytes_are_refused_or_change_nothing():
    expected, refused = output_of(load(fixture("CRF")), dicts(NEW_WORDS)), 0
    for damaged in flips(fixture("CRF"), 600):
        try:
            model = load(damaged)
        except ValueError as error:
            assert str(error).startswith("FILE ")
            refused += 1
        else:
            assert output_of(model, dicts(NEW_WORDS)) == expected
    assert 0 < refused < 600


@pytest.mark.parametrize("path", sorted(FOLDER.glob("format1/*.skcrf")), ids=lambda path: path.stem)
def test_a_wrong_entry_with_a_right_checksum_is_refused_or_harmless(path):
    original, members = unpacked(path.stem)
    choices, refused = random.Random(0), 0
    for _ in range(80):
        document = copy.deepcopy(original)
        places = list(places_in(document))
        (node, key), (other, other_key) = choices.sample(places, 2)
        node[key] = choices.choice([None, -1, 0, 2**40, "x", [], {}, copy.deepcopy(other[other_key])])
        try:
            load(packed(document, members))
        except ValueError as error:
            assert str(error).startswith("FILE ")
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("entry", "fill", "message"),
    [
        (("state", "columns"), 200, "out of range"),
        (("state", "columns"), 0, "out of order"),
        (("edge", "columns"), 25, "out of range"),
        (("state", "lengths"), 9, "wrong shape"),
        (("state", "weights"), np.nan, "not finite"),
        (("transitions",), np.inf, "not finite"),
        (("kept", 0), 1, "kept features"),
    ],
)
def test_arrays_are_checked_before_a_kernel_sees_them(entry, fill, message):
    document, members = unpacked("Pipeline")
    array = document["model"]["steps"][1][1]["chain"]
    for key in entry:
        array = array[key]
    members[array["member"]] = np.full(array["shape"], fill, array["dtype"]).tobytes()
    with pytest.raises(ValueError, match=message):
        load(packed(document, members))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transformer_weights": 2}, "transformer_weights"),
        ({"transformer_weights": {"words": "x"}}, "weight"),
        ({"n_jobs": 2**31}, "n_jobs"),
        ({"words": skcrf.CRF().fit([[["a"]]], [["A"]])}, "not a transformer"),
    ],
)
def test_a_union_that_could_not_have_been_fitted_is_refused(change, message, tmp_path):
    union = FeatureUnion([("words", skcrf.TemplateVectorizer())]).fit([["a"]])
    skcrf.save(union.set_params(**change), tmp_path / "model")
    with pytest.raises(ValueError, match=f"not a valid skcrf model.*{message}"):
        skcrf.load(tmp_path / "model")


def test_a_small_file_cannot_ask_for_much_memory():
    document, members = unpacked("CRF")
    text = document["names"][0]["text"]
    text["shape"], members[text["member"]] = [2**25], bytes(2**25)
    content = packed(document, members, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="larger than a file of this size"):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_parameter_added_later_takes_its_default():
    document, members = unpacked("CRF")
    del document["model"]["parameters"]["c2"]
    assert load(packed(document, members)).c2 == skcrf.CRF().c2


@pytest.mark.parametrize(
    "change",
    [
        lambda document: document.update(version=999, model=None),
        lambda document: document["model"].update(kind="os.system"),
        lambda document: document["model"]["parameters"].update(c3=1),
    ],
)
def test_a_newer_file_is_refused(change):
    document, members = unpacked("CRF")
    change(document)
    with pytest.raises(ValueError, match="Upgrade skcrf"):
        load(packed(document, members))


@pytest.mark.parametrize(("content", "hint"), [(b"lCRF....", "read_crfsuite"), (pickle.dumps([]), "pickle")])
def test_other_files_are_named(content, hint):
    with pytest.raises(ValueError, match=hint):
        load(content)
