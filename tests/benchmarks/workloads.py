"""Four reference jobs, as a user of sklearn-crfsuite would write them, on the corpora of skcrf.datasets.

`load(name)` gives feature dicts, labels and parameters of sklearn-crfsuite, so that both libraries solve the
same problem. The corpora are downloaded once, or read from the folder that SKCRF_DATA names.
"""

from functools import partial
from typing import NamedTuple

from skcrf import CRF, datasets


class Workload(NamedTuple):
    X_train: list
    y_train: list
    X_test: list
    y_test: list
    params: dict


CHUNK_WINDOWS = {
    (0, "w"): [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)],
    (1, "pos"): [
        (-2,),
        (-1,),
        (0,),
        (1,),
        (2,),
        (-2, -1),
        (-1, 0),
        (0, 1),
        (1, 2),
        (-2, -1, 0),
        (-1, 0, 1),
        (0, 1, 2),
    ],
}


def chunk_features(rows):
    """The 19 word and tag n-grams usual for CoNLL-2000; none is made across an edge."""
    out = [{} for _ in rows]
    for (column, field), windows in CHUNK_WINDOWS.items():
        for window in windows:
            key = "|".join(f"{field}[{offset}]" for offset in window)
            for i in range(max(0, -window[0]), min(len(rows), len(rows) - window[-1])):
                out[i][key] = "|".join(rows[i + offset][column] for offset in window)
    out[0]["BOS"] = out[-1]["EOS"] = True
    return out


def ner_features(rows):
    """Case, suffixes and tags of a word and its two neighbours."""
    out = []
    for i, row in enumerate(rows):
        token = {"bias": 1.0, "suffix2": row[0][-2:], "suffix3": row[0][-3:], "digit": row[0].isdigit()}
        for offset in (-1, 0, 1):
            if 0 <= i + offset < len(rows):
                word, tag = rows[i + offset][:2]
                token |= {
                    f"lower[{offset}]": word.lower(),
                    f"title[{offset}]": word.istitle(),
                    f"upper[{offset}]": word.isupper(),
                    f"pos[{offset}]": tag,
                    f"pos2[{offset}]": tag[:2],
                }
        out.append(token)
    out[0]["BOS"] = out[-1]["EOS"] = True
    return out


def pos_features(rows):
    """A word, its affixes and shape, and two words on either side."""
    words = [row[0] for row in rows]
    out = []
    for i, word in enumerate(words):
        lower = word.lower()
        shape = "".join(
            "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
        )
        token = {"bias": 1.0, "word": word, "shape": shape[:6]}
        for n in (1, 2, 3, 4):
            token |= {f"prefix{n}": lower[:n], f"suffix{n}": lower[-n:]}
        for offset in (-2, -1, 0, 1, 2):
            if 0 <= i + offset < len(words):
                token[f"lower[{offset}]"] = words[i + offset].lower()
        out.append(token)
    out[0]["BOS"] = out[-1]["EOS"] = True
    return out


L2 = {"c1": 0.0, "c2": 1.0}
ELASTIC = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True}


# The function that fetches a split, the features of a sentence's rows, and the parameters.
WORKLOADS = {
    "tweets": (datasets.fetch_twpos, pos_features, L2),
    "ner": (datasets.fetch_conll2002, ner_features, ELASTIC),
    "chunk": (datasets.fetch_conll2000, chunk_features, L2),
    "pos": (partial(datasets.fetch_ewt, label="xpos"), pos_features, ELASTIC),
}


def as_rows(sentences):
    """Each token as a tuple of columns, which the feature functions take."""
    return [[token if isinstance(token, tuple) else (token,) for token in tokens] for tokens in sentences]


def load(name):
    fetch, features, params = WORKLOADS[name]
    (train, y_train), (test, y_test) = fetch("train"), fetch("test")
    X_train, X_test = (list(map(features, as_rows(sentences))) for sentences in (train, test))
    return Workload(X_train, y_train, X_test, y_test, dict(params))


def same_problem(params, **more):
    transitions = params.get("all_possible_transitions", False)
    return CRF(
        c1=params["c1"],
        c2=params["c2"],
        all_possible_transitions=transitions,
        fit_boundaries=False,
        constraints=None,
        **more,
    )


class Result(NamedTuple):
    n_weights: int
    objective: float
    accuracy: float


# Where sklearn-crfsuite 0.5.0 ends, as speed.py prints it.
CRFSUITE = {
    "tweets": Result(59_314, 4520.995, 86.73),
    "ner": Result(96_120, 7166.546, 97.15),
    "chunk": Result(452_755, 13139.356, 95.96),
    "pos": Result(280_055, 13545.558, 94.43),
}
