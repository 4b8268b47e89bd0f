"""What the plots share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._tagger.tagger import Tagger
from .._tagger.wrappers import Model, snapshot_of
from .._utils import as_native, printable
from .._utils.types import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, GREY = "#2a78d6", "#d6582a", "#b5b5b5"
# Users' text is neither mathematics nor TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_TEXT = 72  # room for the presets' conjunctions
_MOST_INCHES = 30


def axes_for(ax: "Axes | None", width: float = 5, height: float = 3.5) -> "Axes":
    """`ax`, or if that is None the Axes of a new figure of this many inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("skcrf.plot needs matplotlib: pip install matplotlib") from error
    size = min(width, _MOST_INCHES), min(height, _MOST_INCHES)
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def shortened(value: object) -> str:
    text = printable(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 21]}…{text[-20:]}"


def inches_for(names: Iterable[Any]) -> float:
    """About the length of the longest name."""
    return 0.08 * max((len(shortened(name)) for name in names), default=0)


def name_ticks(axis: "Axis", names: list[Any], **style: Any) -> None:
    axis.set_ticks(range(len(names)), [shortened(name) for name in names], **PLAIN, **style)


def label_columns(tagger: Tagger, labels: Label | Iterable[Label]) -> tuple[list[Any], list[int]]:
    """The chosen labels, or all, and their places in `classes_`."""
    known = list(tagger.estimator._model.labels.values)
    labels = as_native(labels)
    if isinstance(labels, str) or not (labels is None or isinstance(labels, Iterable)):
        labels = [labels]
    chosen = known if labels is None else list(labels)
    for label in chosen:
        if label not in known:
            raise ValueError(f"{label!r} is not a label of the model.")
    if not chosen:
        raise ValueError("labels is empty, so there is nothing to draw.")
    return chosen, [known.index(label) for label in chosen]


def tagger_of(model: Model) -> Tagger:
    """A picture takes several calls, and all must see the same fit."""
    return Tagger(snapshot_of(model))


def with_probabilities(model: Model) -> Tagger:
    tagger = tagger_of(model)
    if not hasattr(tagger, "predict_proba"):
        raise TypeError(f"A {type(tagger.estimator).__name__} gives no probabilities to draw.")
    return tagger
