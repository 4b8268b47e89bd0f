"""The spans that a model finds in tokenised texts, in characters."""

from collections.abc import Collection

from .._features.text.spans import TextSpan, in_characters
from .._features.text.tokenizers import Words
from .._utils import ParameterError, check_number, check_same_lengths
from .._utils.types import Sequences
from .labeller import Labeller, ProbabilisticLabeller
from .spans import lengths_of, read_tags

MIN_THRESHOLD = 1e-6  # near 0, a text of n tokens has n² / 2 spans of each type


def scheme_of(labeller: Labeller, types: Collection[str]) -> str | None:
    """For `spans_in_texts`, with a labeller that learnt spans of these types."""
    return "io" if set(labeller._model.labels.values) <= {"O", *types} else None


def spans_in_texts(
    labeller: Labeller, sequences: list[Words], X: Sequences, scheme: str | None, threshold: float | None
) -> list[list[TextSpan]]:
    """`X` has the features of the `sequences`. `scheme` is "io" if the labels are bare, or else None."""
    check_same_lengths(lengths_of(sequences), lengths_of(X), ("the text", "the tagger's features"))
    if threshold is None:
        return in_characters(sequences, labeller.predict_spans(X, scheme=scheme))
    check_number("threshold", threshold, MIN_THRESHOLD, 1)
    if not isinstance(labeller, ProbabilisticLabeller):
        raise ParameterError(f"A threshold needs probabilities, and a {labeller._kind} has none.")
    lattices = labeller._lattices(X)
    found, probabilities = lattices.spans_above(
        float(threshold), read_tags(labeller._model.labels.values, scheme)
    )
    return in_characters(sequences, found.by_sequence(lattices.offsets, probabilities.tolist()))
