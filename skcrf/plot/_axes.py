"""What the plots share."""

from collections.abc import Iterable
from typing import Any

from .._review.reports import visible
from .._tagger import Tagger

BLUE, ORANGE, GREY = "#2a78d6", "#d6582a", "#b5b5b5"
# Users' text is neither mathematics nor TeX.
PLAIN = {"parse_math": False, "usetex": False}

_LONGEST_TEXT = 72  # room for the presets' conjunctions
_MOST_INCHES = 30


def axes_for(ax: Any, width: float = 5, height: float = 3.5) -> Any:
    """`ax`, or if that is None the Axes of a new figure of this many inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('skcrf.plot needs matplotlib: pip install "skcrf[plot]"') from error
    size = min(width, _MOST_INCHES), min(height, _MOST_INCHES)
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def shortened(value: Any) -> str:
    text = visible(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 21]}…{text[-20:]}"


def inches_for(names: Iterable[Any]) -> float:
    """About the length of the longest name."""
    return 0.08 * max((len(shortened(name)) for name in names), default=0)


def name_ticks(axis: Any, names: list[Any], **style: Any) -> None:
    axis.set_ticks(range(len(names)), [shortened(name) for name in names], **PLAIN, **style)


def label_columns(tagger: Tagger, labels: Iterable[Any] | None) -> tuple[list[Any], list[int]]:
    """The chosen labels, or all, and their places in `classes_`."""
    known = tagger.classes_.tolist()
    if isinstance(labels, str) or not (labels is None or isinstance(labels, Iterable)):
        labels = [labels]
    chosen = known if labels is None else list(labels)
    for label in chosen:
        if label not in known:
            raise ValueError(f"{label!r} is not a label of the model.")
    if not chosen:
        raise ValueError("labels is empty, so there is nothing to draw.")
    return chosen, [known.index(label) for label in chosen]


def with_probabilities(model: Any) -> Tagger:
    tagger = Tagger(model)
    if not hasattr(tagger, "predict_proba"):
        raise TypeError(f"A {type(tagger.estimator).__name__} gives no probabilities to draw.")
    return tagger
