"""Estimators with a distribution p(labels | sequence)."""

import numpy as np

from .._prediction.probabilistic import ProbabilisticLabeller
from .._utils import on_snapshot
from .._utils.types import Floats, LabelSequences, Sequences
from .base import ChainEstimator


class ProbabilisticEstimator(ProbabilisticLabeller, ChainEstimator):
    """It can also say how likely given labels are."""

    @on_snapshot
    def log_likelihood(self, X: Sequences, y: LabelSequences) -> Floats:
        """For each sequence, log p(y | X).

        It is -inf for labels that the model does not have or the constraints forbid. With
        ``partial_labels=True``, it is the probability of all the paths that agree with what `y` says.
        """
        lattices = self._lattices(X)
        targets = self._targets(y, lattices.matrix.lengths)
        if len(targets.sets):
            scores = lattices.within(targets).log_z(may_be_pathless=True)
        else:
            scores = lattices.path_scores(targets.ids)
        return np.minimum(scores - lattices.log_z(), 0)
