"""Precision, recall and F1 from counts, the same for tokens and for spans."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._validation import check_option

AVERAGES = ("micro", "macro", "weighted")
Score = float | NDArray[np.float64]


class Counts(NamedTuple):
    """Weighted counts for each label."""

    labels: list[Any]
    correct: NDArray[np.float64]
    true: NDArray[np.float64]
    predicted: NDArray[np.float64]

    def precision(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.predicted, average)

    def recall(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.true, average)

    def f1(self, average: str | None) -> Score:
        return self._ratio(2 * self.correct, self.true + self.predicted, average)

    def _ratio(self, part: NDArray[np.float64], whole: NDArray[np.float64], average: str | None) -> Score:
        check_option("average", average, (*AVERAGES, None))
        if average == "micro":
            return float(_divide(part.sum(), whole.sum()))
        ratios = _divide(part, whole)
        if average is None:
            return ratios
        weights = self.true if average == "weighted" else np.ones(len(ratios))
        return float(_divide((ratios * weights).sum(), weights.sum()))


def _divide(part: Any, whole: Any) -> NDArray[np.float64]:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0)


def tally(codes: NDArray[np.intp], weights: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """The summed weight of each code below `size`; -1 is not counted."""
    return np.bincount(codes + 1, weights, size + 1)[1:].astype(np.float64)
