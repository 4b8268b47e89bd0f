"""Marginals of each sequence from a model that did not train on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from .._constraints import barriers_for, check_obeyed
from .._labels import Labels, RawLabels, SequenceList
from .._matrix import SequenceMatrix
from .._rows import split
from .._validation import check_same_lengths, check_sample_weight, iter_sequences
from .._wrapped import is_search, lengths_of

Floats = NDArray[np.float64]


class Probabilities(SequenceList):
    """An array of shape (n_tokens, n_labels) per sequence. `classes_` names the columns."""

    classes_: NDArray[Any]


def cross_val_predict_proba(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    sample_weight: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
) -> Probabilities:
    """Predict each sequence's marginals with a model that was fitted on the other folds.

    Parameters
    ----------
    estimator : estimator, Pipeline or search
        It needs `predict_proba`, and is cloned for each fold.
    X, y : lists of sequences
        As the estimator's `fit` takes them.
    groups : array-like of shape (n_sequences,), optional
        For a splitter such as `GroupKFold`.
    cv : int, splitter or iterable of (train, test), default=5
        Each sequence must be in exactly one test set.
    n_jobs : int, optional
        How many folds to fit at once.
    sample_weight : array-like of shape (n_sequences,), optional
        Weights for the final estimator's `fit`.
    params : dict, optional
        More arguments for `fit`. Those with an item per sequence are split along with `X`.

    Returns
    -------
    list of arrays of shape (n_tokens, n_labels)
        Its attribute ``classes_`` names the columns: all the labels of `y`, sorted. A label that a fold's
        training data lack has the probability 0 in that fold.
    """
    return out_of_fold(estimator, read_sequences(X), RawLabels(y), groups, cv, n_jobs, sample_weight, params)


def read_sequences(X: Any) -> Any:
    return X if isinstance(X, SequenceMatrix) else list(iter_sequences(X))


def out_of_fold(
    estimator: Any, X: Any, raw: RawLabels, groups: Any, cv: Any, n_jobs: Any, sample_weight: Any, params: Any
) -> Probabilities:
    prefix, final = _final_step(estimator)
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(f"A {type(final).__name__} gives no probabilities. Use a CRF or an HMM.")
    weights = check_sample_weight(sample_weight, len(X))
    _check_labels(final, X, raw, weights)
    params = dict(params or {})
    if sample_weight is not None:
        params[("" if get_config()["enable_metadata_routing"] else prefix) + "sample_weight"] = weights
    y, folds = split(raw.flat, raw.offsets), _folds(cv, len(X), groups)
    results = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(clone(estimator), X, y, train, test, params) for train, test in folds
    )
    labels = Labels.in_order([*raw.mentioned(), *(label for classes, _ in results for label in classes)])
    aligned = Probabilities(np.zeros((length, len(labels))) for length in np.diff(raw.offsets))
    aligned.classes_ = labels.as_array()
    for (_, test), (classes, tables) in zip(folds, results, strict=True):
        columns = Labels(classes).positions_in(labels)
        for index, table in zip(test.tolist(), tables, strict=True):
            aligned[index][:, columns] = table
    return aligned


def _final_step(model: Any) -> tuple[str, Any]:
    """The estimator inside an unfitted model, after the prefix that sends an argument of `fit` to it."""
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        prefix, final = _final_step(step)
        return f"{name}__{prefix}", final
    return _final_step(model.estimator) if is_search(model) else ("", model)


def _check_labels(final: Any, X: Any, raw: RawLabels, weights: Floats) -> None:
    """Refuse here what a fit would refuse, since a fold numbers its sequences differently."""
    check_same_lengths(lengths_of(X), np.diff(raw.offsets))
    if not getattr(final, "partial_labels", True):
        raw.refuse_open(" To learn from incomplete labels, use CRF(partial_labels=True).")
    if getattr(final, "constraints", None) is not None:
        weighed = raw.emptied(weights == 0)
        labels = Labels.in_order(weighed.mentioned())
        check_obeyed(weighed.encode(labels), barriers_for(final.constraints, labels))


def _folds(cv: Any, n_sequences: int, groups: Any) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    numbers = np.arange(n_sequences)
    folds = [(numbers[train], numbers[test]) for train, test in check_cv(cv).split(numbers, None, groups)]
    counts = np.bincount(np.concatenate([numbers[:0], *(test for _, test in folds)]), minlength=n_sequences)
    for index in np.flatnonzero(counts != 1)[:1]:
        raise ValueError(
            f"cv must put each sequence in exactly one test set, but sequence {index} is in {counts[index]}."
        )
    return folds


def _fit_and_predict(
    estimator: Any,
    X: Any,
    y: list[Any],
    train: NDArray[np.intp],
    test: NDArray[np.intp],
    params: dict[str, Any],
) -> tuple[list[Any], list[Floats]]:
    params = {
        name: _take(value, train) if _is_per_sequence(value, y) else value for name, value in params.items()
    }
    estimator.fit(_take(X, train), _take(y, train), **params)
    return estimator.classes_.tolist(), estimator.predict_proba(_take(X, test))


def _is_per_sequence(value: Any, y: list[Any]) -> bool:
    return (isinstance(value, (list, tuple)) or np.ndim(value) > 0) and len(value) == len(y)


def _take(items: Any, chosen: NDArray[np.intp]) -> Any:
    if isinstance(items, (list, tuple)):
        return [items[index] for index in chosen.tolist()]
    return getattr(items, "iloc", items)[chosen]
