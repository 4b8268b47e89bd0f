"""The measures that suit a set of labels."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from .. import metrics
from .._labels import parse_tag
from .._utils.types import Label
from ._console import print_table
from ._data_file import FileLayout


def are_span_tags(labels: Collection[Any]) -> bool:
    try:
        return any(prefix != "O" for prefix, _ in list(map(parse_tag, labels)))
    except ValueError:
        return False


def check_labelled(y: list[Any], layout: FileLayout, name: str) -> None:
    if not any(y):
        raise ValueError(f"{name} has no tokens.")
    if layout.format == "conllu" and all(label == "_" for label in chain.from_iterable(y)):
        raise ValueError(
            f"{name} has no {layout.label} labels: that field is '_' throughout. Choose a --label."
        )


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
    report = metrics.span_report(y_true, y_pred, scheme=scheme, output_dict=True)
    totals = zip(("span_precision", "span_recall", "span_f1"), report["micro avg"].values(), strict=False)
    return scores | dict(totals) | {"spans": report}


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
