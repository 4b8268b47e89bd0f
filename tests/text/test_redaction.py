import random

import pytest

from skcrf import TextSpan, redact

AWKWARD = "\0\r\n\\{}%$ \u0301\u200d\u202e\ud800\udfff\U0001f600İß"


def test_exactly_the_characters_outside_all_spans_survive():
    rng = random.Random(0)
    for _ in range(500):
        drawn = [
            rng.choice(AWKWARD) if rng.random() < 0.3 else chr(rng.randrange(0x110000)) for _ in range(30)
        ]
        text = "".join(dict.fromkeys(c for c in drawn if c not in "[T]"))
        spans = [(*sorted(rng.choices(range(len(text) + 1), k=2)), "T") for _ in range(rng.randrange(6))]
        kept = "".join(c for i, c in enumerate(text) if not any(start <= i < end for start, end, _ in spans))
        assert redact([text], [spans], "") == [kept]
        assert redact([text], [spans])[0].replace("[T]", "") == kept


def test_spans_that_overlap_take_the_longest_type_and_those_that_touch_stay_apart():
    spans = [(5, 7, "C"), (1, 5, "B"), (0, 2, "A"), (2, 3, "D"), (8, 8, "E")]
    assert redact(["012345678", ""], [spans, []]) == ["[B][C]78", ""]


@pytest.mark.parametrize("name", ["{text}", "{0}", "{type}", r"\g<0>", "%s"])
def test_a_type_is_not_expanded(name):
    assert redact(["Ana"], [[TextSpan(0, 3, name, 1.0, "Ana")]], r"{{{type}}}\0") == ["{" + name + r"}\0"]


@pytest.mark.parametrize(
    "replacement",
    ["{text}", "{}", "{0}", "{type.__class__}", "{type[0]}", "{type:{text}}", "{", None, str, b""],
)
def test_a_replacement_has_no_other_field(replacement):
    with pytest.raises(ValueError, match="only field"):
        redact(["Ana"], [[]], replacement)


def test_spans_that_do_not_fit_the_texts_are_refused():
    for spans in [[(0, 4, "A")]], [[(-1, 2, "A")]], [[(2, 1, "A")]], []:
        with pytest.raises(ValueError, match="span"):
            redact(["Ana"], spans)
