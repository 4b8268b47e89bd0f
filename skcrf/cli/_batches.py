"""Working through a file in parts of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._utils import InputError

BATCH_TOKENS = 10_000

_CHARACTERS_PER_TOKEN = 5

Item = TypeVar("Item")


def _tokens_of(sentence: Any) -> int:
    return len(sentence.tokens)


def estimated_tokens(text: str) -> int:
    return len(text) // _CHARACTERS_PER_TOKEN


def batches(
    items: Iterable[Item], n_tokens: int, count: Callable[[Item], int] = _tokens_of
) -> Iterator[tuple[int, list[Item]]]:
    """Runs of whole items with about `n_tokens` tokens, and the number of each run's first item."""
    batch, size, first = [], 0, 0
    for item in items:
        batch.append(item)
        size += count(item) or 1
        if size >= n_tokens:
            yield first, batch
            batch, size, first = [], 0, first + len(batch)
    if batch:
        yield first, batch


@contextmanager
def counting_from(first: int) -> Iterator[None]:
    """Let an error in a batch name its sequence by the number in the file."""
    try:
        yield
    except InputError as error:
        error.restate(first_sequence=first)
        raise
