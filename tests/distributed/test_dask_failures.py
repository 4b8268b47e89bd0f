"""DaskCRF on worker processes: where the corpus is read, and what happens when one of them dies."""

import os
from functools import partial

import pytest
from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer
from skcrf._estimators.dask import DaskCRF
from skcrf.datasets import iter_conll, load_sample, write_conll

db = pytest.importorskip("dask.bag")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

VECTORIZER = TemplateVectorizer(["bias", "word[-1..1].lower", "word[0].shape"])


@pytest.fixture
def client():
    """A cluster for each test, as Dask does not always bring a killed worker back."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        yield client


def bag_of_files(folder, X, y):
    """Two files. Each reading of one leaves a line in reads.log, with the process that read it."""
    paths = [str(folder / f"{half}.txt") for half in range(2)]
    for half, path in enumerate(paths):
        part = slice(half * len(X) // 2, (half + 1) * len(X) // 2)
        write_conll(X[part], y[part], path)

    def read(paths):
        with open(folder / "reads.log", "a") as log:
            print(os.getpid(), file=log)
        yield from iter_conll(paths[0])

    return db.from_sequence(paths, npartitions=2).map_partitions(read)


def at_third_iteration(monkeypatch, action):
    def report(self, progress, loss, count=iter(range(1, 10**6))):  # noqa: B008
        if next(count) == 3:
            action()

    monkeypatch.setattr(DaskCRF, "_report", report)


def kill_worker(client, index):
    pids = client.run(os.getpid)
    psutil.Process(pids[sorted(pids)[index]]).kill()


@pytest.mark.parametrize("how", ["restarted", "killed", "replaced"])
def test_a_fit_outlives_all_its_workers(client, tmp_path, monkeypatch, recwarn, how):
    X, y = (part[:40] for part in load_sample())
    client.wait_for_workers(2, timeout=60)
    model, bag = DaskCRF(vectorizer=VECTORIZER, max_iter=5, tol=None), bag_of_files(tmp_path, X, y)
    expected = model.fit(bag).loss_curve_

    def kill_all():
        for pid in client.run(os.getpid).values():
            psutil.Process(pid).kill()

    def scale_to_nothing():
        """A worker comes only once the fit waits for one."""
        wait = client.wait_for_workers
        monkeypatch.setattr(client, "wait_for_workers", lambda n: (client.cluster.scale(2), wait(n)))
        client.cluster.scale(0)
        client.cluster.sync(client.cluster._correct_state)

    actions = {"killed": kill_all, "restarted": client.restart, "replaced": scale_to_nothing}
    at_third_iteration(monkeypatch, actions[how])
    assert model.fit(bag).loss_curve_ == expected
    if how == "replaced":
        assert any("has no workers" in str(warning.message) for warning in recwarn)


def test_a_killed_worker_changes_nothing(client, tmp_path, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    X, y = load_sample()
    X, y = X * 2 + [["Zyx", "sings"]], y * 2 + [["B-BAND", "O"]]  # enough for single precision at first
    at_third_iteration(monkeypatch, partial(kill_worker, client, 0))
    shared = DaskCRF(vectorizer=VECTORIZER, c2=10, tol=1e-8).fit(bag_of_files(tmp_path, X, y))
    single = make_pipeline(VECTORIZER, CRF(c2=10, tol=1e-8)).fit(X, y)
    assert shared.loss_curve_[-1] == pytest.approx(single[-1].loss_curve_[-1], rel=1e-6)
    assert shared.predict(X) == single.predict(X)
    readers = (tmp_path / "reads.log").read_text(encoding="utf-8").split()
    assert len(readers) == 3  # each file once, and the lost one again
    assert str(os.getpid()) not in readers


def test_a_bag_that_changes_under_a_fit_is_refused(client, tmp_path, monkeypatch):
    X, y = load_sample()

    def change_and_kill():
        bag_of_files(tmp_path, X[::-1], y[::-1])
        kill_worker(client, 1)

    client.wait_for_workers(2, timeout=60)
    at_third_iteration(monkeypatch, change_and_kill)
    with pytest.raises(RuntimeError, match=r"Partition 1 was lost .* other data"):
        DaskCRF(vectorizer=VECTORIZER).fit(bag_of_files(tmp_path, X, y))
