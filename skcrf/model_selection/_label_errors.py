"""Training labels that a model fitted without them finds improbable."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._labels import Labels
from .._matrix import locate
from .._prediction.words import words_of
from .._tagger.wrappers import columns_named_by
from .._utils import check_number, pickled_in
from .._utils.types import Folds, LabelSequences, SampleWeight, Sequences
from ._out_of_fold import out_of_fold, read_labels, read_sequences, trainable


@pickled_in("skcrf.model_selection")
class LabelError(NamedTuple):
    """A doubtful label, ``y[sequence][token]``, and the likeliest, each with its out-of-fold probability.

    `word` is None if `X` does not show the words.
    """

    sequence: int
    token: int
    word: str | None
    label: Any
    probability: float
    suggestion: Any
    suggestion_probability: float


def find_label_errors(
    estimator: BaseEstimator,
    X: Sequences,
    y: LabelSequences,
    *,
    n: int | None = None,
    groups: ArrayLike | None = None,
    cv: Folds = None,
    n_jobs: int | None = None,
    sample_weight: SampleWeight = None,
    params: Mapping[str, Any] | None = None,
) -> list[LabelError]:
    """Rank the labels of `y` that are most likely to be wrong.

    A label is listed if another is more probable by `cross_val_predict_proba`. A set of labels counts
    with its summed probability, and an unknown label is never listed.

    Parameters
    ----------
    estimator, X, y
        As in `cross_val_predict_proba`.
    n : int, optional
        List at most this many.
    groups, cv, n_jobs, sample_weight, params
        As in `cross_val_predict_proba`.

    Returns
    -------
    list of LabelError
        The least probable label first.
    """
    if n is not None:
        check_number("n", n, 1, integer=True)
    estimator, X = trainable(estimator), read_sequences(X)
    raw = read_labels(estimator, X, y)
    tables = out_of_fold(estimator, X, raw, groups, cv, n_jobs, sample_weight, params)
    labels, marginals = Labels(tables.classes_.tolist()), np.concatenate(list(tables))
    targets = raw.encode(labels)
    given = marginals.sum(axis=1, where=targets.permitted()[targets.ids])
    best, suggestions = marginals.max(axis=1), marginals.argmax(axis=1)
    doubtful = np.flatnonzero(given < best)
    words = words_of(X, columns_named_by(estimator))
    errors = []
    for flat in doubtful[np.lexsort((-best[doubtful], given[doubtful]))][:n].tolist():
        sequence, token = locate(flat, raw.offsets)
        word = None if words is None else words[sequence][token]
        suggestion = labels.values[suggestions[flat]]
        errors.append(
            LabelError(
                sequence, token, word, raw.flat[flat], float(given[flat]), suggestion, float(best[flat])
            )
        )
    return errors
