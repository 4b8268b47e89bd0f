"""What the measures share: checks on their input, precision, recall and F1 from counts, and parameter descriptions."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._core import Labels, RawLabels, as_builtin, is_partial
from .._utils import PLACE, InputError, check_option, check_same_lengths, check_sample_weight, describe
from .._utils.types import Floats, Label, LabelSequences, SampleWeight


def read_labelling(y: LabelSequences, name: str) -> RawLabels:
    raw = RawLabels(y, name)
    if raw.partial:
        cause = f"{name}, {PLACE}: {describe(raw.partial[0])} is not a label."
        hint = "Every token needs exactly one, such as a string or an integer."
        raise InputError(cause, *raw.first_place_of(raw.partial[0]), hint=hint)
    return raw


def read_weights(truth: RawLabels, sample_weight: SampleWeight, *, by_token: bool = True) -> Floats:
    """The weight of each sequence. Refuses input on which no measure is defined."""
    weights = check_sample_weight(sample_weight, len(truth.lengths))
    if not truth.flat:
        raise ValueError(f"{truth.name} has no tokens, so there is nothing to score.")
    if not (weights[truth.lengths > 0] if by_token else weights).any():
        raise ValueError("sample_weight is zero for every token, so there is nothing to score.")
    return weights


def read_pair(
    y_true: LabelSequences, y_pred: LabelSequences, *, same_labels: bool = True
) -> tuple[RawLabels, RawLabels]:
    truth, predicted = read_labelling(y_true, "y_true"), read_labelling(y_pred, "y_pred")
    check_same_lengths(truth.lengths, predicted.lengths, ("y_true", "y_pred"))
    if same_labels:
        truth.check_comparable(predicted.distinct, "y_pred")
    return truth, predicted


def read_labels(labels: Iterable[Label]) -> Labels:
    """The `labels` argument."""
    if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list of labels, not {describe(labels)}.")
    chosen = list(map(as_builtin, labels))
    are_single = all(isinstance(label, Hashable) and not is_partial(label) for label in chosen)
    if not chosen or not are_single or len(set(chosen)) < len(chosen):
        raise ValueError(f"labels must hold one or more labels, each once, not {describe(chosen)}.")
    return Labels.in_order(chosen) if isinstance(labels, Set) else Labels(chosen)


AVERAGES = ("micro", "macro", "weighted")
Score = float | Floats


class Counts(NamedTuple):
    """Weighted counts for each label."""

    labels: list[Any]
    correct: Floats
    true: Floats
    predicted: Floats

    def precision(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.predicted, average)

    def recall(self, average: str | None) -> Score:
        return self._ratio(self.correct, self.true, average)

    def f1(self, average: str | None) -> Score:
        return self._ratio(2 * self.correct, self.true + self.predicted, average)

    def _ratio(self, part: Floats, whole: Floats, average: str | None) -> Score:
        check_option("average", average, (*AVERAGES, None))
        if average == "micro":
            return float(_divide(part.sum(), whole.sum()))
        ratios = _divide(part, whole)
        if average is None:
            return ratios
        weights = self.true if average == "weighted" else np.ones(len(ratios))
        return float(_divide((ratios * weights).sum(), weights.sum()))


def _divide(part: Floats | float, whole: Floats | float) -> Floats:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0)


def tally(codes: NDArray[np.integer], weights: Floats, size: int) -> Floats:
    """The summed weight of each code below `size`; -1 is not counted."""
    return np.bincount(codes + 1, weights, size + 1)[1:].astype(np.float64)


Function = TypeVar("Function", bound=Callable[..., Any])

_PARTS = {
    "y": """y_true, y_pred : list of sequences of labels
    The right and the predicted label of each token.""",
    "sample_weight": """sample_weight : array-like of shape (n_sequences,), optional
    How much each sequence counts.""",
    "average": """average : {"micro", "macro", "weighted", None}
    Pool the counts of all labels, take the mean over labels, weight that mean by each label's support,
    or give one score for each label.""",
    "labels": """labels : list, optional
    The labels to count, in order. By default all that occur in `y_true` or `y_pred`, sorted.""",
    "types": """labels : list of str, optional
    The span types to count, such as ``["PER", "LOC"]``, in order. By default all that occur, sorted.""",
    "scheme": """scheme : {"bio", "iob2", "iob1", "ioe2", "bioes", "iobes", "bilou", "bmes", "io"}, optional
    Count only spans that are well formed in this scheme. By default conlleval's rules hold: tags of any
    scheme are read, and a stray ``I-`` tag starts a span. Bare labels such as ``PER`` need "io", in which
    a run of one label is a span.""",
    "score": """float or ndarray of shape (n_labels,)
    An array if `average` is None. A score with nothing to divide by is 0.""",
    "report_options": """digits : int, default=4
    Decimal places in the text.
output_dict : bool, default=False
    Return a dict instead of text.""",
    "report": """str or dict
    A row for each label, then ``"micro avg"``, ``"macro avg"`` and ``"weighted avg"``. In the dict, each
    row maps ``"precision"``, ``"recall"``, ``"f1-score"`` and ``"support"`` to a number.""",
}


def shared_docs(function: Function) -> Function:
    """Replace each docstring line of the form ``{name}`` by the description of that name."""
    lines = []
    for line in (function.__doc__ or "").split("\n"):
        indent, brace, name = line.partition("{")
        is_slot = brace and not indent.strip()
        lines += [indent + part for part in _PARTS[name[:-1]].split("\n")] if is_slot else [line]
    function.__doc__ = "\n".join(lines)
    return function
