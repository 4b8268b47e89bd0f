"""What stands above the rows of a file: a title, and a header that names the columns."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from .._core import is_span_tag
from .._utils import Hint
from ._reading import FormatError, Lines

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
        return not any(row[position] == first[position] for row in below for position in named)
    return any(
        len(name) > 2 and all(map(is_span_tag, cells)) and any(cell[2:] for cell in cells)
        for name, *cells in zip(first, *below, strict=True)
    )


def count_title_rows(
    lines: Lines, numbers: Sequence[int], rows: Sequence[Sequence[str]], shapes: Sequence[Hashable]
) -> int:
    """How many of the first rows are a title: those of another shape than the rest, above a known header.

    With no such header, they could as well be tokens that lack a column. So they are refused.
    """
    usual, count = Counter(shapes).most_common(1)[0]
    start = shapes.index(usual)
    is_regular = count >= 3 and count >= 0.8 * (len(rows) - start) and len(rows[start]) > 1
    if not (is_regular and 0 < start <= min(_MAX_TITLE_LINES, count)):
        return 0
    if is_known_header(rows[start:]):
        return start
    skipped = numbers[start] - 1
    raise lines.error(
        numbers[0],
        FormatError(
            f"{' '.join(rows[0])[:50]!r} does not have the columns of the rows from line {skipped + 1} on.",
            hint=Hint(
                f"If it is a title, pass skip_lines={skipped}.",
                f"If it is a title, give --skip-lines {skipped}.",
            ),
        ),
    )
