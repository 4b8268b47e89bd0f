"""Pickles name each class by its module, and those of every release must load. This keeps those names."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def pickled_in(package: str) -> Callable[[Class], Class]:
    """Let pickles name a class by the package that exports it, so that its own file is free to move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = package
        return cls

    return rename
