"""The CRF that an HMM turns into."""

from typing import Any

from .._markov.symbols import classes_of, name_of, read_text
from .._matrix import SequenceMatrix, split
from .._utils.types import Sequences
from .crf import CRF
from .discriminative import FitStart


class SymbolCRF(CRF):
    """A `CRF` that reads what an `HMM` reads: words, integers or tuples of columns.

    `HMM.to_crf` makes one. A token's features are its symbol, its shape and its suffixes. The parameters,
    methods and attributes are those of `CRF`.
    """

    def _matrix(self, X: Sequences) -> SequenceMatrix:
        return super()._matrix(_features(X))

    def _prepare(self, X: Sequences, *args: Any, **kwargs: Any) -> FitStart:
        return super()._prepare(_features(X), *args, **kwargs)


def _features(X: Sequences) -> Sequences:
    if isinstance(X, SequenceMatrix):
        return X
    text = read_text(X)
    names = [[*classes_of(symbol), name_of(symbol)] for symbol in text.symbols]
    return split([names[index] for index in text.ids.tolist()], text.offsets)
