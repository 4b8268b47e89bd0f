"""Options of the form NAME=VALUE."""

import ast
import json
from argparse import ArgumentTypeError
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from .._utils import suggestion

_TEXT_PARAMETERS = ("model", "revision", "cache_dir")  # even if they look like numbers


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_value(text: str) -> Any:
    """JSON or a Python literal, or else the text itself."""
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, RecursionError):
            return parse(text)
    return text


def parameters_in(
    assignments: Iterable[tuple[str, str]], known: Collection[str], owner: str
) -> dict[str, Any]:
    texts = {name.replace("-", "_"): text for name, text in assignments}
    check_names(texts, known, owner)
    return {name: text if name in _TEXT_PARAMETERS else parse_value(text) for name, text in texts.items()}


def check_names(names: Iterable[str], known: Collection[str], owner: str) -> None:
    if unknown := set(names) - set(known):
        name = min(unknown)
        raise ValueError(f"{owner} has no parameter {name!r}. {suggestion(name, known)}")
