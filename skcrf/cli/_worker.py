"""A process that runs tasks with a model. Pickles travel over its standard input and output.

It is a fresh interpreter, so it needs no fork. It ends with its input, and so cannot outlive its parent.
"""

import io
import pickle
import sys
import warnings
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from ._models import ModelFile

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Worker:
    """The parent's end. One thread writes and another reads, so that the caller never waits for a pipe."""

    def __init__(self, model_content: bytes | None) -> None:
        # Ctrl-C reaches the worker too, and the parent alone should report it.
        command = [sys.executable, "-c", _START, *sys.path]
        self._process: Any = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        self._writer, self._reader = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._unanswered: deque[Future[Any]] = deque()
        self._loaded = self.ask(model_content)

    def is_ready(self) -> bool:
        return self._loaded.done() and self._loaded.result()

    @property
    def n_unanswered(self) -> int:
        while self._unanswered and self._unanswered[0].done():
            self._unanswered.popleft()
        return len(self._unanswered)

    def ask(self, *request: object) -> Future[Any]:
        self._writer.submit(self._send, _pickled(request))
        self._unanswered.append(self._reader.submit(self._receive))
        return self._unanswered[-1]

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._writer.shutdown(cancel_futures=True)
        self._reader.shutdown(cancel_futures=True)
        self._process.stdout.close()
        with suppress(OSError):  # what it had not read is lost
            self._process.stdin.close()

    def _send(self, request: bytes) -> None:
        self._process.stdin.write(request)
        self._process.stdin.flush()

    def _receive(self) -> Any:
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ChildProcessError(
                "A worker process ended early, perhaps for lack of memory. Try a lower -j."
            ) from None


def _pickled(request: object) -> bytes:
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.fast = True  # no table of the objects seen, which would take most of the time
    pickler.dump(request)
    return buffer.getvalue()


def serve() -> None:
    """The worker's end. It answers the model with True, and each task with its result or None."""

    def answer(result: object) -> None:
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()

    [content] = pickle.load(sys.stdin.buffer)
    model = ModelFile(content, "The model")
    del content
    answer(True)
    warnings.simplefilter("error")
    while True:  # until EOFError
        task, inputs = pickle.load(sys.stdin.buffer)
        try:
            result = task(model, inputs)
        except Exception:
            result = None
        answer(result)
