"""What span tags such as ``B-PER`` mean: where spans start and end, and which tags may follow which."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._validation import check_option, describe


class Scheme(NamedTuple):
    """The prefix that a scheme gives a span of one token, and each part of a longer span."""

    single: str
    first: str
    inside: str
    last: str


SCHEMES = {
    "bio": Scheme("B", "B", "I", "I"),
    "iob2": Scheme("B", "B", "I", "I"),
    "iob1": Scheme("B", "B", "I", "I"),  # but B only where a span touches one of its own type
    "ioe2": Scheme("E", "I", "I", "E"),
    "bioes": Scheme("S", "B", "I", "E"),
    "iobes": Scheme("S", "B", "I", "E"),
    "bilou": Scheme("U", "B", "I", "L"),
}
CONSTRAINT_SCHEMES = ("bio", "bioes", "bilou")

_OPENING = ["B", "S", "U"]
_CLOSING = ["E", "L", "S", "U"]


class SpanBoundaries(NamedTuple):
    """Where spans start and end by conlleval's rules, for L labels.

    A span goes on from label i to label j where ``types[i] is not None and not ends[i, j]``.
    """

    types: list[str | None]  # None for O, and "" for a bare prefix
    starts: NDArray[np.bool_]  # (L, L): a span starts at label j after label i
    ends: NDArray[np.bool_]  # (L, L): the span at label i ends before label j
    starts_first: NDArray[np.bool_]  # (L,): a span starts at this label on a sequence's first token
    ends_last: NDArray[np.bool_]  # (L,): a span ends at this label on a sequence's last token


class Tags(NamedTuple):
    """Parsed labels. `kinds` indexes `type_names`, and is -1 for O."""

    prefixes: NDArray[np.str_]
    kinds: NDArray[np.intp]
    type_names: list[str]


def parse_tag(label: Any, scheme: str | None = None) -> tuple[str, str | None]:
    """The prefix and span type of a label. Without a scheme, any scheme's prefixes will do."""
    allowed = "BIESLU" if scheme is None else "".join(dict.fromkeys(SCHEMES[scheme]))
    if isinstance(label, str):
        if label == "O":
            return "O", None
        if label and label[0] in allowed and label[1:2] in ("", "-"):
            return label[0], label[2:]
    kind = "a span tag" if scheme is None else f"a tag of the {scheme!r} scheme"
    raise ValueError(
        f"The label {describe(label)} is not {kind}: expected 'O', or one of the prefixes "
        f"{', '.join(prefix + '-' for prefix in allowed)} and a type, as in 'I-PER'."
    )


def parse_tags(labels: Sequence[Any], scheme: str | None = None) -> Tags:
    """`parse_tag` for each label, with the span types numbered in sorted order."""
    parsed = [parse_tag(label, scheme) for label in labels]
    names = sorted({name for _, name in parsed if name is not None})
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return Tags(
        np.array([prefix for prefix, _ in parsed], dtype="U1"),
        np.array([numbers.get(name, -1) for _, name in parsed], dtype=np.intp),
        names,
    )


def continues(tags: Tags, before: NDArray[np.intp], after: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether one span covers both label `before` and label `after`, by conlleval's rules."""
    may_go_on = (tags.kinds >= 0) & ~np.isin(tags.prefixes, _CLOSING)
    may_join = ~np.isin(tags.prefixes, _OPENING)
    return may_go_on[before] & may_join[after] & (tags.kinds[before] == tags.kinds[after])


def _continuation_table(tags: Tags) -> NDArray[np.bool_]:
    labels = np.arange(len(tags.kinds))
    return continues(tags, labels[:, None], labels[None, :])


def span_boundaries(labels: Sequence[Any]) -> SpanBoundaries:
    """Tables that say where spans start and end. Raises ValueError for a label that is no span tag."""
    tags = parse_tags(labels)
    in_span, breaks = tags.kinds >= 0, ~_continuation_table(tags)
    return SpanBoundaries(
        types=[tags.type_names[kind] if kind >= 0 else None for kind in tags.kinds],
        starts=breaks & in_span[None, :],
        ends=breaks & in_span[:, None],
        starts_first=in_span,
        ends_last=in_span.copy(),
    )


def forbidden_moves(
    labels: Sequence[Any], scheme: str
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """The transitions (L, L), starts (L,) and ends (L,) that a scheme forbids, as True."""
    check_option("scheme", scheme, CONSTRAINT_SCHEMES)
    tags, rules = parse_tags(labels, scheme), SCHEMES[scheme]
    cannot_start = ~np.isin(tags.prefixes, ["O", rules.single, rules.first])
    cannot_end = ~np.isin(tags.prefixes, ["O", rules.single, rules.last])
    transitions = ~_continuation_table(tags) & (cannot_end[:, None] | cannot_start[None, :])
    return transitions, cannot_start, cannot_end
