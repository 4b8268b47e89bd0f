"""Sequence labelling with linear-chain models, as scikit-learn estimators."""

from ._version import __version__

__all__ = ["__version__"]
