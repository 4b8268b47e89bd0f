"""The CRF that an HMM turns into."""

from typing import Any

from .._markov.symbols import symbol_features
from .._matrix import SequenceMatrix
from .._utils.types import Sequences
from .crf import CRF
from .discriminative import FitStart


class SymbolCRF(CRF):
    """A `CRF` that reads what an `HMM` reads: words, integers or tuples of columns.

    `HMM.to_crf` makes one. A token's features are its symbol, its shape and its suffixes. The parameters,
    methods and attributes are those of `CRF`.
    """

    def _matrix(self, X: Sequences) -> SequenceMatrix:
        return super()._matrix(symbol_features(X))

    def _prepare(self, X: Sequences, *args: Any, **kwargs: Any) -> FitStart:
        return super()._prepare(symbol_features(X), *args, **kwargs)
