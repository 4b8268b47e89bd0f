"""Tables of precision, recall and F1 for each label."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._utils import check_flags, check_number, printable
from .._utils.types import Label, LabelSequences, SampleWeight
from ._counts import AVERAGES, Counts, shared_docs
from ._span_scores import count_spans
from ._token_scores import count_tokens

_COLUMNS = ("precision", "recall", "f1-score", "support")


@shared_docs
def token_report(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
    digits: int = 4,
    output_dict: bool = False,
) -> Any:
    """Token precision, recall and F1 for each label. Over all labels, the micro average is the accuracy.

    Parameters
    ----------
    {y}
    {labels}
    {sample_weight}
    {report_options}

    Returns
    -------
    {report}
    """
    return _report(count_tokens(y_true, y_pred, labels, sample_weight), digits, output_dict)


@shared_docs
def span_report(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    labels: Iterable[Label] | None = None,
    scheme: str | None = None,
    sample_weight: SampleWeight = None,
    digits: int = 4,
    output_dict: bool = False,
) -> Any:
    """Span precision, recall and F1 for each span type.

    Parameters
    ----------
    {y}
    {types}
    {scheme}
    {sample_weight}
    {report_options}

    Returns
    -------
    {report}
    """
    return _report(count_spans(y_true, y_pred, labels, scheme, sample_weight), digits, output_dict)


def _report(counts: Counts, digits: int, output_dict: bool) -> str | dict[Any, dict[str, float]]:
    check_number("digits", digits, 0, 17, integer=True)
    check_flags(output_dict=output_dict)
    measures = (counts.precision, counts.recall, counts.f1)
    names = [*counts.labels, *(f"{average} avg" for average in AVERAGES)]
    rows = np.column_stack([*(measure(None) for measure in measures), counts.true]).tolist()
    rows += [[*(measure(average) for measure in measures), float(counts.true.sum())] for average in AVERAGES]
    if not output_dict:
        return _as_text(names, rows, digits)
    if len(set(names)) < len(names):
        raise ValueError("A label has the name of an average, such as 'micro avg'. Use output_dict=False.")
    return {name: dict(zip(_COLUMNS, row, strict=True)) for name, row in zip(names, rows, strict=True)}


def _as_text(names: list[Any], rows: list[list[float]], digits: int) -> str:
    table = [["", *_COLUMNS]]
    for name, (*scores, support) in zip(map(str, names), rows, strict=True):
        shown = name if name and name.isprintable() else f"'{printable(name)}'"
        table.append([shown, *(f"{score:.{digits}f}" for score in scores), f"{round(support, digits):.15g}"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *lines = ("  ".join(map(str.rjust, row, widths)) for row in table)
    return "\n".join([header, "", *lines[: -len(AVERAGES)], "", *lines[-len(AVERAGES) :]]) + "\n"
