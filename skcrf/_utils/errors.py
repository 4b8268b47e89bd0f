"""Errors that a caller can restate, and users' values as safe text for messages and pages.

Only errors and pages need difflib and html, so a process that tags does not import them.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

# A placeholder for "sequence 3, token 7". Users' text cannot contain it, since repr escapes NUL.
PLACE = "\0place\0"

Self = TypeVar("Self", bound="Explained")


class Hint(NamedTuple):
    """What to do about it, in the words of each interface."""

    in_python: str
    on_command_line: str


class Explained(Exception):
    """Its message is the `cause`, with the `sequence` and `token` at PLACE, and then the `hint`."""

    def __init__(
        self, cause: str, sequence: int | None = None, token: int | None = None, *, hint: Hint | str = ""
    ) -> None:
        self.cause, self.sequence, self.token = cause, sequence, token
        self.hint = Hint(hint, hint) if isinstance(hint, str) else hint
        super().__init__(self.message())

    def message(self, *, on_command_line: bool = False) -> str:
        place = f"sequence {self.sequence}"
        if self.token is not None:
            place += f", token {self.token}"
        hint = self.hint.on_command_line if on_command_line else self.hint.in_python
        return f"{self.cause.replace(PLACE, place)} {hint}".rstrip(" ")

    def restate(self: Self, prefix: str = "", *, first_sequence: int = 0, hint: Hint | None = None) -> Self:
        """Add what only the caller knows, such as the file or where its batch starts. Returns this error."""
        self.cause, self.hint = prefix + self.cause, hint or self.hint
        if self.sequence is not None:
            self.sequence += first_sequence
        self.args = (self.message(),)
        return self


class InputError(Explained, ValueError):
    """Data or a file that cannot be used."""


class InputTypeError(InputError, TypeError):
    """Data of the wrong type."""


class ParameterError(InputError, TypeError):
    """A parameter of the wrong type or range. Like scikit-learn's, it is caught as either."""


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
