"""DaskCRF on the CoNLL-2000 chunking data, with one-thread worker processes on this machine.

python tests/benchmarks/cluster.py DATA objective   against CRF; also with a worker killed in mid-fit
python tests/benchmarks/cluster.py DATA speed       one worker against two, on ten copies
python tests/benchmarks/cluster.py DATA overhead    an iteration when there is almost nothing to compute
"""

import os
import sys
import time
import warnings
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import dask.bag as db
import numpy as np
import psutil
from distributed import Client, LocalCluster
from sklearn.exceptions import ConvergenceWarning
from workload_templates import TEMPLATES

from skcrf import CRF, TemplateVectorizer
from skcrf.dask import DaskCRF
from skcrf.datasets import iter_conll, read_conll

VECTORIZER = TemplateVectorizer(TEMPLATES["chunk"])
LONE = [("Zyx", "NNP")], ["B-LONE"]  # a word and a label that only the last shard has


@contextmanager
def workers(count):
    cluster = LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        client.run(lambda: __import__("skcrf.dask") and None)
        yield client


def fit(bag, after_iteration=lambda n: None, **parameters):
    """The model, and the time since the start at which each iteration ended."""
    ends = []

    class Watched(DaskCRF):
        def _report(self, progress, loss):
            ends.append(time.perf_counter() - start)
            after_iteration(len(ends))

    start = time.perf_counter()
    return Watched(vectorizer=VECTORIZER, c2=1, **parameters).fit(bag), np.array(ends)


def objective(path):
    X, y = read_conll(path)
    single = CRF(c2=1, tol=1e-8).fit(VECTORIZER.fit_transform([*X, LONE[0]]), [*y, LONE[1]])
    best = single.loss_curve_[-1]
    print(f"one machine: {best:.6f} after {single.n_iter_} iterations", flush=True)
    quarters = db.range(4, npartitions=4).map(lambda i: islice(iter_conll(path), i * 2234, (i + 1) * 2234))
    bag = db.concat([quarters.flatten(), db.from_sequence([LONE])])
    with workers(2) as client:
        worker = psutil.Process(min(client.run(os.getpid).values()))
        for name, hook in (
            ("two workers", lambda n: None),
            ("one killed", lambda n: n == 20 and worker.kill()),
        ):
            model, _ = fit(bag, hook, tol=1e-8)
            value = model.loss_curve_[-1]
            print(
                f"{name}: {value:.6f} after {model.n_iter_}, off by {abs(value / best - 1):.0e}", flush=True
            )


def ten_copies(path):
    return db.from_sequence([path] * 10, partition_size=1).map(iter_conll).flatten()


def speed(path):
    bag, seconds = ten_copies(path), []
    for count in 1, 2:
        with workers(count):
            model, ends = fit(bag, max_iter=12)
        print("iterations, s:", np.diff(ends).round(2))
        seconds.append([ends[0], np.diff(ends).mean(), ends[-1]])
        print(
            "{} worker(s): set-up and first iteration {:.1f} s, then {:.3f} s each; {:.1f} s".format(
                count, *seconds[-1]
            )
        )
    print("ratios: {:.2f}, {:.2f}, {:.2f}".format(*np.divide(*seconds)), f"({model.n_weights_:,} weights)")


def overhead(path):
    bag = db.range(2, npartitions=2).map(lambda i: islice(iter_conll(path), i, 20, 2)).flatten()
    with workers(2):
        model, ends = fit(bag, max_iter=25, tol=0)
    print(f"{model.n_weights_:,} weights, 4 tasks: {1000 * np.median(np.diff(ends)):.0f} ms an iteration")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in sys.argv[2:]:
        {"objective": objective, "speed": speed, "overhead": overhead}[name](
            str(Path(sys.argv[1], "conll2000/train.txt"))
        )
