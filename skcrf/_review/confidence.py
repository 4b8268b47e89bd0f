"""The spans of a prediction, with their probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

from .._labels import SCHEMES, ParsedTags, SequenceList, find_spans, parse_tags
from .._model import Lattices
from .._utils import InputError, check_option
from .._utils.types import Int32s, Label

_BARE_LABELS = "If each run of one label is a span, pass scheme='io'."


class Span(NamedTuple):
    """The tokens ``[start:end]`` of a sequence.

    `probability` is None if the model has no probabilities, and `text` unless a Tagger knows the words.
    """

    start: int
    end: int
    type: str
    probability: float | None = None
    text: str | None = None


def read_tags(labels: Sequence[Label], scheme: str | None = None, constraints: object = None) -> ParsedTags:
    """A model's labels as span tags. Without a `scheme`, that of its `constraints` holds, if they name one."""
    check_option("scheme", scheme, (None, *SCHEMES))
    if scheme is None and isinstance(constraints, str) and constraints.lower() == "io":
        scheme = "io"  # the tags of every other scheme are read without its name
    try:
        return parse_tags(labels, scheme)
    except ValueError as error:
        if scheme:
            raise
        raise InputError(f"This model's labels mark no spans. {error}", hint=_BARE_LABELS) from None


def spans_of(tags: ParsedTags, path: Int32s, lattices: Lattices, *, with_probabilities: bool) -> SequenceList:
    """For each sequence, the spans that the flat labels `path` mark by conlleval's rules."""
    spans = find_spans(tags, path, lattices.offsets)
    unknown = [None] * len(spans.starts)
    probabilities = lattices.span_probabilities(spans, tags).tolist() if with_probabilities else unknown
    return SequenceList(spans.by_sequence(lattices.offsets, probabilities, unknown, record=Span))
