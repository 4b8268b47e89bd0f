"""The spans that a model finds in tokenised texts, in characters."""

from collections.abc import Collection

from .._review.confidence import read_tags
from .._text.spans import TextSpan, in_characters
from .._text.tokenizers import Words
from .._utils import ParameterError, check_number, check_same_lengths
from .._utils.types import Sequences
from .labeller import Labeller
from .probabilistic import ProbabilisticLabeller
from .words import lengths_of

LEAST_THRESHOLD = 1e-6  # near 0, a text of n tokens has n² / 2 spans of each type


def spans_in_texts(
    labeller: Labeller, sequences: list[Words], X: Sequences, types: Collection[str], threshold: float | None
) -> list[list[TextSpan]]:
    """`X` has the features of the `sequences`, and `types` are those that the labeller learnt."""
    check_same_lengths(lengths_of(sequences), lengths_of(X), ("the text", "the tagger's features"))
    labels = labeller._model.labels.values
    scheme = "io" if set(labels) <= {"O", *types} else None
    if threshold is None:
        return in_characters(sequences, labeller.predict_spans(X, scheme=scheme))
    check_number("threshold", threshold, LEAST_THRESHOLD, 1)
    if not isinstance(labeller, ProbabilisticLabeller):
        raise ParameterError(f"A threshold needs probabilities, and a {labeller._kind} has none.")
    lattices = labeller._lattices(X)
    found, probabilities = lattices.spans_above(float(threshold), read_tags(labels, scheme))
    return in_characters(sequences, found.by_sequence(lattices.offsets, probabilities.tolist()))
