"""Messages down a tree of workers, and sums back up it.

Every task has a recipe that the scheduler holds, and nothing is scattered. So Dask itself can redo whatever
a dead worker took with it.
"""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from .alignment import call_aligned
from .bags import Parcel


class Cluster:
    """The user's current Client."""

    def __init__(self) -> None:
        from distributed import get_client

        try:
            self.client = get_client()
        except ValueError:
            raise ValueError(
                "DaskCRF needs a running dask.distributed.Client. Make one before calling fit."
            ) from None

    def threads(self) -> dict[str, int]:
        """The number of threads of each worker, by its address."""
        self.client.wait_for_workers(1)
        return dict(sorted(self.client.nthreads().items()))

    def run(self, function: Callable[..., Any], *arguments: object, on: str | None = None) -> Any:
        """A future. The task runs on the given worker unless that has died."""
        place = {"workers": [on], "allow_other_workers": True} if on else {}
        key = f"{getattr(function, '__name__', 'send')}-{uuid.uuid4().hex}"
        return self.client.submit(call_aligned, function, *arguments, key=key, **place)

    def send(self, value: object, on: str | None = None) -> Any:
        """A future of `value`."""
        import dask

        # Dask's warning advises scattering, but scattered data die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.run(Parcel(value), on=on)

    def reduce(self, merge: Callable[[Any, Any], Any], futures: list[Any]) -> Any:
        """A future of all values merged, by pairs of neighbours."""
        if len(futures) == 1:
            return futures[0]
        half = len(futures) // 2
        return self.run(merge, self.reduce(merge, futures[:half]), self.reduce(merge, futures[half:]))


class Tree:
    """Shards as the leaves of a binary tree. A branch's work is done at the home of its first shard."""

    def __init__(self, cluster: Cluster, shards: list[Any], homes: list[str]) -> None:
        self._cluster, self._shards, self._homes = cluster, shards, homes

    def sum(self, method: Callable[[Any, Any], tuple[Any, ...]], message: object) -> tuple[Any, ...]:
        """Add up ``method(shard, message)``, in an order that no timing and no failure changes."""
        self._follow_shards()
        sent = self._cluster.send(message, on=self._homes[0])
        return self._branch(method, sent, 0, len(self._shards)).result()

    def _follow_shards(self) -> None:
        """A shard that was rebuilt has a new home."""
        holders = self._cluster.client.who_has(self._shards)
        for index, shard in enumerate(self._shards):
            if holders.get(shard.key) and self._homes[index] not in holders[shard.key]:
                self._homes[index] = holders[shard.key][0]

    def _branch(self, method: Callable[[Any, Any], Any], message: object, first: int, last: int) -> Any:
        run, homes = self._cluster.run, self._homes
        if last - first == 1:
            return run(method, self._shards[first], message, on=homes[first])
        middle = (first + last + 1) // 2
        # With a copy of its own, the second half does not queue at the first half's worker.
        relayed = run(_relay, message, on=homes[middle]) if last - middle > 1 else message
        halves = self._branch(method, message, first, middle), self._branch(method, relayed, middle, last)
        return run(_add, *halves, on=homes[first])


def _relay(message: object) -> Any:
    return message


def _add(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    with np.errstate(over="ignore", invalid="ignore"):  # the loss shows it, and the step is refused
        return tuple(a + b for a, b in zip(first, second, strict=True))
