"""Sharing batches with worker processes. Threads would gain little, since reading tokens holds the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from ._batches import Item, counting_from
from ._models import ModelFile

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._worker import Worker

Task = Callable[[ModelFile, list[Any]], Any]  # it must pickle, like its inputs and its result

_JOBS_AHEAD = 4  # for each process
_JOBS_PER_WORKER = 3  # so that it has the next at hand while this process is busy


class Job(Generic[Item]):
    """A task for one batch. `first` is the number of its first item in the file."""

    def __init__(
        self, run: Callable[[list[Any]], Any], first: int, items: list[Item], inputs: list[Any]
    ) -> None:
        self._run, self.first, self.items, self.inputs = run, first, items, inputs
        self.answer: Future[Any] | None = None  # if a worker was given it

    def result(self) -> Any:
        """A worker answers None in place of an error or a warning. That then arises here, in its turn."""
        if self.answer and (result := self.answer.result()) is not None:
            return result
        with counting_from(self.first):
            return self._run(self.inputs)


class Team:
    """This process and up to `size - 1` workers, which start once there is work for them.

    With workers it is a context, at whose end they are gone.
    """

    def __init__(self, model: ModelFile, size: int = 1) -> None:
        self._model, self._size = model, 1 if model.content is None else size
        self._workers: list[Worker] = []

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:
            worker.stop()

    def jobs(
        self, task: Task, batches: Iterable[tuple[int, list[Item]]], input_of: Callable[[Item], Any]
    ) -> Iterator[Job[Item]]:
        """A job for each batch, in order."""
        run = partial(task, self._model)
        jobs = (Job(run, first, items, list(map(input_of, items))) for first, items in batches)
        return jobs if self._size == 1 else self._shared(task, jobs)

    def _shared(self, task: Task, jobs: Iterator[Job[Item]]) -> Iterator[Job[Item]]:
        ahead: deque[Job[Item]] = deque()
        failure = None
        while True:
            try:
                ahead.append(next(jobs))
            except StopIteration:
                break
            except Exception as error:  # it waits for the results of what was read before it
                failure = error
                break
            if len(ahead) > _JOBS_AHEAD * (len(self._workers) + 1):
                job = ahead.popleft()
                self._hand_out(task, ahead)
                yield job
        while ahead:
            yield ahead.popleft()
        if failure:
            raise failure

    def _hand_out(self, task: Task, ahead: deque[Job[Item]]) -> None:
        """Workers get the jobs that are due last, so that this process seldom waits for them."""
        free = [job for job in ahead if not job.answer]
        ready = [worker for worker in self._workers if worker.is_ready()]
        for worker in ready:
            while free and worker.n_unanswered < _JOBS_PER_WORKER:
                job = free.pop()
                job.answer = worker.ask(task, job.inputs)
        if free and len(ready) == len(self._workers) < self._size - 1:
            self._grow()

    def _grow(self) -> None:
        from ._worker import Worker  # slow to import

        self._model.set_threads(1)
        for _ in range(min(len(self._workers) + 1, self._size - 1 - len(self._workers))):
            self._workers.append(Worker(self._model.content))
