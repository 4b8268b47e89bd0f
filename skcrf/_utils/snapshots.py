"""Reading an estimator while another thread refits it.

A fit stores all that it learnt by one update of the estimator's `__dict__`, and nothing stored ever
changes. So a copy of that dict holds one whole model, and no lock is needed.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Object = TypeVar("Object")
Method = TypeVar("Method", bound=Callable[..., Any])


def shallow_copy(original: Object) -> Object:
    """As `copy.copy`, but in a microsecond, and with caches."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


def on_snapshot(method: Method) -> Method:
    """Run a method on `self._snapshot()`, so that it sees one model from start to end."""

    @wraps(method)
    def run(self: Any, *args: object, **kwargs: object) -> Any:
        return method(self._snapshot(), *args, **kwargs)

    return cast(Method, run)
