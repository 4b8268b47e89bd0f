"""Model files of either format, and what the command needs to know about a model."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion

from .._estimators.base import ChainEstimator
from .._estimators.hmm import HMM
from .._estimators.symbol_crf import SymbolCRF
from .._features.extraction.plan import Plan
from .._features.templates import TemplateVectorizer
from .._storage.files import load_bytes
from .._tagger.wrappers import steps_of
from .._utils import InputError
from .._utils.types import Sequences
from ..datasets._reading import Sentence
from ..io._crfsuite import crf_from_bytes
from ..io._crfsuite_format import MAGIC
from ._data_file import DataFile, FileLayout
from ._layout import layout_for, read_notes

BATCH_TOKENS = 10_000

_ZIP_MAGIC = b"PK\x03\x04"


class ModelFile(NamedTuple):
    whole: BaseEstimator
    trained: FileLayout | None  # how the training file was read, if this command trained it

    @property
    def estimator(self) -> Any:
        return steps_of(self.whole)[-1]

    @property
    def vectorizers(self) -> list[Any]:
        return _leaves(steps_of(self.whole)[:-1])

    @property
    def class_names(self) -> set[str]:
        return set(map(str, self.estimator.classes_))

    @property
    def has_bare_span_labels(self) -> bool:
        return str(getattr(self.estimator, "constraints", "")).lower() == "io"

    def features(self, X: Sequences) -> Any:
        """What the estimator takes for these sequences."""
        for step in steps_of(self.whole)[:-1]:
            X = step.transform(X)
        return X

    def attributes(self, X: Sequences) -> list[list[dict[str, float]]]:
        """The features of each token by name."""
        steps = steps_of(self.whole)[:-1]
        if len(steps) != 1 or not isinstance(steps[0], TemplateVectorizer):
            raise ValueError("--model needs a model with one set of templates, as skcrf train makes.")
        return steps[0].inverse_transform(steps[0].transform(X))

    def n_inputs(self) -> int | None:
        """How many columns of a token it reads; None if it reads attributes."""
        if isinstance(self.estimator, (HMM, SymbolCRF)):
            symbol = next(iter(getattr(self.estimator, "symbols_", ())), "")
            return len(symbol) if isinstance(symbol, tuple) else 1
        templated = [each for each in self.vectorizers if isinstance(each, TemplateVectorizer)]
        return max(map(_columns_read, templated), default=None)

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
    if not any(isinstance(step, ChainEstimator) for step in steps_of(whole)[-1:]):
        raise ValueError(f"{path} holds a {type(whole).__name__} that cannot label anything.")
    return ModelFile(whole, read_notes(notes, path))


def batches(sentences: Iterator[Sentence], n_tokens: int) -> Iterator[tuple[int, list[Sentence]]]:
    """Runs of whole sequences with about `n_tokens` tokens, and the number of each run's first sequence."""
    batch, size, first = [], 0, 0
    for sentence in sentences:
        batch.append(sentence)
        size += len(sentence.tokens) or 1
        if size >= n_tokens:
            yield first, batch
            batch, size, first = [], 0, first + len(batch)
    if batch:
        yield first, batch


@contextmanager
def counting_from(first: int) -> Iterator[None]:
    """Let an error in a batch name its sequence by the number in the file."""
    try:
        yield
    except InputError as error:
        error.restate(first_sequence=first)
        raise
