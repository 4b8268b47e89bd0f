"""Training and decoding beside an earlier version of skcrf, which is built in place in another folder.

python tests/benchmarks/against_earlier.py FOLDER [JOB ...] [--repeats 3]

Each run is a fresh process, and the two versions take turns. A ratio is the earlier version's median time over
this one's. The jobs "morphology", "observed" and "edges" need ud/hu_szeged-ud-*.conllu and anystyle/core.xml
in the folder that SKCRF_DATA names. Memory is the process's peak, on Linux.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import presets
import workloads
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf import CRF, TemplateVectorizer, datasets

DATA = Path(os.environ.get("SKCRF_DATA", "."))


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def to_crfsuites_objective(name):
    """The time until the objective is within 0.01% of the one at which CRFsuite ends."""

    class Reached(Exception):
        pass

    def stop_at_target(_, __, loss):
        if loss <= 1.0001 * workloads.CRFSUITE[name].objective:
            raise Reached

    def fit(n_jobs):
        try:
            workloads.same_problem(data.params, n_jobs=n_jobs).fit(data.X_train, data.y_train)
        except Reached:
            return
        raise RuntimeError("The fit did not reach CRFsuite's objective.")

    data, CRF._report = workloads.load(name), stop_at_target
    return {"one thread": seconds(fit, 1), "two threads": seconds(fit, 2)}, ""


def to_its_own_stop(X, y, X_test, y_test, preset, **parameters):
    model = make_pipeline(TemplateVectorizer(preset), CRF(**parameters))
    times = {"fit": seconds(model.fit, X, y)}
    matrix = model[0].transform(X_test)
    times["predict"] = statistics.median(seconds(model[1].predict, matrix) for _ in range(5))
    accuracy = 100 * model.score(X_test, y_test)
    return times, f"objective {model[1].loss_curve_[-1]:.3f}, accuracy {accuracy:.2f}"


def with_preset(name):
    return to_its_own_stop(*presets.load(presets.TASKS[name], "test"), presets.TASKS[name].preset)


def morphology(**parameters):
    """Hungarian, with 444 labels."""

    def read(split):
        rows, _ = datasets.read_conllu(
            DATA / f"ud/hu_szeged-ud-{split}.conllu", None, columns=["form", "upos", "feats"]
        )
        return [[row[0] for row in s] for s in rows], [[f"{row[1]}|{row[2]}" for row in s] for s in rows]

    return to_its_own_stop(*read("train"), *read("test"), "pos", **parameters)


def seconds_per_iteration(model, X, y):
    clock = []
    CRF._report = lambda *_: clock.append(time.perf_counter())
    model.set_params(max_iter=12, tol=None).fit(X, y)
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
    templates, times = ["ner", "word[-1..1].suffix(1)", "word[0].prefix(1)", "position"], {}
    for name, more in ("without", None), ("with", ["word[-1].suffix(1)", "word[-1..0].short_shape"]):
        matrix = TemplateVectorizer(templates, edge_templates=more).fit_transform(X)
        times[f"an iteration {name} them"] = seconds_per_iteration(CRF(), matrix, y)
    return times, ""


def transitions():
    """Random data in which each label has 2, 8 or 32 followers, and only those pairs have weights; or all do."""
    random, times = np.random.default_rng(0), {}
    for n_labels in 50, 200, 1000:
        for n_followers in 2, 8, 32, None:
            followers = random.integers(n_labels, size=(n_labels, n_followers or 2))
            y = random.integers(n_labels, size=(80_000 // n_labels // 20 * 5, 20))
            for t in range(1, 20):
                y[:, t] = random.choice(followers.shape[1], len(y))
                y[:, t] = followers[y[:, t - 1], y[:, t]]
            X = [[{"word": str(label // 2)} for label in labels] for labels in y]
            model = CRF(all_possible_transitions=n_followers is None)
            each = seconds_per_iteration(model, X, y)
            times[f"{n_labels} labels, {n_followers or 'all'} followers, a million tokens"] = (
                1e6 * each / y.size
            )
    return times, ""


JOBS = {
    **{name: partial(to_crfsuites_objective, name) for name in ("ner", "chunk", "pos")},
    **{f"preset-{name}": partial(with_preset, name) for name in presets.TASKS},
    "observed": partial(morphology, all_possible_transitions=False),
    "morphology": morphology,
    "edges": edges,
    "transitions": transitions,
}


def run_in(folder, job):
    command = [sys.executable, __file__, "--here", job]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def compare(earlier, job, repeats):
    folders = earlier, Path(skcrf.__file__).parents[1]
    old, new = zip(*([run_in(folder, job) for folder in folders] for _ in range(repeats)), strict=True)
    for work in new[0]["times"]:
        before, now = (statistics.median(run["times"][work] for run in runs) for runs in (old, new))
        print(f"| {job} | {work} | {before:.3g} s | {now:.3g} s | {before / now:.2f}× |")
    for name, run in ("earlier", old[0]), ("now", new[0]):
        print(f"  {name}: {run['megabytes']:.0f} MB {run['note']}", flush=True)


def main():
    if sys.argv[1:2] == ["--here"]:
        warnings.simplefilter("ignore")
        times, note = JOBS[sys.argv[2]]()
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(json.dumps({"times": times, "note": note, "megabytes": megabytes}))
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_intermixed_args()
    for job in options.jobs or JOBS:
        compare(options.earlier.resolve(), job, options.repeats)


if __name__ == "__main__":
    main()
