"""The trainer that `CRF` uses unless it is given a `trainer_cls`."""

from typing import Any

from ._trainer import Trainer

__all__ = ["LinePerIterationTrainer"]

_SHOWN = {
    "num": "Iter {:<3}",
    "time": "time={:<5.2f}",
    "loss": "loss={:<8.2f}",
    "active_features": "active={:<5}",
    "avg_precision": "precision={:.3f} ",
    "avg_recall": "recall={:.3f} ",
    "avg_f1": "F1={:.3f} ",
    "item_accuracy_float": "Acc(item/seq)={:.3f}",
    "instance_accuracy_float": "{:.3f} ",
    "feature_norm": "feature_norm={:.2f}",
}


class LinePerIterationTrainer(Trainer):
    """Prints one line for each iteration, and at the end the held-out scores of each label."""

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        print(*(form.format(info[key]) for key, form in _SHOWN.items() if key in info))

    def on_optimization_end(self, log: str) -> None:
        if scores := (self.logparser.last_iteration or {}).get("scores"):
            width = max(map(len, ["Label", *scores]))
            print(f"{'Label':<{width}}  Precision  Recall     F1  Support")
            for label, score in sorted(scores.items()):
                precision, recall, f1 = (share or 0 for share in score[3:])
                print(f"{label:<{width}}  {precision:9.3f}  {recall:6.3f}  {f1:5.3f}  {score.ref:7}")
        super().on_optimization_end(log)
