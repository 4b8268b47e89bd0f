"""A web service around a saved model, with the standard library alone.

    python service.py MODEL [PORT]

POST a JSON list of texts, or of lists of tokens, as the model takes them. The answer has the spans of each.
"""

import json
import os
import sys
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from skcrf.runtime import Predictor

MOST_BYTES = 1_000_000


@lru_cache(maxsize=1)
def load(path, version):
    return Predictor.load(path)


def current_predictor(path):
    """A file that has been replaced is read again. Requests under way keep the old Predictor."""
    status = os.stat(path)
    return load(path, (status.st_ino, status.st_mtime_ns))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        predictor = current_predictor(self.server.model_path)
        try:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= MOST_BYTES:
                raise ValueError(f"A request may have at most {MOST_BYTES:,} bytes.")
            found = predictor.predict_spans(json.loads(self.rfile.read(size)))
        except (ValueError, TypeError) as error:  # it names the cause, the sequence and the token
            self.answer(400, {"error": str(error)})
        else:
            self.answer(200, [[span._asdict() for span in spans] for spans in found])

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model_path, port):
        current_predictor(model_path)  # a bad file stops the start, and not the first request
        self.model_path = model_path
        super().__init__(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    with Server(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 8000) as server:
        print(f"Listening on port {server.server_port}", flush=True)
        server.serve_forever()
