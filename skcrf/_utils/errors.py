"""Errors and warnings that keep their cause, place and hint apart, so that a caller can restate them."""

from typing import NamedTuple, TypeVar

# Stands in a cause for "sequence 3, token 7". Messages show users' text by repr, which has no raw NUL.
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
