"""A padded batch as arrays, and the work of the kernels on it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import choose_kernels
from .._labels import Labels, Targets
from .._matrix import offsets_of
from .._model import DecodingWeights, Lattices, Transitions, check_obeyed
from .._model.lattices import matrix_of_scores
from .._utils import PLACE, InputError
from .._utils.types import Floats, Int32s, Int64s, Mask, Reals
from ._input import first_place

if TYPE_CHECKING:
    from .._kernels.interface import PaddedBatch

# Sums over a longer sequence would lose too much in single precision.
_LONGEST_IN_SINGLE_PRECISION = 2048


class Batch(NamedTuple):
    scores: Reals  # (n_sequences, n_places, n_labels)
    marks: Mask  # the places that are tokens
    moves: Transitions
    allowed: Mask | None = None  # the labels that a prediction may use

    @property
    def offsets(self) -> Int64s:
        return offsets_of(self.marks.sum(axis=1))

    def log_likelihoods(self, labels: NDArray[Any], summed: bool) -> tuple[Floats, Reals, Reals]:
        """A value for each sequence, and the gradients by the scores and the moves; one table of those if `summed`.

        Scores that have overflowed give NaN and no error, so that a gradient scaler can skip the step.
        """
        tags, sets = (labels, None) if labels.ndim == 2 else (None, labels.view(np.uint8))
        if tags is not None:
            _check_range(tags, self.marks, self.scores.shape[2])
        compiled, scores = self._compiled(for_gradients=True)
        by_emission = np.zeros_like(scores)
        by_move = np.zeros((1 if summed else len(scores), *self.moves.table.shape), dtype=scores.dtype)
        totals = compiled.log_likelihoods(tags, sets, by_emission, by_move)
        if not self._has_sound_moves():
            totals[:] = by_emission[:] = np.nan
        if not np.isfinite(totals).all():
            by_move[0 if summed else ~np.isfinite(totals)] = np.nan
        return totals, by_emission, by_move

    def best_paths(self) -> Int32s:
        """The labels of all tokens, end to end."""
        labels = np.empty(np.count_nonzero(self.marks), dtype=np.int32)
        sets = None if self.allowed is None else self.allowed.view(np.uint8)
        if self._has_sound_moves() and self._compiled(for_gradients=False)[0].viterbi(sets, labels):
            return labels
        return self.lattices().viterbi()[0]  # which says what is wrong, unless double precision is enough

    def lattices(self) -> Lattices:
        if not self._has_sound_moves():
            raise InputError(
                "The layer's parameters hold NaN or +inf.", hint="Its training may have diverged."
            )
        flat = self.scores[self.marks].astype(np.float64, copy=False)
        if not (flat < np.inf).all():
            place = first_place(self.marks & ~(self.scores < np.inf).all(axis=2))
            raise InputError(f"emissions must be finite or -inf, but hold NaN or +inf at {PLACE}.", *place)
        if self.allowed is not None:
            flat[~self.allowed[self.marks]] = -np.inf
        return Lattices(DecodingWeights(self.moves), matrix_of_scores(flat, self.offsets))

    def _has_sound_moves(self) -> bool:
        return bool(self.moves.table.max() < np.inf)

    def _compiled(self, *, for_gradients: bool) -> tuple["PaddedBatch", Reals]:
        """The kernel, and the scores as it reads them: in its precision, with the labels innermost."""
        scores = self.scores
        if scores.shape[1] > _LONGEST_IN_SINGLE_PRECISION:
            scores = scores.astype(np.float64, copy=False)
        if not scores.swapaxes(0, 1).flags.c_contiguous:
            scores = np.ascontiguousarray(scores)
        kernels = choose_kernels(scores.shape[2], 8 * scores.itemsize)
        moves = self.moves.table.astype(scores.dtype, order="C")
        return kernels.PaddedBatch(moves, scores, self.marks.view(np.uint8), for_gradients), scores


def _check_range(labels: NDArray[np.int64], marks: Mask, n_labels: int) -> None:
    is_wrong = ((labels < 0) | (labels >= n_labels)) & marks
    if is_wrong.any():
        place = first_place(is_wrong)
        raise InputError(
            f"tags must be from 0 to {n_labels - 1}, but the tag at {PLACE} is {labels[place]}.",
            *place,
            hint="To skip a token, mask it or give it the layer's ignore_index.",
        )


def check_possible(labels: NDArray[Any], marks: Mask, barriers: Transitions, names: Labels) -> None:
    """Refuse labels that no emissions could make possible."""
    if labels.ndim == 2:
        ids, sets = labels[marks], np.zeros((0, len(names)), dtype=bool)
    else:
        is_empty = marks & ~labels.any(axis=2)
        if is_empty.any():
            raise InputError(
                f"The partial labels permit no tag at {PLACE}.",
                *first_place(is_empty),
                hint="An unknown tag is a row of True. To skip a token, mask it.",
            )
        sets = labels[marks]
        ids = np.where(sets.sum(axis=1) == 1, sets.argmax(axis=1), len(names) + np.arange(len(sets)))
    try:
        check_obeyed(Targets(names, offsets_of(marks.sum(axis=1)), ids.astype(np.int32), sets), barriers)
    except InputError as error:
        error.cause = error.cause.replace("y breaks", "The tags break", 1)
        error.token = int(np.flatnonzero(marks[error.sequence])[error.token])  # masked places count too
        raise error.restate() from None
