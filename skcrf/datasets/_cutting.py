"""Cutting long sequences, for files that have no breaks."""

from collections.abc import Iterator
from functools import cache
from itertools import chain

from .._core import may_share_a_span
from .._utils import check_number
from ._reading import Sentence

_FULL_STOPS = frozenset(".!?。！？।؟")


def cut_long(sentences: Iterator[Sentence], max_length: int | None) -> Iterator[Sentence]:
    """Parts of at most `max_length` tokens, unless a span is longer."""
    if max_length is None:
        return sentences
    check_number("max_length", max_length, 1, integer=True)
    return _Cutter(max_length).cut(sentences)


class _Cutter:
    def __init__(self, max_length: int) -> None:
        self.max_length, self.joins = max_length, cache(may_share_a_span)

    def cut(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        for sentence in sentences:
            start, length = 0, len(sentence.tokens)
            while length - start > self.max_length and (end := self._end(sentence, start)) < length:
                yield _part(sentence, slice(start, end))
                start = end
            yield _part(sentence, slice(start, None))

    def _end(self, sentence: Sentence, start: int) -> int:
        """After the last full stop within reach, or else as late as may be, or else where the span ends."""
        tokens, labels, _, _ = sentence
        limit = start + self.max_length
        within = range(limit, start, -1)
        stops = (end for end in within if _is_full_stop(tokens[end - 1]))
        for end in chain(stops, within, range(limit + 1, len(tokens))):
            if labels is None or not self.joins(labels[end - 1], labels[end]):
                return end
        return len(tokens)


def _is_full_stop(token: object) -> bool:
    word = token[0] if isinstance(token, tuple) else token
    return isinstance(word, str) and word in _FULL_STOPS


def _part(sentence: Sentence, part: slice) -> Sentence:
    tokens, labels, rows, lines = sentence
    has_token_rows = isinstance(rows, tuple)  # the input of other formats cannot be cut
    return Sentence(
        tokens[part], labels and labels[part], rows[part] if has_token_rows else rows, lines[part]
    )
