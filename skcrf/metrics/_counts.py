"""Precision, recall and F1 from counts, the same for tokens and for spans."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils import check_option
from .._utils.types import Floats

AVERAGES = ("micro", "macro", "weighted")
Score = float | Floats


class Counts(NamedTuple):
    """Weighted counts for each label."""

    labels: list[Any]
    correct: Floats
    true: Floats
    predicted: Floats

    def precision(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.predicted, average)

    def recall(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.true, average)

    def f1(self, average: str | None) -> Score:
        return self._ratio(2 * self.correct, self.true + self.predicted, average)

    def _ratio(self, part: Floats, whole: Floats, average: str | None) -> Score:
        check_option("average", average, (*AVERAGES, None))
        if average == "micro":
            return float(_divide(part.sum(), whole.sum()))
        ratios = _divide(part, whole)
        if average is None:
            return ratios
        weights = self.true if average == "weighted" else np.ones(len(ratios))
        return float(_divide((ratios * weights).sum(), weights.sum()))


def _divide(part: Floats | float, whole: Floats | float) -> Floats:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0)


def tally(codes: NDArray[np.integer], weights: Floats, size: int) -> Floats:
    """The summed weight of each code below `size`; -1 is not counted."""
    return np.bincount(codes + 1, weights, size + 1)[1:].astype(np.float64)
