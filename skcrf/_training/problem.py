"""What a learner is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._labels import Targets
from .._matrix import SequenceMatrix
from .._model import ChainModel, Transitions
from .._utils.types import Floats
from .scan import column_moments
from .support import Support

# Squares of sums of such values still fit a double.
GREATEST_VALUE = 1e100


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked and encoded training data. Every sequence has tokens and a positive weight."""

    matrix: SequenceMatrix
    targets: Targets
    sample_weight: Floats
    class_weight: Floats | None  # what a mistake on each true label costs
    barriers: Transitions
    support: Support

    def model(self, flat: Floats) -> ChainModel:
        return ChainModel(
            self.targets.labels, self.matrix._space, self.support.unflatten(flat), self.barriers
        )

    @cached_property
    def moments(self) -> list[tuple[Floats, Floats]]:
        """For the sparse, dense and edge features: how many values are not zero, and their summed squares."""
        matrix, space = self.matrix, self.matrix._space
        dense = edge = np.zeros(0), np.zeros(0)
        if matrix._dense is not None:
            counts, squares = np.zeros(space.dense.width), np.zeros(space.dense.width)
            for part in np.array_split(matrix._dense, matrix._dense.size // 2**18 + 1):
                counts += np.count_nonzero(part, axis=0)
                squares += np.einsum("ij,ij->j", part, part, dtype=np.float64)
            dense = counts, squares
        if matrix._edge is not None:
            edge = column_moments(matrix._edge, space.edge.width)
        return [column_moments(matrix._sparse, space.sparse.width), dense, edge]

    def check_magnitudes(self) -> None:
        too_large = np.flatnonzero(
            np.concatenate([squares for _, squares in self.moments]) > GREATEST_VALUE**2
        )
        if len(too_large):
            name = self.matrix._space.name(too_large[0])
            raise ValueError(
                f"The values of the feature {name!r} are too large to train on: the limit is "
                f"about {GREATEST_VALUE:g}."
            )

    def mean_squares(self) -> Floats:
        """For each weight, the mean square of its feature's values where they are not zero; else 1."""
        sparse, dense, edge = self._mean_squares_by_feature()
        return self.support.spread(sparse, dense, edge, 1.0)

    def suits_single_precision(self) -> bool:
        """Whether all magnitudes are moderate, and there are enough tokens for speed to matter."""
        magnitudes = *self._mean_squares_by_feature(), self.sample_weight**2
        moderate = all(((values > 1e-12) & (values < 1e12)).all() for values in magnitudes)
        return moderate and self.matrix.n_tokens > 2000

    def _mean_squares_by_feature(self) -> list[Floats]:
        self.check_magnitudes()
        return [np.where(squares > 0, squares / np.maximum(counts, 1), 1) for counts, squares in self.moments]
