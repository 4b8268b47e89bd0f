"""Measures of labelled sequences: by token, by sequence and by span, each with a scorer."""

from types import FunctionType as _FunctionType

from .._predict.mistakes import offset_errors as offset_errors, offset_errors_html as offset_errors_html
from ._offsets import (
    neg_offset_leak_rate_scorer as neg_offset_leak_rate_scorer,
    offset_accuracy_score as offset_accuracy_score,
    offset_accuracy_scorer as offset_accuracy_scorer,
    offset_confusion_matrix as offset_confusion_matrix,
    offset_f1_score as offset_f1_score,
    offset_f1_scorer as offset_f1_scorer,
    offset_leak_rate as offset_leak_rate,
    offset_precision_score as offset_precision_score,
    offset_precision_scorer as offset_precision_scorer,
    offset_recall_score as offset_recall_score,
    offset_recall_scorer as offset_recall_scorer,
    offset_report as offset_report,
)
from ._scorers import (
    many_to_one_accuracy_scorer as many_to_one_accuracy_scorer,
    neg_log_loss_scorer as neg_log_loss_scorer,
    sequence_accuracy_scorer as sequence_accuracy_scorer,
    span_f1_scorer as span_f1_scorer,
    span_precision_scorer as span_precision_scorer,
    span_recall_scorer as span_recall_scorer,
    token_accuracy_scorer as token_accuracy_scorer,
    token_f1_scorer as token_f1_scorer,
    token_precision_scorer as token_precision_scorer,
    token_recall_scorer as token_recall_scorer,
)
from ._span_scores import (
    convert_scheme as convert_scheme,
    extract_spans as extract_spans,
    span_f1_score as span_f1_score,
    span_precision_score as span_precision_score,
    span_recall_score as span_recall_score,
    span_report as span_report,
)
from ._token_scores import (
    confusion_matrix as confusion_matrix,
    log_loss as log_loss,
    many_to_one_accuracy_score as many_to_one_accuracy_score,
    sequence_accuracy_score as sequence_accuracy_score,
    token_accuracy_score as token_accuracy_score,
    token_f1_score as token_f1_score,
    token_precision_score as token_precision_score,
    token_recall_score as token_recall_score,
    token_report as token_report,
)

__all__ = sorted(name for name in dir() if not name.startswith("_"))

# A scorer's pickle names its measure by module, so each measure is given this public one.
for _name in __all__:
    if isinstance(globals()[_name], _FunctionType):
        globals()[_name].__module__ = __name__
