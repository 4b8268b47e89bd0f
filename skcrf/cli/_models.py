"""Model files of either format, and what the command needs to know about a model."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion

from .._estimators.base import ChainEstimator
from .._estimators.hmm import HMM
from .._estimators.symbol_crf import SymbolCRF
from .._extractor.estimator import SpanExtractor
from .._features.extraction.plan import Plan
from .._features.templates import TemplateVectorizer
from .._labels import are_span_tags, parse_tags
from .._storage.files import load_bytes
from .._tagger.wrappers import steps_of
from .._text.spans import TextSpan
from .._text.tokenizers import Tokenizer
from .._utils import count_threads
from .._utils.types import Floats, Sequences
from ..encoders import TransformerVectorizer
from ..io._crfsuite import crf_from_bytes
from ..io._crfsuite_format import MAGIC
from ._data_file import DataFile, FileLayout
from ._encoder import prepare_loading
from ._layout import layout_for, read_notes
from ._parameters import parameters_in
from ._token_style import token_style

_ZIP_MAGIC = b"PK\x03\x04"
_WORD_FEATURES = ("word[0]=", "word[0].lower=")
_RUN_PARAMETERS = ("model", "revision", "device", "batch_size", "cache_size", "cache_dir")


class Tagged(NamedTuple):
    labels: list[Any]
    marginals: Floats  # None unless asked for, like the next
    nbest: list[tuple[list[Any], float]]


class ModelFile(NamedTuple):
    """`tag` and `eval` reach the model only through this class's methods."""

    whole: BaseEstimator
    trained: FileLayout | None  # how the training file was read, if this command trained it

    @property
    def tokenizer(self) -> Tokenizer | None:
        """None unless the model was trained on raw text."""
        return self.whole.tokenizer_ if isinstance(self.whole, SpanExtractor) else None

    @property
    def tagger(self) -> BaseEstimator:
        """The part that labels tokens."""
        return self.whole.tagger_ if isinstance(self.whole, SpanExtractor) else self.whole

    @property
    def estimator(self) -> Any:
        return steps_of(self.tagger)[-1]

    @property
    def vectorizers(self) -> list[Any]:
        return _leaves(steps_of(self.tagger)[:-1])

    @property
    def encoders(self) -> list[TransformerVectorizer]:
        return [each for each in self.vectorizers if isinstance(each, TransformerVectorizer)]

    @property
    def classes(self) -> list[Any]:
        classes = self.estimator.classes_  # a list in compat.CRF
        return classes.tolist() if isinstance(classes, np.ndarray) else classes

    @property
    def class_names(self) -> set[str]:
        return set(map(str, self.classes))

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def has_bare_span_labels(self) -> bool:
        if isinstance(self.whole, SpanExtractor):
            return self.whole.scheme == "io"
        return str(getattr(self.estimator, "constraints", "")).lower() == "io"

    def check_probabilities(self, advice: str) -> None:
        if not self.has_probabilities:
            raise ValueError(f"A {type(self.estimator).__name__} has no probabilities. {advice}")

    def prepare(self, options: Namespace) -> None:
        """Set what belongs to this run and machine."""
        self.estimator.set_params(n_jobs=count_threads(getattr(options, "jobs", 1)))
        if options.encoder_set and not self.encoders:
            raise ValueError("--encoder-set does not apply to a model without an encoder.")
        settings = parameters_in(options.encoder_set, _RUN_PARAMETERS, "A fitted encoder")
        for encoder in self.encoders:
            encoder.set_params(verbose=False, **settings)
            prepare_loading(str(encoder.model), options, "If it moved, give --encoder-set model=FOLDER.")

    def tag(self, X: Sequences, *, marginals: bool = False, nbest: int | None = None) -> list[Tagged]:
        *transformers, estimator = steps_of(self.tagger)
        for step in transformers:
            X = step.transform(X)
        labels = estimator.predict(X)
        nothing: list[Any] = [None] * len(labels)
        tables = estimator.predict_proba(X) if marginals else nothing
        return list(map(Tagged, labels, tables, estimator.predict_nbest(X, nbest) if nbest else nothing))

    def span_types(self) -> list[str]:
        """It refuses a model that cannot find spans in raw text."""
        if self.n_inputs() != 1:
            raise ValueError("The model reads more than words, so it cannot find spans in raw text.")
        if not (self.has_bare_span_labels or are_span_tags(self.classes)):
            raise ValueError(
                "The model's labels mark no spans. If each run of one label is a span, train with --scheme io."
            )
        return parse_tags(self.classes, "io" if self.has_bare_span_labels else None).type_names

    def find_spans(
        self, texts: list[str], tokenizer: Tokenizer, threshold: float | None
    ) -> list[list[TextSpan]]:
        """`tokenizer` is for a model that has none of its own."""
        extractor = self.whole
        if not isinstance(extractor, SpanExtractor):
            extractor = SpanExtractor(
                tokenizer=tokenizer, scheme="io" if self.has_bare_span_labels else "bio"
            )
            extractor.tagger_, extractor.tokenizer_ = self.whole, tokenizer
        return extractor.predict(texts, threshold=threshold)

    def token_style(self) -> str | None:
        """The tokenizer that the training tokens resemble: as recorded, or as the known words show."""
        if self.trained and self.trained.token_style:
            return self.trained.token_style
        words = list(getattr(self.estimator, "symbols_", ()))
        for each in self.vectorizers:
            if isinstance(each, TemplateVectorizer) and not each.n_features:
                names = each.get_feature_names_out()
                words += [name.partition("=")[2] for name in names if name.startswith(_WORD_FEATURES)]
        return token_style(words)

    def attributes(self, X: Sequences) -> list[list[dict[str, float]]]:
        """The features of each token by name."""
        steps = steps_of(self.tagger)[:-1]
        if len(steps) != 1 or not isinstance(steps[0], TemplateVectorizer):
            raise ValueError("--model needs a model with one set of templates, and no encoder.")
        return steps[0].inverse_transform(steps[0].transform(X))

    def n_inputs(self) -> int | None:
        """How many columns of a token it reads; None if it reads attributes."""
        if isinstance(self.estimator, (HMM, SymbolCRF)):
            symbol = next(iter(getattr(self.estimator, "symbols_", ())), "")
            return len(symbol) if isinstance(symbol, tuple) else 1
        templated = [each for each in self.vectorizers if isinstance(each, TemplateVectorizer)]
        return max(map(_columns_read, templated), default=1 if self.encoders else None)

    def layout(self, source: DataFile, options: Namespace, *, labelled: bool) -> FileLayout:
        return layout_for(source, options, self.trained, self.n_inputs(), self.class_names, labelled=labelled)


def _leaves(steps: list[Any]) -> list[Any]:
    leaves = []
    for step in steps:
        if isinstance(step, FeatureUnion):
            leaves += _leaves([each for _, part in step.transformer_list for each in steps_of(part)])
        else:
            leaves.append(step)
    return leaves


def _columns_read(vectorizer: TemplateVectorizer) -> int:
    plan = Plan(vectorizer._fitted_recipe())
    columns = [term.column for template in plan.state + plan.edge for term in template.terms]
    return 1 + max((column for column in columns if isinstance(column, int)), default=0)


def is_model_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in (MAGIC, _ZIP_MAGIC)


def has_crfsuite_suffix(path: str) -> bool:
    return path.lower().endswith(".crfsuite")


def open_model_file(path: str) -> ModelFile:
    if os.path.isfile(path) and not is_model_file(path):
        raise ValueError(f"{path} is not a model of skcrf or CRFsuite. The model comes before the data file.")
    content = Path(path).read_bytes()
    if content.startswith(MAGIC):
        return ModelFile(crf_from_bytes(content, path), None)
    whole, notes = load_bytes(content, path, {})
    model = ModelFile(whole, read_notes(notes, path))
    if not any(isinstance(step, ChainEstimator) for step in steps_of(model.tagger)[-1:]):
        raise ValueError(f"{path} holds a {type(whole).__name__} that cannot label anything.")
    return model
