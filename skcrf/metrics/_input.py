"""What the measures demand of their input, beyond what any labels must be."""

from collections.abc import Hashable, Iterable, Set

from .._labels import Labels, RawLabels, as_builtin, is_open
from .._utils import PLACE, InputError, check_same_lengths, check_sample_weight, describe
from .._utils.types import Floats, Label, LabelSequences, SampleWeight


def read_labelling(y: LabelSequences, name: str) -> RawLabels:
    raw = RawLabels(y, name)
    if raw.open:
        cause = f"{name}, {PLACE}: {describe(raw.open[0])} is not a label."
        hint = "Every token needs exactly one, such as a string or an integer."
        raise InputError(cause, *raw.first_place_of(raw.open[0]), hint=hint)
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
    are_single = all(isinstance(label, Hashable) and not is_open(label) for label in chosen)
    if not chosen or not are_single or len(set(chosen)) < len(chosen):
        raise ValueError(f"labels must hold one or more labels, each once, not {describe(chosen)}.")
    return Labels.in_order(chosen) if isinstance(labels, Set) else Labels(chosen)
