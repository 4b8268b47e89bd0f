"""Cutting sequences into the folds of cross-validation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from .._utils import as_native
from .._utils.types import Folds, Positions


def folds_of(
    cv: Folds, n_sequences: int, groups: ArrayLike | None = None
) -> list[tuple[Positions, Positions]]:
    """For each fold, the sequences to train on and those to test on."""
    numbers, groups = np.arange(n_sequences), as_native(groups)
    return [(numbers[train], numbers[test]) for train, test in check_cv(cv).split(numbers, None, groups)]


def take(items: Any, chosen: Positions) -> Any:
    """The chosen sequences of a list, an array, a Series or a SequenceMatrix. None stays None."""
    items = as_native(items)
    if isinstance(items, (list, tuple)):
        return [items[index] for index in chosen.tolist()]
    return None if items is None else getattr(items, "iloc", items)[chosen]
