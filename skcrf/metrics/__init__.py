"""Measures of labelled sequences: by token, by sequence and by span, each with a scorer."""

from types import FunctionType

from ._offsets import (
    offset_accuracy_score,
    offset_accuracy_scorer,
    offset_f1_score,
    offset_f1_scorer,
    offset_precision_score,
    offset_precision_scorer,
    offset_recall_score,
    offset_recall_scorer,
    offset_report,
)
from ._reports import span_report, token_report
from ._scorers import (
    many_to_one_accuracy_scorer,
    neg_log_loss_scorer,
    sequence_accuracy_scorer,
    span_f1_scorer,
    span_precision_scorer,
    span_recall_scorer,
    token_accuracy_scorer,
    token_f1_scorer,
    token_precision_scorer,
    token_recall_scorer,
)
from ._span_scores import (
    convert_scheme,
    extract_spans,
    span_f1_score,
    span_precision_score,
    span_recall_score,
)
from ._token_scores import (
    confusion_matrix,
    log_loss,
    many_to_one_accuracy_score,
    sequence_accuracy_score,
    token_accuracy_score,
    token_f1_score,
    token_precision_score,
    token_recall_score,
)

__all__ = [
    "confusion_matrix",
    "convert_scheme",
    "extract_spans",
    "log_loss",
    "many_to_one_accuracy_score",
    "many_to_one_accuracy_scorer",
    "neg_log_loss_scorer",
    "offset_accuracy_score",
    "offset_accuracy_scorer",
    "offset_f1_score",
    "offset_f1_scorer",
    "offset_precision_score",
    "offset_precision_scorer",
    "offset_recall_score",
    "offset_recall_scorer",
    "offset_report",
    "sequence_accuracy_score",
    "sequence_accuracy_scorer",
    "span_f1_score",
    "span_f1_scorer",
    "span_precision_score",
    "span_precision_scorer",
    "span_recall_score",
    "span_recall_scorer",
    "span_report",
    "token_accuracy_score",
    "token_accuracy_scorer",
    "token_f1_score",
    "token_f1_scorer",
    "token_precision_score",
    "token_precision_scorer",
    "token_recall_score",
    "token_recall_scorer",
    "token_report",
]

# A scorer's pickle names its measure by this path.
for _name in __all__:
    if isinstance(globals()[_name], FunctionType):
        globals()[_name].__module__ = __name__
