"""Sequence labelling with linear-chain models, as scikit-learn estimators."""

from typing import TYPE_CHECKING

from ._utils.lazy import lazy_names
from ._version import __version__

if TYPE_CHECKING:
    from . import compat, datasets, io, metrics, runtime  # noqa: F401
    from ._estimators.crf import CRF
    from ._estimators.crf_cv import CRFCV
    from ._estimators.hmm import HMM
    from ._estimators.perceptron import StructuredPerceptron
    from ._estimators.svm import StructuredSVM
    from ._extractor.estimator import SpanExtractor, TextLabelError
    from ._features.dicts import DictSequenceVectorizer
    from ._features.templates import TemplateVectorizer
    from ._matrix import SequenceMatrix
    from ._storage.files import load, save
    from ._tagger.tagger import Tagger
    from ._text.alignment import Adjustment
    from ._text.highlighting import Highlights, highlight
    from ._text.spans import TextSpan
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "CRF": "_estimators.crf",
            "CRFCV": "_estimators.crf_cv",
            "HMM": "_estimators.hmm",
            "StructuredPerceptron": "_estimators.perceptron",
            "StructuredSVM": "_estimators.svm",
            "SpanExtractor": "_extractor.estimator",
            "TextLabelError": "_extractor.estimator",
            "DictSequenceVectorizer": "_features.dicts",
            "TemplateVectorizer": "_features.templates",
            "SequenceMatrix": "_matrix",
            "load": "_storage.files",
            "save": "_storage.files",
            "Tagger": "_tagger.tagger",
            "Adjustment": "_text.alignment",
            "Highlights": "_text.highlighting",
            "highlight": "_text.highlighting",
            "TextSpan": "_text.spans",
            "compat": "compat",
            "datasets": "datasets",
            "io": "io",
            "metrics": "metrics",
            "runtime": "runtime",
        },
    )

__all__ = [
    "CRF",
    "CRFCV",
    "HMM",
    "Adjustment",
    "DictSequenceVectorizer",
    "Highlights",
    "SequenceMatrix",
    "SpanExtractor",
    "StructuredPerceptron",
    "StructuredSVM",
    "Tagger",
    "TemplateVectorizer",
    "TextLabelError",
    "TextSpan",
    "__version__",
    "highlight",
    "load",
    "save",
]
