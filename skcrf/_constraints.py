"""The `constraints` parameter as barriers: scores of 0, or -inf where a move is forbidden.

Barriers have a row for the moves from each label, then a row for starts and a row for ends.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._labels import Labels, Targets
from ._rows import place_of
from ._schemes import CONSTRAINT_SCHEMES, forbidden_moves
from ._validation import ParameterError, describe

_KEYS = ("transitions", "starts", "ends")


def barriers_for(constraints: Any, labels: Labels) -> NDArray[np.float64]:
    barriers = np.zeros((len(labels) + 2, len(labels)))
    if isinstance(constraints, str) and constraints.lower() in CONSTRAINT_SCHEMES:
        barriers[np.vstack(forbidden_moves(labels.values, constraints.lower()))] = -np.inf
    elif constraints is not None:
        moves = _explicit_moves(constraints)
        for pair in moves["transitions"]:
            if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
                raise ParameterError(
                    f"A transition in constraints must be a pair of labels, not {describe(pair)}."
                )
            barriers[_position(pair[0], labels), _position(pair[1], labels)] = -np.inf
        for row, key in (-2, "starts"), (-1, "ends"):
            barriers[row, [_position(label, labels) for label in moves[key]]] = -np.inf
    return barriers


def _explicit_moves(constraints: Any) -> dict[str, Any]:
    moves = dict(constraints) if isinstance(constraints, Mapping) else {"transitions": constraints}
    lists = all(isinstance(value, Iterable) and not isinstance(value, str) for value in moves.values())
    if not lists or moves.keys() - set(_KEYS):
        raise ParameterError(
            f"constraints must be None, {', '.join(map(repr, CONSTRAINT_SCHEMES))}, a list of forbidden "
            f"(from, to) pairs, or a dict of lists of forbidden {', '.join(map(repr, _KEYS))}; "
            f"not {describe(constraints)}."
        )
    return dict.fromkeys(_KEYS, ()) | moves


def _position(label: Any, labels: Labels) -> int:
    if label not in labels.values:
        raise ValueError(f"constraints name the label {label!r}, which is not among the labels to be learnt.")
    return labels.index[label]


def check_obeyed(targets: Targets, barriers: NDArray[np.float64]) -> None:
    """Refuse training labels that the constraints leave no path through, naming the first such place."""
    free = barriers == 0
    if free.all():
        return
    offsets, lengths = targets.offsets, np.diff(targets.offsets)
    firsts, lasts = offsets[:-1][lengths > 0], offsets[1:][lengths > 0] - 1
    permitted, n_labels = targets.permitted(), len(targets.labels)
    reachable = permitted[targets.ids]
    reachable[firsts] &= free[-2]
    reachable[lasts] &= free[-1]
    # A token must be looked at again only after one whose own choices have narrowed.
    is_first = np.zeros(len(targets.ids) + 1, dtype=bool)
    is_first[offsets] = True
    tokens = np.flatnonzero(~is_first)
    while len(tokens):
        before = targets.ids[tokens - 1]
        onward = free[np.minimum(before, n_labels - 1)]
        onward[before >= n_labels] = reachable[tokens[before >= n_labels] - 1] @ free[:-2]
        narrowed = (reachable[tokens] & ~onward).any(axis=1)
        reachable[tokens] &= onward
        tokens = tokens[narrowed & (targets.ids[tokens] >= n_labels) & reachable[tokens].any(axis=1)] + 1
        tokens = tokens[~is_first[tokens]]
    for token in np.flatnonzero(~reachable.any(axis=1))[:1]:
        raise ValueError(
            f"y breaks the constraints at {place_of(token, offsets)}: {_fault(targets, token, is_first, free)}. "
            "skcrf.metrics.convert_scheme converts and repairs tags."
        )


def _fault(targets: Targets, token: int, is_first: NDArray[np.bool_], free: NDArray[np.bool_]) -> str:
    values, label = targets.labels.values, targets.ids[token]
    if label < len(values):
        if is_first[token] and not free[-2, label]:
            return f"{values[label]!r} may not start a sequence"
        if is_first[token + 1] and not free[-1, label]:
            return f"{values[label]!r} may not end a sequence"
        if targets.ids[token - 1] < len(values):
            return f"{values[label]!r} may not follow {values[targets.ids[token - 1]]!r}"
    return "no path through the known labels reaches this token"
