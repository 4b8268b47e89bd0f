"""Compiled kernels: arrays in, arrays out, no GIL. They trust their input, so callers check it."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .processor import instruction_sets

if TYPE_CHECKING:
    from .interface import Kernels

AVAILABLE = [name for name in instruction_sets() if importlib.util.find_spec(f"{__name__}.{name}_64")]


def choose_kernels(n_labels: int, bits: int = 64) -> "Kernels":
    """The fastest kernels for this many labels, or those that SKCRF_KERNELS names."""
    name = os.environ.get("SKCRF_KERNELS")
    if name and name not in AVAILABLE:
        raise ValueError(f"SKCRF_KERNELS is {name!r}, but this machine runs only {', '.join(AVAILABLE)}.")
    if not name:
        name = AVAILABLE[-1]
        # Wider vectors lose when much of them is padding.
        if name == "avx512" and padded(n_labels, 512 // bits) > 1.25 * padded(n_labels, 256 // bits):
            name = "avx2"
    return cast("Kernels", importlib.import_module(f"{__name__}.{name}_{bits}"))


def in_double_precision(kernels: "Kernels") -> "Kernels":
    """The same instructions in 64 bits. Rows padded for `kernels` suit these too."""
    return cast("Kernels", importlib.import_module(kernels.__name__[:-2] + "64"))


def padded(n_labels: int, lanes: int) -> int:
    return -(-n_labels // lanes) * lanes


def aligned_zeros(shape: int | tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, dtype=dtype)
    skip = -spare.ctypes.data % 64 // spare.itemsize
    return spare[skip : skip + size].reshape(shape)
