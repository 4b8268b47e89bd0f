"""The manual's web service, on loopback."""

import json
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import skcrf
from skcrf.runtime import Predictor

SERVICE = Path(__file__).parents[2] / "docs" / "examples" / "service.py"
TEXTS = ["Ana flew to Lima.", "Lima is far.", "Ask Ana."]


def post(port, content):
    return send(port, json.dumps(content))


def send(port, body, headers=()):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/", body, dict(headers))
        response = connection.getresponse()
        return response.status, json.load(response)


def test_concurrent_requests_get_one_whole_model_while_it_is_replaced(tmp_path):
    old = skcrf.SpanExtractor().fit(TEXTS, [[(0, 3, "PER")], [], [(4, 7, "PER")]])
    new = skcrf.SpanExtractor().fit(TEXTS, [[(12, 16, "LOC")], [(0, 4, "LOC")], []])
    requests = [[TEXTS[i % 3], f"Ana saw Lima {i} times."] for i in range(120)]

    def answer_of(model, texts):
        return 200, [[span._asdict() for span in spans] for spans in model.predict(texts)]

    skcrf.save(old, path := tmp_path / "model.skcrf")
    command = [sys.executable, SERVICE, path, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as service:
        try:
            port = int(service.stdout.readline().split()[-1])
            with ThreadPoolExecutor(8) as pool:
                answers = pool.map(lambda texts: post(port, texts), requests)
                assert next(answers) == answer_of(old, requests[0])
                skcrf.save(new, path)
                for texts, answer in zip(requests[1:], answers, strict=True):
                    assert answer in (answer_of(old, texts), answer_of(new, texts))
            assert post(port, TEXTS) == answer_of(new, TEXTS)
            status, content = post(port, ["Ana", 3])
            assert status == 400 and "record 1" in content["error"]
        finally:
            service.kill()


def model_that_finds(kind):
    return skcrf.SpanExtractor().fit(TEXTS, [[(0, 3, kind)], [], [(4, 7, kind)]])


def kind_found(port):
    status, [[span]] = post(port, TEXTS[:1])
    assert status == 200
    return span["type"]


def raiser(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.fixture
def server(tmp_path):
    skcrf.save(model_that_finds("OLD"), tmp_path / "model.skcrf")
    with runpy.run_path(str(SERVICE))["Server"](tmp_path / "model.skcrf", 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_old_model_stays_while_the_file_is_damaged_missing_or_locked(server, monkeypatch):
    path, port = server.model.path, server.server_port
    skcrf.save(model_that_finds("NEW"), path)
    whole = path.read_bytes()
    for content in b"", whole[:100], whole[:-1], whole[:-200] + bytes(200):
        path.write_bytes(content)
        assert kind_found(port) == "OLD"
    path.unlink()
    assert kind_found(port) == "OLD"
    path.write_bytes(whole)
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "load", raiser(PermissionError()))
        assert kind_found(port) == "OLD"
    assert kind_found(port) == "NEW"


def test_every_request_gets_a_status(server, monkeypatch):
    port = server.server_port
    for body in b"", b"[" * 200_000, b"\xff", b"3", b"null", b"[[1]]", bytes(20_000_000), iter([b"[]"]):
        assert send(port, body)[0] == 400
    assert send(port, b"[]", {"Content-Length": "two"})[0] == 400
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "predict_spans", raiser(MemoryError()))
        assert post(port, TEXTS)[0] == 500
        patch.setattr(server.RequestHandlerClass, "timeout", 0.5)
        assert send(port, b"[", {"Content-Length": "9"})[0] == 408
    assert kind_found(port) == "OLD"
