"""The spans of a prediction, with their probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

from .._labels import ParsedTags, SequenceList, find_spans, parse_tags
from .._model import Lattices
from .._utils.types import Int32s, Label


class Span(NamedTuple):
    """The tokens ``[start:end]`` of a sequence.

    `probability` is None if the model has no probabilities, and `text` unless a Tagger knows the words.
    """

    start: int
    end: int
    type: str
    probability: float | None = None
    text: str | None = None


def read_tags(labels: Sequence[Label]) -> ParsedTags:
    try:
        return parse_tags(labels)
    except ValueError as error:
        raise ValueError(f"This model's labels mark no spans. {error}") from None


def spans_of(tags: ParsedTags, path: Int32s, lattices: Lattices, *, with_probabilities: bool) -> SequenceList:
    """For each sequence, the spans that the flat labels `path` mark by conlleval's rules."""
    spans = find_spans(tags, path, lattices.offsets)
    more = [lattices.span_probabilities(spans, tags).tolist()] if with_probabilities else []
    return SequenceList([Span(*row) for row in rows] for rows in spans.by_sequence(lattices.offsets, *more))
