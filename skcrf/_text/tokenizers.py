"""Texts to words that remember where they came from."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

from .._utils import InputError, InputTypeError, ParameterError, describe, is_ordered_collection, suggestion
from .pieces import SPACE, TOUCHING, measure, split_ascii_words
from .unicode import split_characters, split_words

Tokenizer = str | re.Pattern[str] | Callable[[str], Iterable[tuple[int, int]]]


def _split_words(text: str) -> list[str]:
    return split_ascii_words(text) if text.isascii() else split_words(text)


# Each gives all of a text in pieces: a gap, a word, a gap and so on, and last a gap.
TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "words": _split_words,
    "whitespace": re.compile(r"(\S+)").split,
    "characters": split_characters,
}


class Words(list[str]):
    """The words of a text. Word i is ``text[starts[i]:ends[i]]``.

    To most code it is a plain list of strings. Templates also read its gaps, and its tokenizer cuts lexicons.
    """

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        pieces = split_text(text, tokenizer)
        super().__init__(pieces[1::2])
        self.text, self.tokenizer = text, tokenizer
        self.starts, self.ends, self.gaps = measure(pieces)


def tokenize(texts: Iterable[str], tokenizer: Tokenizer) -> list[Words]:
    check_tokenizer(tokenizer)
    sequences = []
    for record, text in enumerate(read_texts(texts)):
        try:
            sequences.append(Words(text, tokenizer))
        except InputError as error:
            raise error.restate(f"Record {record}: ") from None
    return sequences


def read_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputTypeError("texts must be a list of strings, not one string.", hint="Pass [text].")
    if not is_ordered_collection(texts) or hasattr(texts, "columns"):
        raise InputTypeError(
            f"texts must be a list of strings, or one column of them, not {describe(texts)}."
        )
    given = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    for record, text in enumerate(given):
        if not isinstance(text, str):
            hint = "For lists of tokens, use a Pipeline." if isinstance(text, (list, tuple)) else ""
            raise InputTypeError(f"The text of record {record} is {describe(text)}, not a string.", hint=hint)
    return list(map(str.__str__, given))


def check_tokenizer(tokenizer: object) -> None:
    if isinstance(tokenizer, str):
        if tokenizer not in TOKENIZERS:
            hint = f"{suggestion(tokenizer, TOKENIZERS)} A pattern must be compiled."
            raise ParameterError(f"There is no tokenizer {tokenizer!r}.", hint=hint)
    elif not (is_pattern(tokenizer) or callable(tokenizer)):
        raise ParameterError(
            f"tokenizer must be one of {', '.join(map(repr, TOKENIZERS))}, a compiled pattern of text or a "
            f"function, not {describe(tokenizer)}."
        )


def is_pattern(tokenizer: object) -> bool:
    """Whether it was compiled by `re` or by `regex`."""
    return hasattr(tokenizer, "finditer") and isinstance(getattr(tokenizer, "pattern", None), str)


def split_text(text: str, tokenizer: Any) -> list[str]:
    """All of the text in pieces, of which every second is a word."""
    if isinstance(tokenizer, str):
        return TOKENIZERS[tokenizer](text)
    pairs = (match.span() for match in tokenizer.finditer(text)) if is_pattern(tokenizer) else tokenizer(text)
    if not isinstance(pairs, Iterable):
        raise InputTypeError(f"the tokenizer must give (start, end) pairs, but gave {describe(pairs)}.")
    bounds = [0]
    for pair in pairs:
        try:
            start, end = map(operator.index, pair)
        except (TypeError, ValueError):
            raise InputTypeError(
                f"the tokenizer must give (start, end) pairs, but gave {describe(pair)}."
            ) from None
        if start == end:
            continue
        if not bounds[-1] <= start < end <= len(text):
            raise InputError(
                f"the tokenizer gave ({start}, {end}) after a token that ends at {bounds[-1]}, in a text of "
                f"{len(text)} characters. Tokens must be in order, within the text, and must not overlap."
            )
        bounds += start, end
    return [text[start:end] for start, end in pairwise([*bounds, len(text)])]


def tokenizer_as_data(tokenizer: Any) -> dict[str, Any]:
    """For a model file, which holds no function: that is handed over again, as "tokenizer"."""
    if isinstance(tokenizer, str):
        return {"kind": "name", "name": tokenizer}
    if not is_pattern(tokenizer):
        return {"kind": "function"}
    kind = "re" if isinstance(tokenizer, re.Pattern) else "regex"
    return {"kind": kind, "pattern": tokenizer.pattern, "flags": int(tokenizer.flags)}


def tokenizer_from_data(data: Mapping[str, Any], functions: Mapping[str, Any]) -> Tokenizer:
    if data["kind"] == "function":
        return functions["tokenizer"]
    if data["kind"] == "name":
        tokenizer = data["name"]
    else:
        module = import_module({"re": "re", "regex": "regex"}[data["kind"]])
        try:
            tokenizer = module.compile(data["pattern"], data["flags"])
        except module.error as error:
            raise ValueError(f"the tokenizer's pattern is wrong: {error}") from None
    check_tokenizer(tokenizer)
    return tokenizer


def gaps_of(sequence: Sequence[object]) -> bytes:
    """What comes before each token. Tokens that come without their text count as joined by spaces."""
    if isinstance(sequence, Words) and len(sequence) == len(sequence.gaps):
        return sequence.gaps
    return bytes([TOUCHING, *[SPACE] * len(sequence)][:-1])
