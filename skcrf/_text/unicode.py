"""What words, characters and scripts are, by the Unicode tables of the `regex` package.

Saved models depend on these answers, so the rules must not change.
"""

from functools import cache, lru_cache
from typing import Any

_SPACE = r"\s\x1c-\x1f"  # as str.isspace has it
_UNSPACED = r"\p{Han}\p{Ideographic}\p{scx=Hiragana}\p{scx=Katakana}\p{Bopomofo}\p{Yi}\p{lb=Complex_Context}"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--[{_UNSPACED}\p{{Extended_Pictographic}}]](?!\ufe0f?\u20e3)"  # but no keycap
_ATTACHED = r"[\p{M}\u200c\u200d\u00ad\u2060]"  # marks, joiners and the soft hyphen
_CHARACTER = "|".join(
    [
        r"\p{RI}\p{RI}\p{GCB=Extend}*",  # a flag: \X would count back through a whole run of them
        rf"\p{{GCB=Prepend}}++(?![^{_SPACE}])",  # signs such as U+0600, which \X would join to a space
        rf"(?![{_SPACE}])\X",  # a grapheme cluster
    ]
)
_WORD = "|".join(
    [
        r"(?:[A-Za-z0-9_]++|[!-/:-@])(?![^\0-\x7f])",  # ASCII, only to save time
        rf"{_LETTER}(?:{_LETTER}|{_ATTACHED})*+",
        _CHARACTER,
    ]
)

_SCRIPTS = (
    "Latin Han Hiragana Katakana Hangul Cyrillic Greek Arabic Hebrew Devanagari Bengali Gurmukhi Gujarati Oriya "
    "Tamil Telugu Kannada Malayalam Sinhala Thai Lao Tibetan Myanmar Khmer Georgian Armenian Ethiopic Mongolian "
    "Bopomofo Yi Syriac Thaana Cherokee Canadian_Aboriginal Tifinagh Nko"
)


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.VERSION1)


def split_words(text: str) -> list[str]:
    """The text in pieces, of which every second is a word, a symbol or a character of an unspaced script."""
    return _compiled(f"({_WORD})").split(text)


def split_characters(text: str) -> list[str]:
    """The text in pieces, of which every second is a character with its marks, or an emoji sequence."""
    return _compiled(f"({_CHARACTER})").split(text)


def script_of(text: str) -> str | None:
    """The script of the first character, or for one that no script owns, its kind."""
    return _script_of_character(text[0]) if text else None


@lru_cache(maxsize=2**14)
def _script_of_character(character: str) -> str:
    scripts = "|".join(rf"(?P<{name}>\p{{Script={name}}})" for name in _SCRIPTS.split())
    kinds = r"(?P<Digit>\p{Nd})|(?P<Punctuation>\p{P})|(?P<Symbol>\p{S})"
    match = _compiled(rf"{kinds}|{scripts}|(?P<Katakana>\p{{scx=Katakana}})").match(character)
    return match.lastgroup if match else "Other"
