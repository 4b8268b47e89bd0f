import itertools
import re

import pytest
from seqeval.metrics.sequence_labeling import get_entities
from seqeval.scheme import IOBES, Entities

from skcrf._core.schemes import forbidden_transitions, parse_tag, parse_tags
from skcrf.metrics._span_scores import convert_scheme, extract_spans

GRAMMARS = {
    "bio": ("BI", r"(O |B-(.) (I-\2 )*)*"),
    "bioes": ("BIES", r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"),
    "bilou": ("BILU", r"(O |U-. |B-(.) (I-\2 )*L-\2 )*"),
    "bmes": ("BMES", r"(O |S-. |B-(.) (M-\2 )*E-\2 )*"),
    "io": ("I", r"(O |I-. )*"),
}


def all_labels(prefixes):
    return ["O"] + [f"{prefix}-{kind}" for prefix in prefixes for kind in "xy"]


def all_paths(labels):
    return (path for n in (1, 2, 3, 4) for path in itertools.product(range(len(labels)), repeat=n))


@pytest.mark.parametrize("scheme", GRAMMARS)
def test_allowed_paths_are_the_grammar_of_the_scheme(scheme):
    prefixes, grammar = GRAMMARS[scheme]
    labels = all_labels(prefixes)
    transitions, starts, ends = forbidden_transitions(labels, scheme)
    for path in all_paths(labels):
        forbidden = starts[path[0]] or ends[path[-1]] or any(transitions[p] for p in itertools.pairwise(path))
        assert forbidden == (re.fullmatch(grammar, "".join(labels[i] + " " for i in path)) is None)


def test_spans_are_those_of_seqeval():
    labels = all_labels("BIES")
    y = [[labels[i] for i in path] for path in all_paths(labels)]
    assert extract_spans(y) == [
        [(start, end + 1, kind) for kind, start, end in get_entities(tags)] for tags in y
    ]


def test_bmes_is_seqevals_iobes_with_m_for_i():
    labels = all_labels("BMES")
    y = [[labels[i] for i in path] for path in all_paths(labels)]
    theirs = [[tag.replace("M-", "I-") for tag in tags] for tags in y]
    lenient = [[(start, end + 1, kind) for kind, start, end in get_entities(tags)] for tags in theirs]
    strict = [
        [(each.start, each.end, each.tag) for each in found] for found in Entities(theirs, IOBES).entities
    ]
    assert extract_spans(y) == lenient
    assert extract_spans(y, scheme="bmes") == strict
    assert extract_spans(convert_scheme(y, "bmes"), scheme="bmes") == lenient


def test_an_underscore_does_for_a_hyphen():
    y = [["B_PER", "I_PER", "O", "B_work_of_art"]]
    assert extract_spans(y, scheme="bio") == [[(0, 2, "PER"), (3, 4, "work_of_art")]]
    assert forbidden_transitions(y[0], "bio")[1].tolist() == [False, True, False, False]


def test_io_spans_are_the_runs_of_a_label():
    labels = ["O", "title", "E-mail"]
    y = [[labels[i] for i in path] for path in all_paths(labels)]
    for tags, spans in zip(y, extract_spans(y, scheme="io"), strict=True):
        runs = [(label, len(list(run))) for label, run in itertools.groupby(tags) if label != "O"]
        assert [(kind, end - start) for start, end, kind in spans] == runs
    assert convert_scheme(convert_scheme(y, "bioes", scheme="io"), "io") == y
    with pytest.raises(ValueError, match="scheme='io'"):
        extract_spans(y)
    with pytest.raises(ValueError, match=r"'B-x'.*'io' scheme"):
        extract_spans([["B-x", "I-x"]], scheme="io")
    with pytest.warns(UserWarning, match="1 span joined"):
        assert convert_scheme([["B-x", "B-x"]], "io") == [["x", "x"]]


def test_a_type_is_kept_whole():
    assert parse_tag("B-date-of-birth\n\0") == ("B", "date-of-birth\n\0")
    assert parse_tag("I") == ("I", "")


@pytest.mark.parametrize("label", ["NN", "IN", "SYM", "O-x", "b-x", "", 1, None])
def test_other_labels_are_refused(label):
    with pytest.raises(ValueError, match="not a span tag"):
        parse_tags(["O", label])


def test_a_label_of_another_scheme_is_refused():
    with pytest.raises(ValueError, match=r"'S-x'.*'bio' scheme"):
        forbidden_transitions(["O", "S-x"], "bio")
    with pytest.raises(ValueError, match="scheme must be one of"):
        forbidden_transitions(["O"], "iob1")
