"""Line plots: how training went, and whether probabilities mean what they say."""

from typing import TYPE_CHECKING

import numpy as np

from .._labels import Labels, RawLabels, fill_none_sequences, read_aligned
from .._matrix import split
from .._prediction.words import lengths_of, rereadable
from .._tagger.tagger import Tagger
from .._tagger.wrappers import Model
from .._utils import check_number, check_option, is_missing
from .._utils.types import Floats, LabelSequences, Mask, Sequences
from ..metrics import extract_spans
from ._axes import GREY, axes_for, with_probabilities

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Outcomes = tuple[Floats, Mask]  # each answer's probability, and if it is right


def loss_curve(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the objective after each iteration, on a log scale if it falls more than tenfold.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or Tagger
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    estimator = Tagger(model).estimator
    losses = np.asarray(getattr(estimator, "loss_curve_", ()), dtype=np.float64)
    if not losses.size:
        cause = "it made no iterations, or came from a file without them"
        raise ValueError(f"This {type(estimator).__name__} has no loss curve: {cause}.")
    ax = axes_for(ax)
    ax.plot(np.arange(1, len(losses) + 1), losses, marker="." if len(losses) < 30 else None)
    if 0 < 10 * losses.min() < losses.max():
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Iteration", ylabel="Objective")
    return ax


def calibration_curve(
    model: Model,
    X: Sequences,
    y: LabelSequences,
    *,
    level: str = "token",
    n_bins: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how often answers are right against the probability that the model gives them.

    Beside each point stands its number of answers.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or Tagger
    X, y : lists of sequences
        Labelled data that the model was not fitted on.
    level : {"token", "span"}, default="token"
        An answer is the most probable label of a token, or a span of `predict_spans`. Tokens and
        sequences labelled None do not count.
    n_bins : int, default=10
        Ranges of probability, of equal width. An empty one has no point.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_option("level", level, ("token", "span"))
    check_number("n_bins", n_bins, 1, 1000, integer=True)
    outcomes = _token_outcomes if level == "token" else _span_outcomes
    probabilities, right = outcomes(with_probabilities(model), X, y)
    if not len(right):
        raise ValueError(
            f"There are no {'labelled tokens' if level == 'token' else 'predicted spans'} to draw."
        )
    _, bins, counts = np.unique(
        np.minimum((probabilities * n_bins).astype(int), n_bins - 1), return_inverse=True, return_counts=True
    )
    promised, delivered = np.bincount(bins, probabilities) / counts, np.bincount(bins, right) / counts
    ax = axes_for(ax, 4.2, 4)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    ax.plot(promised, delivered, marker="o")
    for count, point in zip(counts, zip(promised, delivered, strict=True), strict=True):
        ax.annotate(f"{count:,}", point, xytext=(-3, 5), textcoords="offset points", ha="right", size=7)
    answer = "token's label" if level == "token" else "span"
    ax.set(xlabel=f"Probability of the {answer}", ylabel="Share that is right")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.07))
    return ax


def _token_outcomes(tagger: Tagger, X: Sequences, y: LabelSequences) -> Outcomes:
    tables, labels = tagger.predict_proba(X), tagger.estimator._model.labels
    raw = _read_truth(y, [len(table) for table in tables], labels)
    marginals, targets = np.concatenate([np.zeros((0, len(labels))), *tables]), raw.encode(labels)
    known = targets.is_labelled()
    return marginals.max(axis=1)[known], targets.permitted()[targets.ids, marginals.argmax(axis=1)][known]


def _span_outcomes(tagger: Tagger, X: Sequences, y: LabelSequences) -> Outcomes:
    estimator, features = tagger._estimator_and_input(X)
    features = rereadable(features)
    found = estimator.predict_spans(features)
    raw = _read_truth(y, lengths_of(features), estimator._model.labels)
    is_unlabelled = np.array([all(map(is_missing, labels)) for labels in split(raw.flat, raw.offsets)])
    raw = raw.emptied(is_unlabelled)
    raw.refuse_open()
    found = [[] if skip else spans for spans, skip in zip(found, is_unlabelled, strict=True)]
    truth = extract_spans(split(raw.flat, raw.offsets))
    right = [span[:3] in true for spans, true in zip(found, map(set, truth), strict=True) for span in spans]
    return np.array([span.probability for spans in found for span in spans]), np.array(right)


def _read_truth(y: LabelSequences, lengths: list[int], labels: Labels) -> RawLabels:
    raw = read_aligned(fill_none_sequences(y, np.array(lengths, dtype=np.int64)), lengths)
    raw.check_comparable(labels, "the model")
    return raw
