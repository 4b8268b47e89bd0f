"""From tags to spans, and back."""

from .._labels import SCHEMES, RawLabels, Spans, as_builtin, find_spans, parse_tag, parse_tags, tags_of
from .._utils import PLACE, InputError, check_option
from .._utils.types import LabelSequences
from ._docs import shared_docs
from ._input import read_labelling


def spans_in(raw: RawLabels, scheme: str | None) -> Spans:
    check_option("scheme", scheme, (None, *SCHEMES))
    labels = list(map(as_builtin, raw.distinct.values))
    for label in labels:
        try:
            parse_tag(label, scheme)
        except ValueError as error:
            hint = (
                ""
                if scheme
                else "Labels that mark no spans, such as parts of speech, need the token measures."
            )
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


def convert_scheme(y: LabelSequences, to: str = "bio") -> list[list[str]]:
    """Rewrite span tags in another scheme, or repair them in their own.

    Spans are read by conlleval's rules, so `y` may be in any scheme, and need not be well formed.

    Parameters
    ----------
    y : list of sequences of str
        The tag of each token.
    to : {"bio", "iob2", "iob1", "ioe2", "bioes", "iobes", "bilou"}, default="bio"
        The scheme to write.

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
    return tags_of(spans_in(raw, None), raw.offsets, to)
