"""A copy of a model without the sparse and edge features that have no weight."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import FeatureUnion, Pipeline

from .._estimators.base import ChainEstimator
from .._estimators.hmm import HMM
from .._features.base import SequenceVectorizer
from .._pipelines import steps_of, without_search
from .._rows import Rows, offsets_of
from .._space import Columns, FeatureSpace
from .._wrapped import own_vectorizer

Mask = NDArray[np.bool_]


def pruned(model: Any) -> Any:
    """The model itself where nothing can go, or where its parts do not fit together in a known way."""
    *before, estimator = steps_of(model) or [None]
    if not isinstance(estimator, ChainEstimator) or isinstance(estimator, HMM):
        return model
    fitted = estimator._model
    spaces = list(_spaces(before)) if before else [fitted.space]
    known = [space for space in spaces if space is not None]
    if len(known) < len(spaces) or not known:
        return model
    sparse = _masks(fitted.weights.state, fitted.space.sparse, [space.sparse for space in known])
    edge = _masks(fitted.weights.edge, fitted.space.edge, [space.edge for space in known])
    kept = np.concatenate(sparse), np.concatenate(edge)
    if len(kept[0]) + len(kept[1]) != fitted.space.width - fitted.space.dense.width or all(map(np.all, kept)):
        return model
    weights = fitted.weights._replace(
        state=_kept_rows(fitted.weights.state, kept[0]), edge=_kept_rows(fitted.weights.edge, kept[1])
    )
    smaller = dataclasses.replace(fitted, space=fitted.space.keep(*kept), weights=weights, kept=kept)
    changes = [{"_space": space.keep(*masks)} for space, *masks in zip(known, sparse, edge, strict=True)]
    return _changed(model, iter([*(changes if before else ()), {"_fitted": smaller}]))


def _spaces(steps: list[Any]) -> Iterator[FeatureSpace | None]:
    """The columns of each vectorizer whose output the steps put side by side; None for anything else."""
    step = steps[0] if len(steps) == 1 else None
    if isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            yield from () if part == "drop" else _spaces(steps_of(part))
    else:
        yield step._space if isinstance(step, SequenceVectorizer) and step.__sklearn_is_fitted__() else None


def _masks(weights: Rows, columns: Columns, parts: list[Columns]) -> list[Mask]:
    """For each part of a block, the features to keep."""
    is_hashed = any(part.width and part.names is None for part in parts)
    if is_hashed or Columns.side_by_side(parts) != columns:
        return [np.ones(part.width, dtype=bool) for part in parts]
    masks = np.split(np.diff(weights.indptr) > 0, np.cumsum([part.width for part in parts[:-1]], dtype=int))
    for mask in masks:
        mask[:1] |= not mask.any()  # without its edge block, a model would take a path that rounds otherwise
    return masks


def _kept_rows(rows: Rows, kept: Mask) -> Rows:
    return rows._replace(indptr=offsets_of(np.diff(rows.indptr)[kept]))


def _changed(model: Any, changes: Iterator[dict[str, Any]]) -> Any:
    """A copy in which each vectorizer and estimator in turn has the next of the changes."""
    model = copy.copy(without_search(model))
    if isinstance(model, (Pipeline, FeatureUnion)):
        members = "steps" if isinstance(model, Pipeline) else "transformer_list"
        setattr(model, members, [(name, _changed(step, changes)) for name, step in getattr(model, members)])
    elif isinstance(model, (SequenceVectorizer, ChainEstimator)):
        for vectorizer in own_vectorizer(model):
            model.__dict__.update(vectorizer_=_changed(vectorizer, changes))
        model.__dict__.update(next(changes))
    return model
