"""Telling a file's format from its name and its first lines."""

import ast
import csv
import re
from collections import Counter
from collections.abc import Sequence

from .._core import is_span_tag
from ._comments import is_markup
from ._conllu_fields import DECLARATION
from ._headers import role_of
from ._reading import Lines
from ._scanning import words_of

DELIMITERS = "\t;,|"  # in the order that settles a tie
TAG_SEPARATORS = "/|_"

_SUFFIXES = {
    **dict.fromkeys(("conllu", "conllup", "cupt"), "conllu"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_CONLLU_START = re.compile(r"(1|1-[0-9]+|0\.1)(\t[^\t]+){9}\s*")
_QUOTED_END = re.compile(r'\t"[^"\t]*\w[^"\t]*"$')
_INTENT = re.compile(r" +<=> +[^ \t]+$")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+(?![0-9])""")
_LIST = re.compile(rf"\[(?:[, ]*(?:{_LIST_ITEM.pattern}))+\]")


def suffix_of(path: str) -> str:
    return path.lower().removesuffix(".gz").rpartition(".")[2]


def format_by_suffix(path: str) -> str | None:
    return _SUFFIXES.get(suffix_of(path))


def guess_format(lines: Lines) -> str:
    """One of "conll", "conllu", "jsonl", "csv", "tagged" and "parallel"."""
    first = next((line for _, line in lines.ahead() if line.strip()), "")
    if _JSON_START.match(first):
        return "jsonl"
    texts, by_name = sample_rows(lines), format_by_suffix(lines.name)
    # Some corpora give the name .conllu to a few columns of their own.
    is_narrow = texts and all(1 <= text.count("\t") <= 4 for text in texts) and not DECLARATION.match(first)
    if by_name and not (by_name == "conllu" and is_narrow):
        return by_name
    if _JSON_START.match("".join(texts[:3])):
        return "jsonl"
    if DECLARATION.match(first) or (texts and looks_like_conllu(texts[0])):
        return "conllu"
    if not texts:
        return "conll"
    if mostly(["\t" in text for text in texts]):
        if are_parallel(texts, "\t"):
            return "parallel"
        if are_quoted(texts) or _have_spreadsheet_quotes(texts):
            return "csv"
    if are_framed(texts):
        return "parallel"
    if tag_separator(texts) and any(" " in text.strip() for text in texts) and not _mostly_tabbed(texts):
        return "tagged"
    if delimiter := _table_delimiter(texts, suffix_of(lines.name) == "csv"):
        return "parallel" if are_parallel(texts, delimiter) else "csv"
    return "conll"


def sample_rows(lines: Lines) -> list[str]:
    """The first lines that are not blank and cannot be comments."""
    sample = lines.sample(lambda line: not (line.startswith(("#", "-DOCSTART-")) or is_markup(line)))
    return [text for _, text in sample if text]


def mostly(tests: Sequence[object]) -> bool:
    """This leaves room for a title, a header and a few faulty lines."""
    return sum(map(bool, tests)) > 0.6 * len(tests)


def _mostly_tabbed(texts: Sequence[str]) -> bool:
    return mostly(["\t" in text.strip() for text in texts])


def looks_like_conllu(first_row: str) -> bool:
    return _CONLLU_START.fullmatch(first_row) is not None


def are_quoted(texts: Sequence[str]) -> bool:
    """Whether tab-separated lines end in a quoted value, which a label never does by nature."""
    return mostly([_QUOTED_END.search(text) for text in texts])


def _have_spreadsheet_quotes(texts: Sequence[str]) -> bool:
    """Whether the token " is written with four, and never with one."""
    cells = {cell for text in texts for cell in text.split("\t")}
    return '""""' in cells and '"' not in cells


def cells_of(text: str, delimiter: str) -> list[str]:
    """One line on its own. Quotes count only between commas or semicolons."""
    try:
        return (
            next(csv.reader([text], delimiter=delimiter))
            if delimiter in (",", ";")
            else text.split(delimiter)
        )
    except csv.Error:
        return [text]


def list_in(cell: str) -> list[str] | None:
    """The items of a cell such as ``['a', 'b']`` or ``[1 0]``, which is how tables export lists and arrays."""
    if not _LIST.fullmatch(cell := cell.strip(" ")):
        return None
    try:
        return [str(ast.literal_eval(item)) for item in _LIST_ITEM.findall(cell)]
    except (SyntaxError, ValueError):
        return None


def are_parallel(texts: Sequence[str], delimiter: str) -> bool:
    """Whether lines hold several words, and in a later cell as many tags."""
    cells = ([list_in(cell) or words_of(cell) for cell in cells_of(text, delimiter)] for text in texts)
    rows = [[words for words in row if words[1:]] for row in cells]
    have_tags = [len(row) > 1 and any(all(map(is_span_tag, words)) for words in row[1:]) for row in rows]
    are_paired = [len(set(map(len, row))) < len(row) for row in rows]
    # Columns that spaces and tabs part by turns are as many on every line.
    lengths = {len(row[0]) for row in rows if row}
    return mostly(have_tags) or (mostly(are_paired) and len(lengths) > 1)


def framed_cells(text: str) -> list[str] | None:
    """The words and the tags of a line of ATIS that has no tab: ``BOS words EOS``, and then a tag for each."""
    items = words_of(text)
    half = len(items) // 2
    if items[:1] != ["BOS"] or "EOS" not in items[1:-1] or "\t" in text:
        return None
    end = half if items[half - 1] == "EOS" else items.index("EOS") + 1
    return [" ".join(items[:end]), " ".join(items[end:])]


def are_framed(texts: Sequence[str]) -> bool:
    return mostly([framed_cells(text) for text in texts])


def without_intent(text: str) -> str:
    """A line of SNIPS ends in ``<=> Intent``."""
    return _INTENT.sub("", text) if "<=>" in text else text


def tag_separator(texts: Sequence[str]) -> str | None:
    """What nearly all words have between themselves and a tag."""
    words = [word for text in texts for word in words_of(without_intent(text))]
    # Times and addresses have colons too, so one counts only beside an intent.
    colon = ":" if mostly([_INTENT.search(text) for text in texts]) else ""
    for separator in colon + TAG_SEPARATORS:
        if words and sum(separator in word[1:-1] for word in words) >= 0.9 * len(words):
            return separator
    return None


def likeliest_delimiter(texts: Sequence[str], choices: str = DELIMITERS) -> str:
    """The one that gives the most lines the same number of cells, above one."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(cells_of(text, delimiter)) for text in texts)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(choices, key=agreement)
    return best if agreement(best) else ","


def _table_delimiter(texts: Sequence[str], is_named_csv: bool) -> str | None:
    """None for a column file, whatever its name: there a quote is a token."""
    if _mostly_tabbed(texts):
        return None
    delimiter = likeliest_delimiter(texts, ";,|" if is_named_csv else ";,")
    is_delimited = mostly([delimiter in text for text in texts])
    is_spaced = mostly([" " in text.strip() for text in texts])
    if is_named_csv:
        is_one_column = role_of(texts[0]) == "word" or any(re.fullmatch(r'".+"', text) for text in texts)
        return delimiter if is_delimited or is_one_column else None
    if not is_delimited or len(texts) < 2:
        return None
    # Numbers such as 1,5 beside a label, and lines of text, have commas too. But they end in a space and a word.
    is_last = mostly([" " not in text.rpartition(delimiter)[2] for text in texts])
    has_same_width = len({len(words_of(text)) for text in texts}) == 1
    return delimiter if is_last and not (is_spaced and has_same_width) else None
