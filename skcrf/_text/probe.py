"""Noticing that a tokenizer no longer cuts text as it did when a model was fitted."""

from collections.abc import Iterable
from contextlib import suppress

from .._utils import InputError
from .tokenizers import Tokenizer, split_text
from .unicode import script_of

_ASCII_SAMPLE = (
    "Dr. O'Neil's e-mail (a_b@c.org) isn't $3,500.25 in the U.S.!\nSee http://x.io/a?b, 10:30pm..."
)

# Each word starts with a character of its script. Most hold conjuncts, whose rules change with Unicode's version.
_SAMPLE_WORDS = """
Łódź l’été cafe\u0301 Москва-река Ελλάδα مُحَمَّد שָׁלוֹם 北京市。 ひらがな カタカナー 한국어
ภาษาไทย ສະບາຍດີ नमस्ते ক্ষমা ਪ੍ਰੇਮ નમસ્તે ନମସ୍କାର க்ஷமை నమస్తే ನಮಸ್ತೆ നമസ്തേ ශ්\u200dරී བསྒྲུབ မင်္ဂလာ ក្រុង
👨\u200d👩\u200d👧👍🏽🇵🇪
"""


class TokenizerProbe:
    """How a tokenizer cut some fixed samples. Training texts would not do, since a model must not keep them."""

    def __init__(self, cuts: dict[str, list[str]]) -> None:
        self.cuts, self._has_passed = cuts, False

    @classmethod
    def of(cls, tokenizer: Tokenizer, texts: Iterable[str]) -> "TokenizerProbe":
        """Samples in the scripts of these texts: a change to any other script does the model no harm."""
        characters = set().union(*(text for text in texts if not text.isascii()))
        scripts = {script_of(character) for character in characters if not character.isascii()}
        words = [word for word in _SAMPLE_WORDS.split() if scripts and script_of(word) in scripts]
        cuts = {}
        for sample in _ASCII_SAMPLE, *words:
            with suppress(Exception):  # a user's function may know only its own texts
                cuts[sample] = split_text(sample, tokenizer)[1::2]
        return cls(cuts)

    def check(self, tokenizer: Tokenizer) -> None:
        if self._has_passed:
            return
        for sample, words in self.cuts.items():
            if (found := split_text(sample, tokenizer)[1::2]) != words:
                raise InputError(
                    f"The tokenizer is not the one that the extractor was fitted with: it cut {sample!r} into "
                    f"{words}, and now gives {found}.",
                    hint="Use the same function and the same version of its library (for a tokenizer of "
                    "skcrf's, that is regex), or fit again.",
                )
        self._has_passed = True

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return TokenizerProbe, (self.cuts,)
