"""Print what the presets score with default CRF parameters.

    python tests/benchmarks/presets.py [--split dev] [TASK ...]

Tune on the dev split only.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer, datasets, metrics


class Task(NamedTuple):
    preset: str
    fetch: Callable
    by_spans: bool = False
    has_dev: bool = True


TASKS = {
    "chunk": Task("chunk", datasets.fetch_conll2000, by_spans=True, has_dev=False),
    "ner": Task("ner", partial(datasets.fetch_conll2002, columns=0), by_spans=True),
    "ewt": Task("pos", partial(datasets.fetch_ewt, label="xpos")),
    "tweets": Task("pos", datasets.fetch_twpos),
}


def load(task, split):
    """The training data and the split. A corpus without a dev split gives up its last fifth of train."""
    X, y = task.fetch("train")
    if split == "dev" and not task.has_dev:
        cut = len(X) * 4 // 5
        return X[:cut], y[:cut], X[cut:], y[cut:]
    return X, y, *task.fetch(split)


def score(task, data, templates=None, **parameters):
    """Span F1 or token accuracy, in percent."""
    X, y, X_held_out, y_held_out = data
    tagger = make_pipeline(TemplateVectorizer(templates or task.preset), CRF(**parameters)).fit(X, y)
    if task.by_spans:
        return 100 * metrics.span_f1_score(y_held_out, tagger.predict(X_held_out))
    return 100 * tagger.score(X_held_out, y_held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; all by default")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_intermixed_args()
    for name in arguments.tasks or TASKS:
        task = TASKS[name]
        data = load(task, arguments.split)
        scores = (f"{preset} {score(task, data, preset):.2f}" for preset in (task.preset, "default"))
        print(f"{name:7}{'span F1' if task.by_spans else 'accuracy':9}", *scores, sep="  ", flush=True)


if __name__ == "__main__":
    main()
