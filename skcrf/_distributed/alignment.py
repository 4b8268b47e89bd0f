"""Dask delivers an array as a view of its message, at any address. Compiled code needs it aligned."""

from collections.abc import Callable
from typing import Any

import numpy as np


def call_aligned(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*map(aligned, arguments))


def aligned(value: Any) -> Any:
    """Copy the stray arrays in tuples and in our own objects. Those objects are changed in place."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if isinstance(value, tuple):
        items = list(map(aligned, value))
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return getattr(value, "_make", tuple)(items)
    elif any(kind.__module__.partition(".")[0] == "skcrf" for kind in type(value).__mro__):
        for name, old in list(getattr(value, "__dict__", {}).items()):
            if (new := aligned(old)) is not old:
                vars(value)[name] = new
    return value
