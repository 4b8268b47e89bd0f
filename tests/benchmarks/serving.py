"""Starting and tagging, beside an earlier version of skcrf that is built in place in another folder.

python tests/benchmarks/serving.py FOLDER [JOB ...] [--repeats 3]

Each run is a fresh process, and the two versions take turns on the same model files. A ratio is the earlier
version's median time over this one's. Memory is a process's peak, on Linux.
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import presets
import workloads
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf import CRF, Tagger, TemplateVectorizer, datasets

HERE = Path(skcrf.__file__).parents[1]
LINE = "La ONU abre una oficina en Lima ."
PRESET_TASKS = {"default": "ner", "ner": "ner", "chunk": "chunk", "pos": "ewt"}


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def run(version, *arguments):
    """The seconds, the peak megabytes and the output of a Python process."""
    # A small process starts it, since Linux lets a child inherit its parent's peak.
    starter = """if True:
        import os, subprocess, sys, time
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *sys.argv[1:]]).pid, 0)
        print(time.perf_counter() - start, usage.ru_maxrss / 1000)
        sys.exit(bool(status))"""
    environment = os.environ | {"PYTHONPATH": str(version)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    printed = subprocess.check_output([sys.executable, "-c", starter, *arguments], env=environment, text=True)
    *output, last = printed.splitlines()
    return *map(float, last.split()), output


def in_turns(commands, repeats):
    """For each (version, *arguments), its median seconds and megabytes."""
    runs = [[run(*command)[:2] for command in commands] for _ in range(repeats)]
    return np.median(runs, axis=0).tolist()


def start(earlier, repeats):
    X, y = datasets.fetch_conll2002("train", columns=0)
    model = make_pipeline(TemplateVectorizer("ner"), CRF(c1=0.03, c2=0.1)).fit(X, y)
    skcrf.save(model, "small.skcrf")
    data = workloads.load("ner")
    crf = CRF(c1=0.3, fit_boundaries=False).fit(data.X_train, data.y_train)
    skcrf.io.write_crfsuite(crf, "small.crfsuite")
    Path("line.txt").write_text(LINE + "\n", encoding="utf-8")
    print(*(f"{name}: {os.path.getsize(name) / 1e6:.2f} MB" for name in ("small.skcrf", "small.crfsuite")))
    tag = f".load('small.skcrf').predict([{LINE.split()}])"
    by_compat = (
        "from skcrf import compat; tagger = compat.Tagger(); tagger.open('small.crfsuite'); "
        f"tagger.tag({data.X_test[0]})"
    )
    command = ["-m", "skcrf", "tag", "small.skcrf", "line.txt", "--format", "text", "-q"]
    for name, before, now in [
        (
            "Python",
            ["-c", f"import skcrf; skcrf{tag}"],
            ["-c", f"from skcrf.runtime import *; Predictor{tag}"],
        ),
        ("skcrf tag", command, command),
        ("compat.Tagger", ["-c", by_compat], ["-c", by_compat]),
    ]:
        commands = [(HERE, "-c", "import numpy"), (earlier, *before), (HERE, *now)]
        numpy, old, new = in_turns(commands, 3 * repeats)
        cells = (f"{time:.3f} s ({time / numpy[0]:.1f} × NumPy), {size:.0f} MB" for time, size in (old, new))
        print(f"| start: {name} |", " | ".join(cells), f"| {old[0] / new[0]:.1f}× |", flush=True)


def save_preset(preset):
    if not os.path.exists(f"{preset}.skcrf"):
        X, y, X_test, _ = presets.load(presets.TASKS[PRESET_TASKS[preset]], "test")
        skcrf.save(
            make_pipeline(TemplateVectorizer(preset), CRF(n_jobs=2)).fit(X, y).set_params(crf__n_jobs=1),
            f"{preset}.skcrf",
        )
        Path(f"{preset}.pickle").write_bytes(pickle.dumps(X_test))


def time_tagging(preset):
    """First sight is a test split in a model that was just loaded."""
    X, runs = pickle.loads(Path(f"{preset}.pickle").read_bytes()), []
    for _ in range(5):
        model = skcrf.load(f"{preset}.skcrf")
        runs.append([seconds(model.predict, X), seconds(model.predict, X)])
    return dict(zip(["first sight", "warm"], np.median(runs, axis=0).tolist(), strict=True))


def time_explaining(preset):
    X, tagger = (
        pickle.loads(Path(f"{preset}.pickle").read_bytes())[:500],
        Tagger(skcrf.load(f"{preset}.skcrf")),
    )
    tagger.explain(X[:1])
    return {"explain, 500 sentences": seconds(tagger.explain, X)}


def compare_in_processes(function, preset, earlier, repeats):
    save_preset(preset)
    arguments = __file__, "--here", function.__name__, preset
    runs = [[json.loads(run(each, *arguments)[2][0]) for each in (earlier, HERE)] for _ in range(repeats)]
    for work in runs[0][0]:
        old, new = (statistics.median(pair[side][work] for pair in runs) for side in (0, 1))
        print(
            f"| {preset}: {work} | {1000 * old:.1f} ms | {1000 * new:.1f} ms | {old / new:.1f}× |", flush=True
        )


def tokens(earlier, repeats):
    for preset in PRESET_TASKS:
        compare_in_processes(time_tagging, preset, earlier, repeats)


def explain(earlier, repeats):
    for preset in "ner", "pos":
        compare_in_processes(time_explaining, preset, earlier, repeats)


def command(earlier, repeats):
    """The Spanish training split, over and over."""
    save_preset("ner")
    X = datasets.fetch_conll2002("train", columns=0)[0]
    text = "".join("\n".join(words) + "\n\n" for words in X)
    for millions in 1, 10:
        Path("many.conll").write_text(text * round(millions * 1e6 / sum(map(len, X))), encoding="utf-8")
        tag = "-m", "skcrf", "tag", "ner.skcrf", "many.conll", "-q", "-o", "tagged.conll"
        old, new, two = in_turns([(earlier, *tag), (HERE, *tag), (HERE, *tag, "-j", "2")], repeats)
        for work, before, now in (
            (f"{millions} million tokens", old, new),
            ("the same, -j 2 against -j 1", new, two),
        ):
            cells = (f"{time:.2f} s, {size:.0f} MB" for time, size in (before, now))
            print(f"| skcrf tag: {work} |", " | ".join(cells), f"| {before[0] / now[0]:.1f}× |", flush=True)


def confidence(_, repeats):
    """Times as long as predict_proba, with Spanish names whose types are split at random into 4 or 150."""
    (X, y), X_test = (
        datasets.fetch_conll2002("train", columns=0),
        datasets.fetch_conll2002("test", columns=0)[0],
    )
    for n_types in 4, 150:
        tags = [
            [tag if tag == "O" else f"{tag[0]}-{s % n_types}" for tag in each] for s, each in enumerate(y)
        ]
        tags = y if n_types == 4 else tags
        model = make_pipeline(TemplateVectorizer(), CRF(max_iter=20, tol=None)).fit(X[:4000], tags[:4000])
        matrix, crf = model[0].transform(X_test), model[1]
        methods = crf.predict_proba, crf.predict_spans, crf.predict_entropy
        proba, spans, entropy = np.median(
            [[seconds(each, matrix) for each in methods] for _ in range(3 * repeats)], axis=0
        )
        print(
            f"{len(crf.classes_)} labels: predict_spans {spans / proba:.2f}, predict_entropy {entropy / proba:.2f}"
        )


JOBS = {job.__name__: job for job in (start, tokens, command, explain, confidence)}


def main():
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--here"]:
        print(json.dumps(globals()[sys.argv[2]](sys.argv[3])))
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_intermixed_args()
    earlier = options.earlier.resolve()
    print("| Work | Earlier | Now | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for job in options.jobs or JOBS:
            JOBS[job](earlier, options.repeats)
        os.chdir(HERE)


if __name__ == "__main__":
    main()
