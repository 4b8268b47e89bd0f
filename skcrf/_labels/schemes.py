"""What span tags such as ``B-PER`` mean: where spans start and end, and which tags may follow which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils import check_option, describe
from .._utils.types import Label, Mask, Positions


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


class ParsedTags(NamedTuple):
    """Parsed labels. `kinds` indexes `type_names`, and is -1 for O."""

    prefixes: NDArray[np.str_]
    kinds: Positions
    type_names: list[str]


def parse_tag(label: Label, scheme: str | None = None) -> tuple[str, str | None]:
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


def parse_tags(labels: Sequence[Label], scheme: str | None = None) -> ParsedTags:
    """`parse_tag` for each label, with the span types numbered in sorted order."""
    parsed = [parse_tag(label, scheme) for label in labels]
    names = sorted({name for _, name in parsed if name is not None})
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return ParsedTags(
        np.array([prefix for prefix, _ in parsed], dtype="U1"),
        np.array([numbers.get(name, -1) for _, name in parsed], dtype=np.intp),
        names,
    )


def continues(tags: ParsedTags, before: NDArray[np.integer], after: NDArray[np.integer]) -> Mask:
    """Whether one span covers both label `before` and label `after`, by conlleval's rules."""
    may_go_on = (tags.kinds >= 0) & ~np.isin(tags.prefixes, _CLOSING)
    may_join = ~np.isin(tags.prefixes, _OPENING)
    return may_go_on[before] & may_join[after] & (tags.kinds[before] == tags.kinds[after])


def continuation_table(tags: ParsedTags) -> Mask:
    """`continues` for every pair of labels."""
    labels = np.arange(len(tags.kinds))
    return continues(tags, labels[:, None], labels[None, :])


def forbidden_moves(labels: Sequence[Label], scheme: str) -> tuple[Mask, Mask, Mask]:
    """The transitions (L, L), starts (L,) and ends (L,) that a scheme forbids, as True."""
    check_option("scheme", scheme, CONSTRAINT_SCHEMES)
    tags, rules = parse_tags(labels, scheme), SCHEMES[scheme]
    cannot_start = ~np.isin(tags.prefixes, ["O", rules.single, rules.first])
    cannot_end = ~np.isin(tags.prefixes, ["O", rules.single, rules.last])
    transitions = ~continuation_table(tags) & (cannot_end[:, None] | cannot_start[None, :])
    return transitions, cannot_start, cannot_end
