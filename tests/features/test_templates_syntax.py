"""Mistakes in templates, and the template files of CRF++ and Wapiti."""

import random
import re

import pytest

from skcrf import TemplateVectorizer
from skcrf._features.language.syntax import TemplateError
from skcrf.io import read_templates

TOKENS = [("He", "PRP"), ("reckons", "VBZ"), ("1.8", "CD")]
TABLES = {"lexicons": {"cities": ["Lima"]}, "embeddings": {"e": {"He": [1]}}, "functions": {"stem": str}}


def names(templates, tokens=TOKENS):
    vectorizer = TemplateVectorizer(templates)
    return [sorted(token) for token in vectorizer.inverse_transform(vectorizer.fit_transform([tokens]))[0]]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("", "wrod[0]", "no column 'wrod'. Did you mean 'word'?"),
        ("", "upos[0]", "Did you mean 'pos'?"),
        ("", "defualt", "Did you mean 'default'?"),
        ("", "bais", "Did you mean 'bias'?"),
        ("", "NER", "Did you mean 'ner'?"),
        ("", "", "Expected a column"),
        ("word", "", "as in word[0]"),
        ("word[0].", "lowr", "Did you mean 'lower'?"),
        ("word[0].", "steem", "Did you mean 'stem'?"),
        ("word[0].lexicon(", "city)", "Did you mean 'cities'?"),
        ("word[0].suffix", "", "as in suffix(3)"),
        ("word[0].suffix(", "0)", "from 1 to 1000"),
        ("word[0].lower(", "3)", "takes no argument"),
        ("word[0].istitle.", "lower", "needs text"),
        ("word[", "x]", "whole number"),
        ("word[", "2..-2]", "as in -2..2"),
        ("word[0..", "99999999999]", "from -1000 to 1000"),
        ("word[0", "", "Expected ']'"),
        ("word[0] ", "word[1]", "go in a list"),
        ("word[0]|", "ner", "stands alone"),
        ("word[-99..99]|word[-99..99]", "", "too many templates"),
        ("word[0]|", "word[0].embedding(e)", "conjunction"),
        ("word[0].vector.", "lower", "can follow"),
        ("word[0].matches", "(a(b)", "never closed"),
        ("word[0].matches(a", "[b)", "never closed"),
        ("word[0].matches(a|", "*)", "nothing to repeat"),
        ("word[0].matches(a", "{99999999})", "at most 1000"),
        ("word[0].matches((((){99}){99})", "{99})", "too often"),
        ("", "word[0..1].bag.vector", "in a bag"),
        (r"word[0].matches((\w+)", "+x)", "exponential"),
        ("U01:", "%y[0,0]", "Expected a macro"),
        ("U01:%x[0", "]", "Expected ','"),
        ("U01:%x[0,", "-1]", "a column from 0"),
        ('U01:%t[0,0,"a*', '*"]', "repeats nothing"),
        ('U01:%t[0,0,"a]', "", "Expected '\"'"),
    ],
)
def test_a_mistake_is_shown_with_its_template_and_place(before, after, message):
    with pytest.raises(TemplateError) as caught:
        TemplateVectorizer(["bias", before + after], **TABLES).fit([TOKENS])
    problem, template, pointer = str(caught.value).split("\n")
    assert message in problem
    assert (template, pointer) == (f"    {before}{after}", f"    {' ' * len(before)}^")


@pytest.mark.parametrize(
    ("template", "message"), [("word[0].embedding(e)", "cannot be an edge"), ("U:%x[0,0]", "state features")]
)
def test_what_cannot_be_an_edge_feature(template, message):
    with pytest.raises(TemplateError, match=message):
        TemplateVectorizer(edge_templates=template, **TABLES).fit([TOKENS])


def test_crfpp_lines():
    assert names(["U00:%x[-2,0]", "U01:%x[0,0]/%x[1,1]", "U02", "B", "B03:%x[0,1]"]) == [
        ["U00:_B-2", "U01:He/VBZ", "U02"],
        ["B03:VBZ", "U00:_B-1", "U01:reckons/CD", "U02"],
        ["B03:CD", "U00:He", "U01:1.8/_B+1", "U02"],
    ]


def test_lines_with_one_name_share_their_features():
    vectorizer = TemplateVectorizer(["U:%x[0,0]", "U:%x[1,0]"])
    assert vectorizer.inverse_transform(vectorizer.fit_transform([["a", "a"]]))[0][0] == {"U:a": 2}


def test_wapiti_lines():
    lines = ["u:a=%X[ 0,0]", "u:b=%x[@1,1]%x[@-1,1]%x[@4,1]", "u:c=%x[-5,0]", r'*:%t[1,0,"^\d"]']
    assert names(lines) == [
        ["*:false", "u:a=he", "u:b=PRPCD_x+1", "u:c=_x-#"],
        ["*:true", "edge:*:true", "u:a=reckons", "u:b=PRPCD_x+1", "u:c=_x-4"],
        ["*:false", "edge:*:false", "u:a=1.8", "u:b=PRPCD_x+1", "u:c=_x-3"],
    ]


def test_wapiti_patterns_equal_their_python_translation():
    rng = random.Random(0)
    classes = {"d": "0-9", "a": "a-zA-Z", "w": "a-zA-Z0-9", "l": "a-z", "u": "A-Z", "s": " ", "p": r"+.|("}
    atoms = {".": ".", r"\.": r"\.", **{c: re.escape(c) for c in "aB1+|("}}
    for letter, members in classes.items():
        atoms |= {f"\\{letter}": f"[{members}]", f"\\{letter.upper()}": f"[^{members}]"}
    words = ["".join(rng.choices("aabB1 +.|(", k=rng.randrange(8))) for _ in range(30)]
    for _ in range(100):
        pairs = [(rng.choice(list(atoms)), rng.choice(["", "*", "?"])) for _ in range(rng.randrange(5))]
        start, end = rng.choice(["", "^"]), rng.choice(["", "$"])
        pattern = start + "".join(atom + mark for atom, mark in pairs) + end
        python = start + "".join(atoms[atom] + mark.replace("*", "*?") for atom, mark in pairs) + end
        matches = [re.search(python, word) for word in words]
        expected = [[f"u:true/{match[0]}" if match else "u:false/"] for match in matches]
        assert names(f'u:%t[0,0,"{pattern}"]/%m[0,0,"{pattern}"]', words) == expected, pattern


def test_a_wapiti_pattern_cannot_take_exponential_time():
    assert names(f'u:%t[0,0,"{"a?a*" * 100}b"]', ["a" * 500]) == [["u:false"]]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_people_save_them(tmp_path, newline, encoding):
    lines = ["U00:%x[0,0] \t", "# Unigram é", "", ' u:%t[0,0,"#\\""] # a hash', "Ubias", "B", "*:%x[0,1]"]
    path = tmp_path / "template"
    path.write_bytes(newline.join(lines).encode(encoding))
    templates = read_templates(path)
    assert templates == ["U00:%x[0,0]", 'u:%t[0,0,"#\\""]', "U:bias", "B", "*:%x[0,1]"]
    assert names(templates)[1] == ["*:VBZ", "U00:reckons", "U:bias", "edge:*:VBZ", "u:false"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# one\r\n\r\nU:%x[0]\r\n", "template, line 3: Expected ','"),
        (b"word[0]", "template, line 1: A line must start with U, B or"),
        (b"# nothing\n", "template holds no templates"),
        ("U:%x[0,0]".encode("utf-16"), "template is not utf-8.*encoding="),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, content, message):
    (tmp_path / "template").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_templates(tmp_path / "template")


def test_a_damaged_template_is_refused_or_means_the_same_when_written_out():
    rng = random.Random(0)
    seeds = [
        "word[-1..1].lower.suffix(2,3)|pos[0]",
        r"word[0].extract((\w)[)a]{1,2}).stem|position(3)",
        "word[0].lexicon(cities).nopad",
        "word[1].embedding(e)",
        r'*1:%X[@-1,0]/%m[ 0,1,"^\u.*$"]',
        "B01:%x[-1,1]",
    ]
    n_valid = 0
    for _ in range(1500):
        text = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(text))
            text[place : place + rng.randrange(3)] = rng.choices(
                '01-.,|[]()\\%"*?{ é\0\n', k=rng.randrange(2)
            )
        try:
            first = TemplateVectorizer(["bias", "".join(text)], **TABLES).fit([TOKENS])
        except ValueError as error:
            assert isinstance(error, TemplateError) or "this token lacks" in str(error)
            continue
        second = TemplateVectorizer(first.templates_, edge_templates=first.edge_templates_, **TABLES)
        assert second.fit([TOKENS]).get_feature_names_out().tolist() == first.get_feature_names_out().tolist()
        n_valid += 1
    assert 100 < n_valid < 1400
