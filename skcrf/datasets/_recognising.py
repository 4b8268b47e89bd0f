"""Telling from its first lines what a file of tokens holds: the format, comments, a title and a header."""

import ast
import csv
import re
from collections import Counter
from collections.abc import Hashable, Sequence

from .._core import is_span_tag
from .._utils import Hint
from ._conllu import DECLARATION, FIELDS, RANGE_OR_EMPTY_NODE
from ._reading import FormatError, Lines, suffix_of
from ._scanning import words_of

DELIMITERS = "\t;,|"  # in the order that settles a tie
TAG_SEPARATORS = "/|_"
JSON_SUFFIXES = ("jsonl", "ndjson", "json")
CONLLU_SUFFIXES = ("conllu", "conllup", "cupt")

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_QUOTED_END = re.compile(r'\t"[^"\t]*\w[^"\t]*"$')
_INTENT = re.compile(r" +<=> +[^ \t]+$")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+(?![0-9])""")
_LIST = re.compile(rf"\[(?:[, ]*(?:{_LIST_ITEM.pattern}))+\]")
# What a column holds, by the letters and digits of its name. The label's kinds come in order of preference.
_USUAL_NAMES = {
    "word": r"words?|tokens?|tok|forms?|wordform|text|tokentext|char(acter)?s?",
    "names": r"(ner?|bio|iob2?|entity|slot)(tags?|labels?)?|entities|slots|netag",
    "label": r"(gold|true)?(tags?|labels?)|class|target|gold",
    "sentence": r"(sent|sentence|seq|sequence|utterance)(ids?|idx|index|no|nr|num|number)?|sid",
    "document": r"(doc|document|file|article)(id|idx|index|no|nr|num|number|name)?",
    "row number": r"|unnamed0|index",
    "other": r"[ux]?pos(tags?)?|lemma|chunk(tags?)?|id|predicted",
}
_MAX_TITLE_LINES = 8

# A line such as "# sent_id = 1" is a comment wherever it stands.
is_metadata = re.compile(
    r"# ?[\w.:-]+( \w+)? = |# \w+: \S|# id \S\S|# new(doc|par)\b|#(begin|end) document\b"
).match
is_markup = re.compile(r"</?[A-Za-z?!][^<>\t]*>\s*").fullmatch
closes_sequence = re.compile(r"</(s|p|doc|text|sentence)>\s*", re.IGNORECASE).fullmatch
looks_like_conllu = re.compile(r"(1|1-[0-9]+|0\.1)(\t[^\t]+){9}\s*").fullmatch  # of a first row


def is_jsonl(lines: Lines) -> bool:
    if _JSON_START.match(lines.first_text()) or suffix_of(lines.name) in JSON_SUFFIXES:
        return True
    return _JSON_START.match("".join(sample_rows(lines)[:3])) is not None


def is_conllu(lines: Lines) -> bool:
    texts = sample_rows(lines)
    if DECLARATION.match(lines.first_text()) or (texts and looks_like_conllu(texts[0])):
        return True
    # Some corpora give the name .conllu to a few columns of their own.
    is_narrow = texts and all(1 <= text.count("\t") <= 4 for text in texts)
    return suffix_of(lines.name) in CONLLU_SUFFIXES and not is_narrow


def is_parallel(lines: Lines) -> bool:
    texts = sample_rows(lines)
    if (mostly(["\t" in text for text in texts]) and are_parallel(texts, "\t")) or are_framed(texts):
        return True
    delimiter = _table_delimiter(texts, lines.name)
    return delimiter is not None and are_parallel(texts, delimiter) and not is_tagged(lines)


def is_tagged(lines: Lines) -> bool:
    texts = sample_rows(lines)
    has_spaces = any(" " in text.strip() for text in texts)
    return has_spaces and tag_separator(texts) is not None and not _mostly_tabbed(texts)


def is_csv(lines: Lines) -> bool:
    texts = sample_rows(lines)
    if mostly(["\t" in text for text in texts]) and (are_quoted(texts) or _have_spreadsheet_quotes(texts)):
        return True
    return _table_delimiter(texts, lines.name) is not None


def sample_rows(lines: Lines) -> list[str]:
    """The first lines that are not blank and cannot be comments."""
    sample = lines.sample(lambda line: not (line.startswith(("#", "-DOCSTART-")) or is_markup(line)))
    return [text for _, text in sample if text]


def mostly(tests: Sequence[object]) -> bool:
    """Whether over 60% pass, which leaves room for a title, a header and a few faulty lines."""
    return sum(map(bool, tests)) > 0.6 * len(tests)


def _mostly_tabbed(texts: Sequence[str]) -> bool:
    return mostly(["\t" in text.strip() for text in texts])


def are_quoted(texts: Sequence[str]) -> bool:
    """Whether tab-separated lines end in a quoted value, which a column file's label never is."""
    return mostly([_QUOTED_END.search(text) for text in texts])


def _have_spreadsheet_quotes(texts: Sequence[str]) -> bool:
    """Whether a quotation mark as a token is always written as four of them, as in CSV."""
    cells = {cell for text in texts for cell in text.split("\t")}
    return '""""' in cells and '"' not in cells


def cells_of(text: str, delimiter: str) -> list[str]:
    """Split one line into cells. Quotes count only between commas or semicolons."""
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
    # A column file that mixes spaces and tabs pairs up too, but all its lines have the same length.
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
    """Drop the ``<=> Intent`` that ends a line of SNIPS."""
    return _INTENT.sub("", text) if "<=>" in text else text


def tag_separator(texts: Sequence[str]) -> str | None:
    """The character that separates nearly all words from their tags, if there is one."""
    words = [word for text in texts for word in words_of(without_intent(text))]
    # Times and addresses have colons too, so one counts only beside an intent.
    colon = ":" if mostly([_INTENT.search(text) for text in texts]) else ""
    for separator in colon + TAG_SEPARATORS:
        if words and sum(separator in word[1:-1] for word in words) >= 0.9 * len(words):
            return separator
    return None


def likeliest_delimiter(texts: Sequence[str], choices: str = DELIMITERS) -> str:
    """The delimiter that gives the most lines the same number of cells, above one."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(cells_of(text, delimiter)) for text in texts)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(choices, key=agreement)
    return best if agreement(best) else ","


def _table_delimiter(texts: Sequence[str], name: str) -> str | None:
    """The delimiter of CSV, or None for a column file, even if that is named .csv."""
    if not texts or _mostly_tabbed(texts):
        return None
    is_named_csv = suffix_of(name) == "csv"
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


def is_conllu_extra(row: Sequence[str]) -> bool:
    """Whether the row is a range or an empty node of CoNLL-U."""
    return len(row) == len(FIELDS) and RANGE_OR_EMPTY_NODE.fullmatch(row[0]) is not None


def is_comment_above(line: str, row: Sequence[str] | None, tag_column: int | None) -> bool:
    """Whether a line that starts with "#", above a sequence, is a comment.

    `row` is None unless the line has the file's columns. `tag_column` is one that holds span tags.
    """
    if row is not None:
        is_lone_hash = row[0] == "#" or row[0].startswith("# ")
        return is_lone_hash and tag_column is not None and not is_span_tag(row[tag_column])
    # A hashtag without its label, or a token and its tag with the wrong separator, is a mistake to report.
    first, *others = line.split()
    return not is_span_tag(others[-1]) if others else first.startswith("###") or not first.strip("#-=*")


def role_of(name: str) -> str | None:
    plain = re.sub(r"[\W_]", "", name.lower())
    if name and not plain:  # punctuation is a token, but an empty name is what pandas gives its index
        return None
    return next((role for role, usual in _USUAL_NAMES.items() if re.fullmatch(usual, plain)), None)


def columns_with_role(names: Sequence[str] | None, role: str) -> list[int]:
    return [position for position, name in enumerate(names or ()) if role_of(name) == role]


def is_known_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has a usual name for the word, and names another column.

    That name is a usual one which is no label below, or any name above span tags.
    """
    first, *others = rows
    roles = [role_of(cell) for cell in first]
    if "word" not in roles or any(is_span_tag(cell) and (cell == "O" or cell[1:]) for cell in first):
        return False
    named = [position for position, role in enumerate(roles) if role not in (None, "word", "row number")]
    below = [row for row in others if len(row) == len(first) and row != first]
    if named:
        return any(all(row[position] != first[position] for row in below) for position in named)
    return any(
        len(name) > 2 and all(map(is_span_tag, cells)) and any(cell[2:] for cell in cells)
        for name, *cells in zip(first, *below, strict=True)
    )


def count_title_rows(
    lines: Lines, numbers: Sequence[int], rows: Sequence[Sequence[str]], shapes: Sequence[Hashable]
) -> int:
    """How many of the first rows are a title: those of another shape than the rest, above a known header.

    Without such a header they are refused, since they could be tokens that lack a column.
    """
    usual, count = Counter(shapes).most_common(1)[0]
    start = shapes.index(usual)
    is_regular = count >= 3 and count >= 0.8 * (len(rows) - start) and len(rows[start]) > 1
    if not (is_regular and 0 < start <= min(_MAX_TITLE_LINES, count)):
        return 0
    if is_known_header(rows[start:]):
        return start
    skipped = numbers[start] - 1
    hint = Hint(
        f"If it is a title, pass skip_lines={skipped}.", f"If it is a title, give --skip-lines {skipped}."
    )
    cause = f"{' '.join(rows[0])[:50]!r} does not have the columns of the rows from line {skipped + 1} on."
    raise lines.error(numbers[0], FormatError(cause, hint=hint))
