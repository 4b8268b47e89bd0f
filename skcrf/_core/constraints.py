"""The `constraints` parameter as a transition mask, and the check that training labels obey them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._utils import PLACE, Hint, InputError, ParameterError, describe
from .._utils.types import Constraints, Label, Mask
from .labels import Labels, Targets
from .rows import locate
from .schemes import CONSTRAINT_SCHEMES, forbidden_transitions
from .weights import Transitions

_REPAIR = Hint(
    "skcrf.metrics.convert_scheme converts and repairs tags.",
    "skcrf convert --scheme converts and repairs tags.",
)
_KEYS = ("transitions", "starts", "ends")


def transition_mask_for(constraints: Constraints, labels: Labels) -> Transitions:
    if isinstance(constraints, str) and constraints.lower() in CONSTRAINT_SCHEMES:
        return Transitions.mask_of(np.vstack(forbidden_transitions(labels.values, constraints.lower())))
    transition_mask = Transitions.full(len(labels))
    if constraints is not None:
        forbidden = _read_forbidden(constraints)
        for pair in forbidden["transitions"]:
            if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
                raise ParameterError(
                    f"A transition in constraints must be a pair of labels, not {describe(pair)}."
                )
            transition_mask.between[_position(pair[0], labels), _position(pair[1], labels)] = -np.inf
        transition_mask.start[[_position(label, labels) for label in forbidden["starts"]]] = -np.inf
        transition_mask.end[[_position(label, labels) for label in forbidden["ends"]]] = -np.inf
    return transition_mask


def _read_forbidden(constraints: Constraints) -> dict[str, Any]:
    forbidden = dict(constraints) if isinstance(constraints, Mapping) else {"transitions": constraints}
    lists = all(isinstance(value, Iterable) and not isinstance(value, str) for value in forbidden.values())
    if not lists or forbidden.keys() - set(_KEYS):
        raise ParameterError(
            f"constraints must be None, {', '.join(map(repr, CONSTRAINT_SCHEMES))}, a list of forbidden "
            f"(from, to) pairs, or a dict of lists of forbidden {', '.join(map(repr, _KEYS))}; "
            f"not {describe(constraints)}."
        )
    return dict.fromkeys(_KEYS, ()) | forbidden


def _position(label: Label, labels: Labels) -> int:
    if label not in labels.values:
        raise ValueError(f"constraints name the label {label!r}, which is not among the labels to be learnt.")
    return labels.index[label]


def check_obeyed(targets: Targets, transition_mask: Transitions) -> None:
    """Refuse training labels that the constraints leave no path through, naming the first such place."""
    possible = transition_mask.possible()
    if possible.table.all():
        return
    offsets, lengths = targets.offsets, np.diff(targets.offsets)
    firsts, lasts = offsets[:-1][lengths > 0], offsets[1:][lengths > 0] - 1
    permitted, n_labels = targets.permitted(), len(targets.labels)
    reachable = permitted[targets.ids]
    reachable[firsts] &= possible.start
    reachable[lasts] &= possible.end
    # Each round removes the labels of a token that cannot follow any label of the token before. Only a
    # partial label can lose some labels and keep others, so only the token after one needs another round.
    is_first = np.zeros(len(targets.ids) + 1, dtype=bool)
    is_first[offsets] = True
    tokens = np.flatnonzero(~is_first)
    while len(tokens):
        before = targets.ids[tokens - 1]
        successors = possible.between[np.minimum(before, n_labels - 1)]
        successors[before >= n_labels] = reachable[tokens[before >= n_labels] - 1] @ possible.between
        narrowed = (reachable[tokens] & ~successors).any(axis=1)
        reachable[tokens] &= successors
        tokens = tokens[narrowed & (targets.ids[tokens] >= n_labels) & reachable[tokens].any(axis=1)] + 1
        tokens = tokens[~is_first[tokens]]
    is_reached = reachable.any(axis=1)
    if not is_reached.all():
        token = int(is_reached.argmin())
        cause = f"y breaks the constraints at {PLACE}: {_violation(targets, token, is_first, possible)}."
        raise InputError(cause, *locate(token, offsets), hint=_REPAIR)


def _violation(targets: Targets, token: int, is_first: Mask, possible: Transitions) -> str:
    values, label = targets.labels.values, targets.ids[token]
    if label < len(values):
        if is_first[token] and not possible.start[label]:
            return f"{values[label]!r} may not start a sequence"
        if is_first[token + 1] and not possible.end[label]:
            return f"{values[label]!r} may not end a sequence"
        if targets.ids[token - 1] < len(values):
            return f"{values[label]!r} may not follow {values[targets.ids[token - 1]]!r}"
    return "no path through the known labels reaches this token"
