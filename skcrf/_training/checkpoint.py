"""Write a fit's weights to a file as it goes, and go on from them after a crash."""

import os
import zipfile

import numpy as np

from .._utils import atomic_write
from .._utils.types import FilePath, Floats
from .lbfgs import LBFGS


class Checkpointed:
    """A Trainer around another. The file holds the flat weights and the objective after each step.

    The objective at the stored weights doubles as a fingerprint: it comes out the same only for the same
    data and penalties. The stored steps are reported again first, so that they are counted.
    """

    def __init__(self, trainer: LBFGS, path: FilePath, every: int, max_iter: int) -> None:
        self._trainer, self._path, self._every = trainer, path, every
        self._values = self._resume() if os.path.exists(path) else [trainer.value]
        if len(self._values) - 1 > max_iter:
            raise ValueError(
                f"The checkpoint {path} is at iteration {len(self._values) - 1}, already past max_iter."
            )
        self._reported = 1
        self.converged = False
        self.write()  # a path that cannot be written should fail now, not after an hour

    def solution(self) -> Floats:
        return self._trainer.solution()

    def step(self) -> float | None:
        if self._reported == len(self._values):
            value = self._trainer.step()
            self.converged = self._trainer.converged
            if value is None:
                return None
            self._values.append(value)
            if self._reported % self._every == 0:
                self.write()
        self._reported += 1
        return self._values[self._reported - 1]

    def write(self) -> None:
        with atomic_write(self._path) as file:
            np.savez(file, weights=self.solution(), objective=self._values)

    def _resume(self) -> list[float]:
        advice = "Delete it, or choose another path."
        try:
            with open(self._path, "rb") as file, np.load(file, allow_pickle=False) as stored:
                weights, values = stored["weights"], [float(value) for value in stored["objective"]]
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self._path} is not a checkpoint, or is damaged. {advice}") from error
        if values and weights.shape == self.solution().shape:
            self._trainer.restart(weights)
            if abs(self._trainer.value - values[-1]) <= 1e-6 * max(values[-1], 1):
                return values
        raise ValueError(
            f"The checkpoint {self._path} belongs to a fit with other data or parameters. {advice}"
        )
