"""From tags to spans, and back."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._schemes import SCHEMES, Tags, continues, parse_tag, parse_tags
from .._validation import check_option
from ._docs import shared_docs
from ._input import Labelling, read_labelling


class Spans(NamedTuple):
    """Spans over the flat tokens of a Labelling. Ends are exclusive, and `kinds` indexes `type_names`."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    kinds: NDArray[np.intp]
    type_names: list[str]

    def types(self) -> set[str]:
        return {self.type_names[kind] for kind in np.unique(self.kinds)}

    def where(self, keep: NDArray[np.bool_]) -> "Spans":
        return Spans(self.starts[keep], self.ends[keep], self.kinds[keep], self.type_names)


def find_spans(labelling: Labelling, scheme: str | None) -> Spans:
    """All spans by conlleval's rules or, with a scheme, the well-formed ones."""
    check_option("scheme", scheme, (None, *SCHEMES))
    tags, codes = _read_tags(labelling, scheme), labelling.codes
    joined = np.zeros(len(codes) + 1, dtype=bool)  # whether token t is in the span of token t - 1
    joined[1:-1] = continues(tags, codes[:-1], codes[1:])
    joined[labelling.offsets] = False
    kinds, prefixes = tags.kinds[codes], tags.prefixes[codes]
    if scheme == "iob1":
        return _strict_iob1_spans(kinds, prefixes, joined, labelling.offsets, tags.type_names)
    spans = _runs(kinds, joined, tags.type_names)
    if scheme is None:
        return spans
    rules, first, last = SCHEMES[scheme], prefixes[spans.starts], prefixes[spans.ends - 1]
    is_single = spans.ends - spans.starts == 1
    return spans.where(
        np.where(is_single, first == rules.single, (first == rules.first) & (last == rules.last))
    )


def _read_tags(labelling: Labelling, scheme: str | None) -> Tags:
    for code, label in enumerate(labelling.labels):
        try:
            parse_tag(label, scheme)
        except ValueError as error:
            place = labelling.place(np.argmax(labelling.codes == code))
            hint = " Labels that mark no spans, such as parts of speech, need the token measures."
            raise ValueError(f"{place}: {error}{hint if scheme is None else ''}") from None
    return parse_tags(labelling.labels, scheme)


def _runs(kinds: NDArray[np.intp], joined: NDArray[np.bool_], type_names: list[str]) -> Spans:
    starts = np.flatnonzero((kinds >= 0) & ~joined[:-1])
    return Spans(starts, np.flatnonzero((kinds >= 0) & ~joined[1:]) + 1, kinds[starts], type_names)


def _after_own_type(kinds: NDArray[np.intp], offsets: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each token follows one of its own span type. One False is added for the end."""
    same = np.zeros(len(kinds) + 1, dtype=bool)
    same[1:-1] = kinds[1:] == kinds[:-1]
    same[offsets] = False
    return same


def _strict_iob1_spans(
    kinds: NDArray[np.intp],
    prefixes: NDArray[np.str_],
    joined: NDArray[np.bool_],
    offsets: NDArray[np.intp],
    type_names: list[str],
) -> Spans:
    """As seqeval reads IOB1: a B that follows no tag of its type is in no span, nor is a B just before it."""
    is_b = np.append(prefixes == "B", False)
    stray = is_b & ~_after_own_type(kinds, offsets)
    spoils_previous = stray.copy()
    spoils_previous[offsets] = False
    outside = stray[:-1] | (is_b[:-1] & spoils_previous[1:])
    return _runs(np.where(outside, -1, kinds), joined & ~np.append(False, outside), type_names)


@shared_docs
def extract_spans(y: Any, *, scheme: str | None = None) -> list[list[tuple[int, int, str]]]:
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
    labelling = read_labelling(y, "y")
    spans = find_spans(labelling, scheme)
    origins = labelling.offsets[labelling.sequence_of(spans.starts)]
    types = [spans.type_names[kind] for kind in spans.kinds]
    flat = list(zip((spans.starts - origins).tolist(), (spans.ends - origins).tolist(), types, strict=True))
    return [flat[start:end] for start, end in pairwise(np.searchsorted(spans.starts, labelling.offsets))]


def convert_scheme(y: Any, to: str = "bio") -> list[list[str]]:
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
    labelling = read_labelling(y, "y")
    spans, kinds = find_spans(labelling, None), parse_tags(labelling.labels).kinds[labelling.codes]
    single, first, inside, last = range(4)  # the fields of a Scheme
    roles = np.full(len(kinds), inside)
    roles[spans.ends - 1] = last
    roles[spans.starts] = np.where(spans.ends - spans.starts == 1, single, first)
    if to == "iob1":
        roles[~_after_own_type(kinds, labelling.offsets)[:-1]] = inside
    tags = [[f"{prefix}-{name}" if name else prefix for prefix in SCHEMES[to]] for name in spans.type_names]
    flat = np.array([*tags, ["O"] * 4], dtype=object)[kinds, roles].tolist()
    return [flat[start:end] for start, end in pairwise(labelling.offsets)]
