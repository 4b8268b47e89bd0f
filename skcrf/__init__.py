"""Sequence labelling with linear-chain models, as scikit-learn estimators."""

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
from ._version import __version__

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
