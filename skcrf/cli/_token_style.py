"""Whether a text is cut into tokens as a model's training data was."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse

# A full stop counts only after a longer word, which is no abbreviation.
_ATTACHED = re.compile(r"\w\w[,;:!?)]+$|^\(\w\w|[^\W\d_]{5}\.$")
_ATTACHED_AT_THE_END = re.compile(r"\w\w[.,;:!?)]+$")
_PUNCTUATION = frozenset(".,;:!?()")
_UNSPACED = r"[\u0e00-\u0eff\u3000-\u9fff]{8}"  # Thai, Lao, Japanese and Chinese; slow to compile
_FEWEST_WORDS = 10
_TOKENS_LOOKED_AT = 10_000


def token_style(words: Iterable[object]) -> str | None:
    """The tokenizer whose tokens these resemble, if that is plain."""
    distinct = {word for word in words if isinstance(word, str)}
    if len(distinct) < _FEWEST_WORDS:
        return None
    if sum(len(word) == 1 for word in distinct) >= 0.95 * len(distinct):
        return "characters"
    attached = sum(map(bool, map(_ATTACHED.search, filterfalse(str.isalnum, distinct)))) / len(distinct)
    return "words" if attached < 0.03 else "whitespace" if attached > 0.08 else None


class StyleWatch:
    """Looks at the first tokens of a text, and warns once if they are plainly unlike those of training."""

    def __init__(self, name: str, trained_style: str | None) -> None:
        self._name, self._style = name, trained_style
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self.is_done = False

    def see(self, sequences: Iterable[Sequence[str]]) -> None:
        if self.is_done:
            return
        for words in sequences:
            for position, word in enumerate(words[:_TOKENS_LOOKED_AT], 1):
                kind = _kind_of(word, position == len(words))
                self._counts[kind] += 1
                self._examples.setdefault(kind, word[:30])
        doubt = self._doubt()
        self.is_done = bool(doubt) or self._counts.total() >= _TOKENS_LOOKED_AT
        if doubt:
            warnings.warn(
                f"{self._name} is not cut into tokens as the training data was: {doubt}", stacklevel=1
            )

    def _doubt(self) -> str | None:
        counts, examples, total = self._counts, self._examples, self._counts.total()
        n_single = counts["character"] + counts["punctuation"]
        if self._style == "characters":
            if n_single >= 0.8 * total:
                return None
            return "the model learnt single characters. Give --tokenizer characters."
        if counts["unspaced"] > 0.2 * total:
            return f"{examples['unspaced']!r} is one token. Put spaces between its words first."
        if self._style and counts["character"] >= _FEWEST_WORDS and n_single >= 0.95 * total:
            return "each character is a token, but the model learnt words. Split the text on spaces."
        if self._style == "words" and counts["attached"] > counts["punctuation"]:
            return f"{examples['attached']!r} is one token, with its punctuation. Give --tokenizer words."
        if self._style == "whitespace" and counts["punctuation"] > 3 * counts["attached"] + 2:
            return "punctuation stands apart, but the model learnt it with its word. Give --tokenizer whitespace."
        return None


def is_unspaced(text: str) -> bool:
    """Whether it has eight characters in a row of a script that has no spaces."""
    return not text.isascii() and re.search(_UNSPACED, text) is not None


def _kind_of(word: str, is_last: bool) -> str:
    if len(word) == 1:
        return "punctuation" if word in _PUNCTUATION else "character"
    if is_unspaced(word):
        return "unspaced"
    is_attached = _ATTACHED.search(word) or (is_last and _ATTACHED_AT_THE_END.search(word))
    return "attached" if is_attached else "word"
