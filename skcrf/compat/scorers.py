"""The scorers of ``sklearn_crfsuite.scorers``, for the ``scoring`` parameter of scikit-learn."""

from ..metrics import sequence_accuracy_scorer as sequence_accuracy, token_accuracy_scorer as flat_accuracy

__all__ = ["flat_accuracy", "sequence_accuracy"]
