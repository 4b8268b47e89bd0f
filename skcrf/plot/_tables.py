"""Plots with a row for each label or feature."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._matrix import SequenceMatrix
from .._prediction.words import rereadable
from .._tagger.wrappers import Model
from .._utils import describe
from .._utils.types import Label, PartialLabel, Token
from ._axes import (
    BLUE,
    GREY,
    ORANGE,
    PLAIN,
    axes_for,
    inches_for,
    label_columns,
    name_ticks,
    shortened,
    tagger_of,
    with_probabilities,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TOKENS = 1000
_MOST_NUMBERED = 30, 16  # columns and rows whose cells still have room for a number


def transitions(model: Model, *, labels: Iterable[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the transition, start and end weights as a heat map. Forbidden moves are grey, with a cross.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or Tagger
    labels : list, optional
        The labels to show, in order. By default all.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    tagger = tagger_of(model)
    names, columns = label_columns(tagger, labels)
    moves, start, end = tagger.estimator._model.decoding_weights.transitions.parts()
    table = np.block([[start[columns], np.nan], [moves[np.ix_(columns, columns)], end[columns, None]]])
    limit = np.abs(table[np.isfinite(table)]).max(initial=0) or 1
    side = _cell_inches(len(table)) * len(table) + inches_for([*names, "(start)"])
    ax = axes_for(ax, max(side + 1.6, 4), max(side + 0.5, 3))
    image = ax.imshow(table, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.imshow(
        np.where(table == -np.inf, 0.35, np.nan),
        cmap="Greys",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    rows, cells = np.nonzero(table == -np.inf)
    ax.scatter(cells, rows, marker="x", color="white", s=16, linewidths=1)
    if len(table) <= _MOST_NUMBERED[1]:
        _write_numbers(ax, table, np.isfinite(table), np.abs(table) > 0.6 * limit, "{:.1f}")
    name_ticks(ax.xaxis, [*names, "(end)"], rotation=90)
    name_ticks(ax.yaxis, ["(start)", *names])
    ax.set(xlabel="To", ylabel="From")
    ax.figure.colorbar(image, ax=ax, label="Weight")
    return ax


def marginals(
    model: Model,
    sequence: Iterable[Token],
    *,
    labels: Iterable[Any] | None = None,
    allowed: Iterable[PartialLabel] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the probability of each label along one sequence, with a frame around the predicted labels.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or Tagger
    sequence : list of tokens
        One item of what the model's `predict` takes, of up to 1,000 tokens.
    labels : list, optional
        The labels to show, in order. By default all.
    allowed : list, optional
        For each token None, a label or a set of labels.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    tagger = with_probabilities(model)
    names, columns = label_columns(tagger, labels)
    X = sequence if isinstance(sequence, SequenceMatrix) else rereadable([sequence])
    restriction = None if allowed is None else [allowed]
    tables, words = tagger._call_with_words("predict_proba", X, allowed=restriction)
    if len(tables) != 1 or not 0 < len(tables[0]) <= _MOST_TOKENS:
        raise ValueError(
            f"sequence must be one sequence of 1 to {_MOST_TOKENS:,} tokens, not {describe(sequence)}."
        )
    table = tables[0][:, columns].T
    ticks: list[Any] = words[0] if words else list(range(table.shape[1]))
    width = max(_cell_inches(len(ticks)) * len(ticks) + inches_for(names) + 1.4, 4)
    ax = axes_for(ax, width, max(0.26 * len(names) + inches_for(ticks) + 0.4, 2))
    image = ax.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    for token, label in enumerate(tagger.predict(X, allowed=restriction)[0]):
        if label in names:
            row, sides = names.index(label), [token - 0.5, token + 0.5]
            ax.fill_between(sides, row - 0.5, row + 0.5, facecolor="none", edgecolor=ORANGE, linewidth=1.5)
    if len(ticks) <= _MOST_NUMBERED[0]:
        _write_numbers(ax, table, table >= 0.05, table > 0.6, "{:.2f}")
    name_ticks(ax.xaxis, ticks, rotation=45, ha="right", rotation_mode="anchor")
    name_ticks(ax.yaxis, names)
    ax.figure.colorbar(image, ax=ax, label="Probability")
    return ax


def top_features(
    model: Model,
    labels: Label | Iterable[Label] = None,
    *,
    n: int = 5,
    lowest: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a bar for each of the features with the highest weights, grouped by label.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or Tagger
    labels : label or list of labels, optional
        By default all.
    n : int, default=5
        Features for each label.
    lowest : bool, default=False
        Show the lowest weights instead.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    tagger = tagger_of(model)
    chosen, top = label_columns(tagger, labels)[0], tagger.top_features(n, lowest=lowest)
    names = [name for label in chosen for name, _ in top[label]]
    weights = [weight for label in chosen for _, weight in top[label]]
    ax = axes_for(ax, 3.5 + inches_for(names) + inches_for(chosen), 0.2 * len(names) + 1)
    ax.barh(range(len(names)), weights, color=[BLUE if weight > 0 else ORANGE for weight in weights])
    first = 0
    for label in filter(top.get, chosen):
        middle = first + (len(top[label]) - 1) / 2
        ax.text(1.02, middle, shortened(label), transform=ax.get_yaxis_transform(), va="center", **PLAIN)
        ax.axhline(first - 0.5, color=GREY, linewidth=0.8)
        first += len(top[label])
    name_ticks(ax.yaxis, names)
    ax.set(xlabel="Weight", ylim=(max(len(names), 1) - 0.5, -0.5))
    return ax


def _cell_inches(n_cells: int) -> float:
    return 0.4 if n_cells <= _MOST_NUMBERED[0] else 0.2


def _write_numbers(
    ax: "Axes", table: NDArray[Any], shown: NDArray[Any], dark: NDArray[Any], style: str
) -> None:
    for row, column in np.argwhere(shown):
        color = "white" if dark[row, column] else "black"
        ax.text(column, row, style.format(table[row, column]), ha="center", va="center", color=color, size=8)
