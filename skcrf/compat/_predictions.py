"""Predictions that suit code written for any version of sklearn-crfsuite."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._labels import SequenceList


class Predictions(SequenceList):
    """A list of lists, as sklearn-crfsuite gave up to 0.3.

    Asked for what only an array has, it answers as the array of objects that later versions give.
    """

    __hash__ = None  # type: ignore[assignment]

    def _as_array(self) -> NDArray[np.object_]:
        return np.array(list(self), dtype=object)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        return getattr(self._as_array(), name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (tuple, list, np.ndarray)):
            return self._as_array()[key]
        return Predictions(super().__getitem__(key)) if isinstance(key, slice) else super().__getitem__(key)

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, (list, np.ndarray)):
            return NotImplemented
        whole = list(self) == (other.tolist() if isinstance(other, np.ndarray) else list(other))
        try:
            each = np.equal(self._as_array(), np.array(list(other), dtype=object))
        except ValueError:  # the shapes differ
            each = np.array(whole)
        return _Comparison.of(each, whole)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else _Comparison.of(~equal, not equal)


class _Comparison(np.ndarray):
    """The result of comparing arrays, whose truth is that of comparing lists."""

    _whole: bool | None = None

    @classmethod
    def of(cls, each: Any, whole: bool) -> "_Comparison":
        comparison = np.asarray(each).view(cls)
        comparison._whole = whole
        return comparison

    def __bool__(self) -> bool:
        return super().__bool__() if self._whole is None else self._whole

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]
