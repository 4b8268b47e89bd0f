"""Sequence labelling with linear-chain models, as scikit-learn estimators."""

from ._features.dicts import DictSequenceVectorizer
from ._matrix import SequenceMatrix
from ._version import __version__

__all__ = [
    "DictSequenceVectorizer",
    "SequenceMatrix",
    "__version__",
]
