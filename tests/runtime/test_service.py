"""The manual's web service, on loopback."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import skcrf

SERVICE = Path(__file__).parents[2] / "docs" / "examples" / "service.py"
TEXTS = ["Ana flew to Lima.", "Lima is far.", "Ask Ana."]


def post(port, content):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/", json.dumps(content))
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
