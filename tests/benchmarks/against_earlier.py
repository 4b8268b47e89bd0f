"""Training and decoding beside an earlier version of skcrf, which is built in place in another folder.

python tests/benchmarks/against_earlier.py FOLDER [JOB ...] [--repeats 3] [--long 15]

Each run is a fresh process, and the two versions take turns. A ratio is the earlier version's median time over
this one's. A run of the earlier version whose slowest fit takes over --long seconds is not repeated, and its
row is marked with *. Memory is the process's peak, on Linux. SKCRF_KERNELS=avx2 applies to both versions in any
job; "ner", "chunk" and "pos" always have a row for it. "transitions" runs this version alone.

The folder that SKCRF_DATA names needs ud/hu_szeged-ud-*.conllu for "morphology" and "observed",
anystyle/core.xml for "edges", and conll2000/train.txt for "dask".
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
from skcrf._core.kernels import AVAILABLE

DATA = Path(os.environ.get("SKCRF_DATA", "."))
FROM_DICTS = "ner", "chunk", "pos"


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
    times = {"one thread": seconds(fit, 1), "two threads": seconds(fit, 2)}
    if "avx2" in AVAILABLE and "SKCRF_KERNELS" not in os.environ:
        os.environ["SKCRF_KERNELS"] = "avx2"
        times["one thread, AVX2"] = seconds(fit, 1)
    return times, ""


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


def seconds_per_iteration(model, X, y, n_iterations=10):
    clock = []
    CRF._report = lambda *_: clock.append(time.perf_counter())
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
    templates, times = ["ner", "word[-1..1].suffix(1)", "word[0].prefix(1)", "position"], {}
    for name, more in ("without", None), ("with", ["word[-1].suffix(1)", "word[-1..0].short_shape"]):
        matrix = TemplateVectorizer(templates, edge_templates=more).fit_transform(X)
        times[f"an iteration {name} them"] = seconds_per_iteration(CRF(), matrix, y)
    without, with_them = times.values()
    return times, f"an iteration costs {with_them / without:.2f} times as much with them"


def dask():
    """Ten copies of the chunking data, on one worker with one thread."""
    import cluster

    with cluster.workers(1) as client:
        _, ends = cluster.fit(cluster.ten_copies(str(DATA / "conll2000/train.txt")), max_iter=4)
        (megabytes,) = client.run(peak_megabytes).values()
    times = {"set-up and first iteration": ends[0], "a later iteration": np.median(np.diff(ends))}
    return times, f"and {megabytes:.0f} MB on the worker"


def print_transitions():
    """Random data in which each label has 2, 8 or 32 followers, and only those pairs have weights; or all do."""
    random = np.random.default_rng(0)
    print("| Labels | Transitions with a weight | An iteration, for each token |")
    for n_labels in 50, 200, 1000:
        for n_followers in 2, 8, 32, None:
            followers = random.integers(n_labels, size=(n_labels, n_followers or 2))
            y = random.integers(n_labels, size=(1024, 20))
            for t in range(1, 20):
                y[:, t] = followers[y[:, t - 1], random.choice(followers.shape[1], len(y))]
            X = [[{"word": str(label // 2)} for label in labels] for labels in y]
            each = seconds_per_iteration(CRF(all_possible_transitions=n_followers is None), X, y, 4)
            n_pairs = len(np.unique(y[:, :-1] * n_labels + y[:, 1:])) if n_followers else n_labels**2
            print(f"| {n_labels:,} | {n_pairs:,} | {1e6 * each / y.size:.2f} µs |", flush=True)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


JOBS = {
    **{name: partial(to_crfsuites_objective, name) for name in FROM_DICTS},
    **{f"preset-{name}": partial(with_preset, name) for name in presets.TASKS},
    "observed": partial(morphology, all_possible_transitions=False),
    "morphology": morphology,
    "edges": edges,
    "dask": dask,
}


def run_in(folder, job):
    command = [sys.executable, __file__, "--here", job]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def compare(earlier, job, repeats, long):
    """Print the job's rows, and return the ratio of each."""
    old, new, ratios = [], [], {}
    for _ in range(repeats):
        if not old or max(old[0]["times"].values()) <= long:
            old.append(run_in(earlier, job))
        new.append(run_in(Path(skcrf.__file__).parents[1], job))
    for work in new[0]["times"]:
        before, now = (statistics.median(run["times"][work] for run in runs) for runs in (old, new))
        ratios[work], mark = before / now, "*" if len(old) < repeats else ""
        print(f"| {job} | {work} | {before:.3g} s{mark} | {now:.3g} s | {before / now:.2f}× |")
    for name, run in ("earlier", old[0]), ("now", new[0]):
        print(f"  {name}: {run['megabytes']:.0f} MB {run['note']}", flush=True)
    return ratios


def main():
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--here"]:
        times, note = JOBS[sys.argv[2]]()
        print(json.dumps({"times": times, "note": note, "megabytes": peak_megabytes()}))
        return
    names = [*JOBS, "transitions"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--long", type=float, default=15)
    options = parser.parse_intermixed_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"there is no job {min(unknown)!r}")
    chosen = options.jobs or names
    ratios = {
        job: compare(options.earlier.resolve(), job, options.repeats, options.long)
        for job in chosen
        if job in JOBS
    }
    if ratios.keys() >= set(FROM_DICTS):
        for work in ratios["ner"]:
            mean = statistics.geometric_mean(ratios[job][work] for job in FROM_DICTS)
            print(f"| geometric mean of {', '.join(FROM_DICTS)} | {work} | | | {mean:.2f}× |")
    if "transitions" in chosen:
        print_transitions()


if __name__ == "__main__":
    main()
