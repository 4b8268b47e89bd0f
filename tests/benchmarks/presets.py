"""Print what the presets score with default CRF parameters.

    python tests/benchmarks/presets.py CORPORA [--split dev] [TASK ...]

CORPORA is the folder that holds conll2000, conll2002, ewt and twpos. Tune on the dev split only.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer, metrics
from skcrf.datasets import read_conll, read_conllu


class Task(NamedTuple):
    preset: str
    files: tuple[str, str | None, str]  # train, dev and test
    read: Callable
    by_spans: bool


TASKS = {
    "chunk": Task("chunk", ("conll2000/train.txt", None, "conll2000/test.txt"), read_conll, True),
    "ner": Task(
        "ner",
        ("conll2002/esp.train", "conll2002/esp.testa", "conll2002/esp.testb"),
        lambda path: read_conll(path, columns=0),
        True,
    ),
    "ewt": Task(
        "pos",
        ("ewt/en_ewt-ud-train.conllu", "ewt/en_ewt-ud-dev.conllu", "ewt/en_ewt-ud-test.conllu"),
        lambda path: read_conllu(path, label="xpos"),
        False,
    ),
    "tweets": Task("pos", ("twpos/oct27.train", "twpos/oct27.dev", "twpos/oct27.test"), read_conll, False),
}


def load(task, corpora, split):
    """The training data and the split. A corpus without a dev split gives up its last fifth of train."""
    train, dev, test = task.files
    X, y = task.read(corpora / train)
    if split == "dev" and dev is None:
        cut = len(X) * 4 // 5
        return X[:cut], y[:cut], X[cut:], y[cut:]
    return X, y, *task.read(corpora / (dev if split == "dev" else test))


def score(task, data, templates=None, **parameters):
    """Span F1 or token accuracy, in percent."""
    X, y, X_held_out, y_held_out = data
    tagger = make_pipeline(TemplateVectorizer(templates or task.preset), CRF(**parameters)).fit(X, y)
    if task.by_spans:
        return 100 * metrics.span_f1_score(y_held_out, tagger.predict(X_held_out))
    return 100 * tagger.score(X_held_out, y_held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; all by default")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_intermixed_args()
    for name in arguments.tasks or TASKS:
        task = TASKS[name]
        data = load(task, arguments.corpora, arguments.split)
        scores = (f"{preset} {score(task, data, preset):.2f}" for preset in (task.preset, "default"))
        print(f"{name:7}{'span F1' if task.by_spans else 'accuracy':9}", *scores, sep="  ", flush=True)


if __name__ == "__main__":
    main()
