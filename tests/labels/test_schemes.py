import itertools
import re

import pytest
from seqeval.metrics.sequence_labeling import get_entities

from skcrf._labels.schemes import forbidden_moves, parse_tag, parse_tags
from skcrf.metrics._spans import extract_spans

GRAMMARS = {
    "bio": ("BI", r"(O |B-(.) (I-\2 )*)*"),
    "bioes": ("BIES", r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"),
    "bilou": ("BILU", r"(O |U-. |B-(.) (I-\2 )*L-\2 )*"),
}


def all_labels(prefixes):
    return ["O"] + [f"{prefix}-{kind}" for prefix in prefixes for kind in "xy"]


def all_paths(labels):
    return (path for n in (1, 2, 3, 4) for path in itertools.product(range(len(labels)), repeat=n))


@pytest.mark.parametrize("scheme", GRAMMARS)
def test_allowed_paths_are_the_grammar_of_the_scheme(scheme):
    prefixes, grammar = GRAMMARS[scheme]
    labels = all_labels(prefixes)
    transitions, starts, ends = forbidden_moves(labels, scheme)
    for path in all_paths(labels):
        forbidden = starts[path[0]] or ends[path[-1]] or any(transitions[p] for p in itertools.pairwise(path))
        assert forbidden == (re.fullmatch(grammar, "".join(labels[i] + " " for i in path)) is None)


def test_spans_are_those_of_seqeval():
    labels = all_labels("BIES")
    y = [[labels[i] for i in path] for path in all_paths(labels)]
    assert extract_spans(y) == [
        [(start, end + 1, kind) for kind, start, end in get_entities(tags)] for tags in y
    ]


def test_a_type_is_kept_whole():
    assert parse_tag("B-date-of-birth\n\0") == ("B", "date-of-birth\n\0")
    assert parse_tag("I") == ("I", "")


@pytest.mark.parametrize("label", ["NN", "IN", "SYM", "O-x", "b-x", "", 1, None])
def test_other_labels_are_refused(label):
    with pytest.raises(ValueError, match="not a span tag"):
        parse_tags(["O", label])


def test_a_label_of_another_scheme_is_refused():
    with pytest.raises(ValueError, match=r"'S-x'.*'bio' scheme"):
        forbidden_moves(["O", "S-x"], "bio")
    with pytest.raises(ValueError, match="scheme must be one of"):
        forbidden_moves(["O"], "iob1")
