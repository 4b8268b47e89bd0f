"""The measures that suit a set of labels."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from .. import metrics
from .._core import are_span_tags, is_span_tag
from .._utils.types import Label
from ..datasets._conllu import check_filled
from ._console import print_table
from ._data_file import FileLayout
from ._doubts import LabelTally

_KEYED_TAG = re.compile(r"(\w+)=[BI]-")


def check_labelled(y: list[Any], layout: FileLayout, name: str) -> None:
    if not any(y):
        raise ValueError(f"{name} has no tokens.")
    if layout.format == "conllu":
        check_filled(y, layout.label, name)


def why_no_spans(tally: LabelTally, predicted: Iterable[Any] = ()) -> str:
    """For labels that `are_span_tags` has turned down."""
    if strays := tally.strays():
        return f"some labels fit no tag scheme: {tally.describe(strays)}."
    if all(isinstance(label, int) for label in tally.counts):
        return "the labels are integers. --label-names O,B-PER,... names them."
    odd = [label for label in chain(tally.counts, predicted) if not is_span_tag(label)]
    if not odd:
        return "every label is O."
    if keyed := next(filter(None, (_KEYED_TAG.search(str(label)) for label in odd)), None):
        return f"the labels are whole fields, such as {keyed.string!r}. For one key, give --label misc:{keyed[1]}."
    owner = "the" if odd[0] in tally.counts else "the model's"
    return f"{owner} label {odd[0]!r} is no span tag. If each run of one label is a span, give --scheme io."


def measure(
    y_true: Sequence[Sequence[Label]], y_pred: Sequence[Sequence[Label]], scheme: str | None = None
) -> dict[str, Any]:
    """The totals, and a report for each span type if the labels mark spans, or else for each label."""
    scores: dict[str, Any] = {
        "sequences": len(y_true),
        "tokens": sum(map(len, y_true)),
        "token_accuracy": metrics.token_accuracy_score(y_true, y_pred),
        "sequence_accuracy": metrics.sequence_accuracy_score(y_true, y_pred),
    }
    if not (scheme or are_span_tags(set(chain.from_iterable(chain(y_true, y_pred))))):
        return scores | {"labels": metrics.token_report(y_true, y_pred, output_dict=True)}
    return scores | _span_scores(metrics.span_report(y_true, y_pred, scheme=scheme, output_dict=True))


def measure_offsets(true: Sequence[Any], found: Sequence[Any]) -> dict[str, Any]:
    """For each text's spans in characters. A text is right if all its spans are."""
    scores = {"texts": len(true), "text_accuracy": metrics.offset_accuracy_score(true, found)}
    return scores | _span_scores(metrics.offset_report(true, found, output_dict=True))


def _span_scores(report: dict[str, Any]) -> dict[str, Any]:
    totals = zip(("span_precision", "span_recall", "span_f1"), report["micro avg"].values(), strict=False)
    return dict(totals) | {"spans": report}


def print_scores(scores: dict[str, Any]) -> None:
    *totals, (_, report) = scores.items()
    print_table(
        (
            name.replace("_", " ").replace("f1", "F1"),
            f"{value:,}" if isinstance(value, int) else f"{value:.4f}",
        )
        for name, value in totals
    )
    rows = [["", "precision", "recall", "F1", "support"]]
    for name, row in report.items():
        *shares, support = row.values()
        rows.append([name, *(f"{share:.4f}" for share in shares), f"{support:,.0f}"])
    print()
    print_table(rows)
