import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import seqeval.metrics
from seqeval.scheme import IOB2

from skcrf import datasets, metrics
from skcrf.datasets import _corpora

CONTENT = b"hi\t!\n\n"
COUNTS = {
    "conll2000": {"train": (8936, 211727), "test": (2012, 47377)},
    "conll2002": {"train": (8323, 264715), "dev": (1915, 52923), "test": (1517, 51533)},
    "twpos": {"train": (1000, 14619), "dev": (327, 4823), "test": (500, 7152)},
    "ewt": {"train": (12544, 204577), "dev": (2001, 25147), "test": (2077, 25094)},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = self.server.answer
        self.send_response(status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A stand-in on loopback for the host of the corpora, and an empty cache."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], (200, CONTENT)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(_corpora, "_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(
            _corpora._FILES["twpos"], "dev", ("oct27.dev", hashlib.sha256(CONTENT).hexdigest())
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SKCRF_DATA", str(tmp_path))
        yield server
        server.shutdown()


def test_a_corpus_is_downloaded_once(server, tmp_path):
    assert datasets.fetch_twpos("dev") == datasets.fetch_twpos("dev") == ([["hi"]], [["!"]])
    assert server.requests == [f"/{_corpora._FOLDERS['twpos']}/oct27.dev"]
    assert (tmp_path / "twpos" / "oct27.dev").read_bytes() == CONTENT
    datasets.fetch_twpos("dev", data_home=tmp_path / "other")
    assert (tmp_path / "other" / "twpos" / "oct27.dev").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("answer", "cause"),
    [((404, CONTENT), "404"), ((200, CONTENT.upper()), "checksum"), ((200, b"h"), "Incomplete")],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, answer, cause):
    server.answer = answer
    with pytest.raises(OSError, match=rf"Could not download .*oct27\.dev: .*{cause}"):
        datasets.fetch_twpos("dev")
    assert not list((tmp_path / "twpos").iterdir())


def test_a_bad_cache_or_split_is_refused(server, tmp_path):
    (tmp_path / "twpos").mkdir()
    (tmp_path / "twpos" / "oct27.dev").write_text("edited\tN\n")
    with pytest.raises(OSError, match="checksum"):
        datasets.fetch_twpos("dev")
    with pytest.raises(OSError, match="SKCRF_DATA"):
        datasets.fetch_twpos("dev", data_home=tmp_path / "twpos" / "oct27.dev")
    with pytest.raises(ValueError, match="split must be one of 'train', 'test'"):
        datasets.fetch_conll2000("dev")
    assert not server.requests


@pytest.mark.parametrize("name", COUNTS)
def test_counts_of_the_real_corpora(corpora, name):
    for split, counts in COUNTS[name].items():
        X, y = getattr(datasets, f"fetch_{name}")(split, data_home=corpora)
        assert (len(X), sum(map(len, X))) == (len(y), sum(map(len, y))) == counts


@pytest.mark.parametrize("fetch", [datasets.fetch_conll2000, datasets.fetch_conll2002])
def test_span_f1_equals_seqeval_on_the_real_corpora(corpora, fetch):
    _, y = fetch("test", data_home=corpora)
    rng, tags = random.Random(0), sorted({tag for row in y for tag in row})
    noisy = [[rng.choice(tags) if rng.random() < 0.05 else tag for tag in row] for row in y]
    assert metrics.span_f1_score(y, noisy) == pytest.approx(seqeval.metrics.f1_score(y, noisy), abs=1e-12)
    strict = seqeval.metrics.f1_score(y, noisy, mode="strict", scheme=IOB2)
    assert metrics.span_f1_score(y, noisy, scheme="bio") == pytest.approx(strict, abs=1e-12)
