"""The shortcuts for tagging must read what the rules, applied to one row at a time, read."""

import io
import random
import re

import pytest

from skcrf.datasets._conll import ColumnFile
from skcrf.datasets._grid import Choice, Grid, Style
from skcrf.datasets._reading import FormatError, no_sharing, reading
from skcrf.datasets._scanning import tokens_in, words_of
from skcrf.datasets._sentence_lines import TextFile

WORDS = ["Ana", "sings", "ñu", "東京", "😀", "-", "#", "#tag", "<3", "a\xa0b", "a\vb", "word", "%"]
ODD_LINES = [
    *("-DOCSTART-", "-DOCSTART- O", "# id = 3", "# a remark", "<s>", "</s>", "% c", " ", "\t", "a\r", "a\rb"),
    *("a  b", " a", "a ", "a\t", "\ta", "a b\tc", "a\t\tb", "word pos", "word\tpos", "a b c d"),
]


def random_file(rng):
    width, separator = rng.randint(1, 3), rng.choice("\t ")
    lines = [separator.join(["word", "pos", "tag"][:width])] if rng.random() < 0.3 else []
    for _ in range(rng.randint(1, 30)):
        row = separator.join(rng.choices(WORDS, k=width))
        lines += rng.choices([row, "", rng.choice(ODD_LINES)], [20, 5, 1])
    return "\n".join(lines) + rng.choice(["", "\n"])


def outcome(read, kind, text, style, rng_seed):
    """What was read, and then any error."""
    found = []
    try:
        with reading(io.StringIO(text, newline="\n"), "utf-8") as lines:
            grid = kind(lines, style)
            if grid.width:
                rng = random.Random(rng_seed)
                found += read(grid, Choice(None, rng.sample(range(grid.width), rng.randint(1, grid.width))))
    except FormatError as error:
        found.append(str(error))
    return found


def by_rows(grid, choice):
    for tokens, _, rows, _ in Grid.sentences(grid, choice, no_sharing):
        yield tokens, "".join("\t".join(row) + "\n" for row in rows)


def by_row_texts(grid, choice):
    for text in grid.row_texts(choice):
        yield list(tokens_in([text], grid.width, tuple(choice.columns))[0]), text


@pytest.mark.parametrize("kind", [ColumnFile, TextFile])
def test_shortcuts_agree_with_the_rules(kind):
    def slowly(grid, choice):
        return ((*each[:3], list(each.lines)) for each in Grid.sentences(grid, choice, no_sharing))

    def quickly(grid, choice):
        return ((*each[:3], list(each.lines)) for each in grid.sentences(choice, no_sharing))

    rng, n_sequences = random.Random(0), 0
    for seed in range(600):
        style = Style(
            rng.choice([None, None, "\t", "whitespace"]), None, rng.choice([None, None, ("%", "a")])
        )
        case = kind, random_file(rng), style, seed
        expected = outcome(by_rows, *case)
        assert outcome(by_row_texts, *case) == expected
        assert outcome(quickly, *case) == outcome(slowly, *case)
        n_sequences += len(expected)
    assert n_sequences > 1000


def test_words_are_parted_by_spaces_tabs_and_line_breaks_alone():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("añ東😀 \t\r\n\v\xa0\0", k=rng.randrange(9)))
        assert words_of(text) == re.findall(r"[^ \t\r\n]+", text)
