"""Names for the arrays that the code passes around, and for what users pass in."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Reals = NDArray[np.floating]  # in single or double precision
Int32s = NDArray[np.int32]  # the ids of labels and features
Int64s = NDArray[np.int64]  # offsets and counts
Positions = NDArray[np.intp]  # places in another array
Mask = NDArray[np.bool_]

FilePath = str | os.PathLike[str]
Label = Hashable
# A word or a symbol; columns, feature names or numbers; or a dict of columns or features.
Token = str | int | Sequence[object] | Set[str] | NDArray[Any] | Mapping[str, object]
Sequences = Iterable[Iterable[Token]]  # X. A SequenceMatrix is one too.
PartialLabel = Label | Iterable[Label]  # one label, a set of them, or None for any
LabelSequences = Iterable[Iterable[PartialLabel]]  # y
OptionalLabels = Iterable[Iterable[PartialLabel] | None] | None  # None also stands for a whole sequence
SampleWeight = Iterable[float] | float | None
ClassWeight = Mapping[Any, float] | str | None
Constraints = str | Iterable[tuple[Label, Label]] | Mapping[str, Iterable[Any]] | None
Seed: TypeAlias = "int | np.random.RandomState | None"  # in quotes, as numpy.random is slow to import
ScoreFunction = Callable[..., float]  # a scorer of scikit-learn: (estimator, X, y) -> score


class Splitter(Protocol):
    def split(
        self, X: Sequences, y: LabelSequences, groups: Any
    ) -> Iterable[tuple[Positions, Positions]]: ...


Folds = int | Splitter | Iterable[tuple[Iterable[int], Iterable[int]]] | None  # cv
