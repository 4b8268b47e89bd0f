"""Out-of-fold probabilities, and the training labels that they call into doubt."""

from ._label_errors import LabelError, find_label_errors
from ._out_of_fold import cross_val_predict_proba

__all__ = ["LabelError", "cross_val_predict_proba", "find_label_errors"]
