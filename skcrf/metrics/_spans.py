"""From tags to spans, and back."""

import warnings

from .._labels import SCHEMES, RawLabels, Spans, as_builtin, find_spans, parse_tag, parse_tags, tags_of
from .._utils import PLACE, Hint, InputError, check_option, plural
from .._utils.types import LabelSequences
from ._docs import shared_docs
from ._input import read_labelling

_NO_SPANS = Hint(
    "If each run of one label is a span, pass scheme='io'. Labels that mark no spans, such as parts of "
    "speech, need the token measures.",
    "If each run of one label is a span, say so with --scheme io (for convert, --from-scheme io).",
)


def spans_in(raw: RawLabels, scheme: str | None) -> Spans:
    check_option("scheme", scheme, (None, *SCHEMES))
    labels = list(map(as_builtin, raw.distinct.values))
    for label in labels:
        try:
            parse_tag(label, scheme)
        except ValueError as error:
            hint = "" if scheme else _NO_SPANS
            raise InputError(f"{raw.name}, {PLACE}: {error}", *raw.first_place_of(label), hint=hint) from None
    return find_spans(parse_tags(labels, scheme), raw.codes, raw.offsets, scheme)


@shared_docs
def extract_spans(y: LabelSequences, *, scheme: str | None = None) -> list[list[tuple[int, int, str]]]:
    """Find the spans that tags such as ``B-PER`` mark.

    Parameters
    ----------
    y : list of sequences of str
        The tag of each token.
    {scheme}

    Returns
    -------
    list of lists of (start, end, type)
        For each sequence, its spans in order. ``tokens[start:end]`` is the span.

    Examples
    --------
    >>> extract_spans([["B-PER", "I-PER", "O", "B-LOC"]])
    [[(0, 2, 'PER'), (3, 4, 'LOC')]]
    """
    raw = read_labelling(y, "y")
    return spans_in(raw, scheme).by_sequence(raw.offsets)


@shared_docs
def convert_scheme(y: LabelSequences, to: str = "bio", *, scheme: str | None = None) -> list[list[str]]:
    """Rewrite span tags in another scheme, or repair them in their own.

    By default `y` may be in any scheme that has prefixes, and need not be well formed.

    Parameters
    ----------
    y : list of sequences of str
        The tag of each token.
    to : {"bio", "iob2", "iob1", "ioe2", "bioes", "iobes", "bilou", "bmes", "io"}, default="bio"
        The scheme to write. "io" writes bare labels, and warns if that joins spans of one type that touch.
    {scheme}

    Returns
    -------
    list of lists of str
        Well-formed tags for the same spans.

    Examples
    --------
    >>> convert_scheme([["I-PER", "I-PER", "O", "B-LOC"]], to="bioes")
    [['B-PER', 'E-PER', 'O', 'S-LOC']]
    """
    check_option("to", to, SCHEMES)
    raw = read_labelling(y, "y")
    spans = spans_in(raw, scheme)
    tags = tags_of(spans, raw.offsets, to)
    if to == "io" and (lost := len(spans.starts) - len(spans_in(RawLabels(tags), "io").starts)):
        warnings.warn(
            f"The 'io' scheme cannot part spans of one type that touch: {plural(lost, 'span')} joined the one "
            "before.",
            stacklevel=2,
        )
    return tags
