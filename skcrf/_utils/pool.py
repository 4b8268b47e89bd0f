"""Objects that remember their work, and serve one thread at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Worker = TypeVar("Worker")

_MOST_IDLE = 16


class Pool(Generic[Worker]):
    """Lends an idle worker, or a new one. It needs no lock, so forking is safe."""

    def __init__(self, new_worker: Callable[[], Worker]) -> None:
        self._new_worker = new_worker
        self._idle: list[Worker] = []

    @contextmanager
    def lend(self) -> Iterator[Worker]:
        """An error may have spoilt the worker, so it comes back only if all went well."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._new_worker()
        yield worker
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(worker)
