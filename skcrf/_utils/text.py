"""Users' values as text in a message, a terminal or a page, where they must stay text.

Only errors and pages need difflib and html, so a process that tags does not import them.
"""

from collections.abc import Iterable


def printable(value: object) -> str:
    """Text on one line, with control and other invisible characters written as Python escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def as_html_code(value: object) -> str:
    import html

    # A notebook typesets $x$ as mathematics anywhere but in code.
    return f'<code style="white-space:pre-wrap">{html.escape(printable(value))}</code>'


def describe(value: object) -> str:
    """A value and its type, short enough for an error message."""
    text = repr(value)
    return f"{text if len(text) <= 50 else text[:47] + '...'} ({type(value).__name__})"


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid name, or else with all of them."""
    import difflib

    valid = list(dict.fromkeys(valid))
    by_lower = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(name.lower()[:100], by_lower, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"The choices are {', '.join(map(repr, valid))}." if valid else "There are none."
