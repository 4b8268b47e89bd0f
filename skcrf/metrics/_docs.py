"""Parameter descriptions that several measures share."""

from collections.abc import Callable
from typing import Any, TypeVar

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
