"""What many labels, and edge features, cost in training.

python tests/benchmarks/transitions.py [morphology] [followers] [edges]

The folder that SKCRF_DATA names needs ud/hu_szeged-ud-*.conllu for "morphology", and anystyle/core.xml for "edges".
"""

import os
import sys
import time
import warnings
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer, datasets

DATA = Path(os.environ.get("SKCRF_DATA", "."))


def morphology():
    """Hungarian, with 444 labels."""

    def read(split):
        rows, _ = datasets.read_conllu(
            DATA / f"ud/hu_szeged-ud-{split}.conllu", None, columns=["form", "upos", "feats"]
        )
        return [[row[0] for row in s] for s in rows], [[f"{row[1]}|{row[2]}" for row in s] for s in rows]

    training, test = read("train"), read("test")
    for all_transitions in True, False:
        model = make_pipeline(TemplateVectorizer("pos"), CRF(all_possible_transitions=all_transitions))
        start = time.perf_counter()
        model.fit(*training)
        seconds, accuracy = time.perf_counter() - start, 100 * model.score(*test)
        print(
            f"| all_possible_transitions={all_transitions} | {seconds:.1f} s | {accuracy:.1f} |", flush=True
        )


def seconds_per_iteration(model, X, y, n_iterations=10):
    clock = []
    with mock.patch.object(CRF, "_report", lambda *_: clock.append(time.perf_counter())):
        model.set_params(max_iter=n_iterations, tol=None).fit(X, y)
    return float(np.median(np.diff(clock)))


def edges():
    """Citations, with edge features on the last character and the shapes, and without."""
    tokens = [
        [
            (word, ("I-" if i else "B-") + field.tag)
            for field in fields
            for i, word in enumerate((field.text or "").split())
        ]
        for fields in ElementTree.parse(DATA / "anystyle/core.xml").getroot()
    ]
    X, y = ([[token[column] for token in each] for each in tokens] for column in (0, 1))
    templates, times = ["ner", "word[-1..1].suffix(1)", "word[0].prefix(1)", "position"], []
    for more in None, ["word[-1].suffix(1)", "word[-1..0].short_shape"]:
        matrix = TemplateVectorizer(templates, edge_templates=more).fit_transform(X)
        times.append(seconds_per_iteration(CRF(), matrix, y))
    without, with_them = times
    print(f"An iteration takes {with_them / without:.2f} times as long with edge features.")


def followers():
    """Random data in which each label has 2, 8 or 32 followers, and only those pairs have weights; or all do."""
    random = np.random.default_rng(0)
    print("| Labels | Transitions with a weight | An iteration, for each token |")
    for n_labels in 50, 200, 1000:
        for n_followers in 2, 8, 32, None:
            successors = random.integers(n_labels, size=(n_labels, n_followers or 2))
            y = random.integers(n_labels, size=(1024, 20))
            for t in range(1, 20):
                y[:, t] = successors[y[:, t - 1], random.choice(successors.shape[1], len(y))]
            X = [[{"word": str(label // 2)} for label in labels] for labels in y]
            each = seconds_per_iteration(CRF(all_possible_transitions=n_followers is None), X, y, 4)
            n_pairs = len(np.unique(y[:, :-1] * n_labels + y[:, 1:])) if n_followers else n_labels**2
            print(f"| {n_labels:,} | {n_pairs:,} | {1e6 * each / y.size:.2f} µs |", flush=True)


JOBS = {job.__name__: job for job in (morphology, followers, edges)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
