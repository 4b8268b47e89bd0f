"""A model file opened as estimators, which imports scikit-learn: to look into it, or to run its encoder."""

from argparse import Namespace
from typing import Any

from sklearn.pipeline import FeatureUnion

from .._estimators.base import ChainEstimator
from .._estimators.extractor import SpanExtractor
from .._estimators.saving import load_bytes
from .._estimators.vectorizers import TemplateVectorizer
from .._estimators.wrappers import steps_of
from .._predict.files.crfsuite import MAGIC
from .._predict.files.loader import Features, ServedModel, Templates
from .._predict.texts import scheme_of
from .._utils.types import Sequences
from ..encoders import TransformerVectorizer
from ..io._crfsuite import crf_from_bytes
from ._encoder import prepare_loading
from ._layout import read_notes
from ._models import ModelFile, read_model_bytes
from ._parameters import parameters_in

_RUN_PARAMETERS = ("model", "revision", "device", "batch_size", "cache_size", "cache_dir")


class EstimatorFile(ModelFile):
    def __init__(self, content: bytes, path: str) -> None:
        is_crfsuite = content.startswith(MAGIC)
        whole, notes = (crf_from_bytes(content, path), None) if is_crfsuite else load_bytes(content, path, {})
        trained = read_notes(notes, path)
        self.whole: Any = whole
        self.tagger = whole.tagger_ if isinstance(whole, SpanExtractor) else whole  # which labels tokens
        steps = steps_of(self.tagger)
        if not (steps and isinstance(steps[-1], ChainEstimator)):
            raise ValueError(f"{path} holds a {type(whole).__name__} that cannot label anything.")
        self.estimator: Any = steps.pop()
        self.vectorizers = _leaves(steps)
        self.encoders = [each for each in self.vectorizers if isinstance(each, TransformerVectorizer)]
        served = ServedModel(
            self.estimator, [Features(step.transform, _templates_in(step)) for step in steps]
        )
        if isinstance(whole, SpanExtractor):
            served = served._replace(
                tokenizer=whole.tokenizer_, scheme=scheme_of(self.estimator, whole.types_)
            )
        super().__init__(served, trained)

    def set_encoders(self, options: Namespace) -> None:
        if not self.encoders:
            super().set_encoders(options)
        settings = parameters_in(options.encoder_set, _RUN_PARAMETERS, "A fitted encoder")
        for encoder in self.encoders:
            encoder.set_params(verbose=False, **settings)
            prepare_loading(str(encoder.model), options, "If it moved, give --encoder-set model=FOLDER.")

    def n_inputs(self) -> int | None:
        return super().n_inputs() or (1 if self.encoders else None)

    def attributes(self, X: Sequences) -> list[list[dict[str, float]]]:
        """The features of each token by name."""
        steps = steps_of(self.tagger)[:-1]
        if len(steps) != 1 or not isinstance(steps[0], TemplateVectorizer):
            raise ValueError("--model needs a model with one set of templates, and no encoder.")
        return steps[0].inverse_transform(steps[0].transform(X))

    def _symbols(self) -> list[Any]:
        return list(getattr(self.estimator, "symbols_", ()))


def _leaves(steps: list[Any]) -> list[Any]:
    leaves = []
    for step in steps:
        if isinstance(step, FeatureUnion):
            leaves += _leaves([each for _, part in step.transformer_list for each in steps_of(part)])
        else:
            leaves.append(step)
    return leaves


def _templates_in(step: object) -> list[Templates]:
    return [
        Templates(each._fitted_recipe(), None, None if each.n_features else each._space)
        for each in _leaves([step])
        if isinstance(each, TemplateVectorizer)
    ]


def open_estimator_file(path: str) -> EstimatorFile:
    return EstimatorFile(read_model_bytes(path), path)
