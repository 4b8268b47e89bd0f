"""Looking inside Pipelines and searches, and finding the words in what they are given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._estimators.base import ChainEstimator
from ._features.templates import TemplateVectorizer
from ._matrix import SequenceMatrix
from ._validation import describe


def is_search(model: Any) -> bool:
    return not isinstance(model, ChainEstimator) and hasattr(model, "estimator") and hasattr(model, "refit")


def own_vectorizer(model: Any) -> list[Any]:
    """The fitted vectorizer that an estimator holds, if any. Such an estimator also takes its output."""
    vectorizer = getattr(model, "vectorizer_", None)
    return [] if vectorizer is None else [vectorizer]


def unwrap(model: Any) -> tuple[list[Any], ChainEstimator]:
    """The fitted transformers that X passes through, in order, and the estimator after them."""
    if isinstance(model, ChainEstimator):
        check_is_fitted(model)
        return own_vectorizer(model), model
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if isinstance(model, Pipeline):
        transformers, estimator = unwrap(model.steps[-1][1])
        return [
            step for _, step in model.steps[:-1] if step not in (None, "passthrough")
        ] + transformers, estimator
    if is_search(model):
        if not model.refit:
            raise ValueError(f"This {type(model).__name__} has refit=False, so it keeps no fitted model.")
        check_is_fitted(model)
        return unwrap(model.best_estimator_)
    raise TypeError(
        f"Expected an estimator of skcrf, or a Pipeline or search that ends in one, not {describe(model)}."
    )


def rereadable(X: Any) -> Any:
    """`X`, with lists in place of generators."""
    if isinstance(X, (Iterator, list, tuple)):
        return [list(sequence) if isinstance(sequence, Iterator) else sequence for sequence in X]
    return X


def lengths_of(X: Any) -> list[int]:
    if isinstance(X, SequenceMatrix):
        return X.lengths.tolist()
    return [sequence.shape[0] if hasattr(sequence, "shape") else len(sequence) for sequence in X]


def first_step(model: Any) -> Any:
    """The step of a model, fitted or not, that reads X."""
    if isinstance(model, Pipeline):
        return first_step(model.steps[0][1])
    return first_step(model.estimator) if is_search(model) else model


def words_of(X: Any, reader: Any = None) -> list[list[str]] | None:
    """The word of each token, or None if `X` does not show them. `reader` is the step that takes `X`."""
    if not _is_ordered(X) or not all(map(_is_ordered, X)):
        return None
    columns = _columns(reader)
    words = [[_word(token, columns) for token in sequence] for sequence in X]
    return None if any(None in sequence for sequence in words) else words  # type: ignore[return-value]


def _columns(reader: Any) -> list[str]:
    """The names that a TemplateVectorizer, alone or in a union, gives to the columns of a token."""
    for _, part in getattr(reader, "transformer_list", getattr(reader, "steps", [])[:1]):
        if columns := _columns(part):
            return columns
    if isinstance(reader, TemplateVectorizer):
        return list(getattr(reader, "columns_", None) or reader.columns or ["word"])
    return []


def _is_ordered(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "OU"
    return is_array or hasattr(value, "iloc") or (isinstance(value, Sequence) and not isinstance(value, str))


def _word(token: Any, columns: list[str]) -> str | None:
    """The column called "word", or else the first. A plain list is columns only to a TemplateVectorizer."""
    name = "word" if "word" in columns or not columns else columns[0]
    if isinstance(token, Mapping):
        token = token.get(name)
    elif isinstance(token, tuple) or (columns and isinstance(token, (list, np.ndarray))):
        position = columns.index(name) if columns else 0
        token = token[position] if position < len(token) else None
    return str(token) if isinstance(token, str) else None
