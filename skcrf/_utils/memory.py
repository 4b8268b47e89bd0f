"""Refuse a job that cannot fit, before it allocates."""

import os
import sys
from pathlib import Path

# Below this, finding the limit costs more than it could save.
_ALWAYS_FITS = 2**27


def check_memory(n_bytes: float, what: str) -> None:
    """Raise a MemoryError that names `what` if it needs more than this process may ever have."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := _memory_limit()):
        raise MemoryError(
            f"Too large for memory: {what} would need about {n_bytes / 1e9:,.1f} GB, and this process "
            f"may use {limit / 1e9:,.1f} GB."
        )


def _memory_limit() -> float:
    if sys.platform == "win32":
        import ctypes

        # A MEMORYSTATUSEX. It starts with its size, and its fourth word is the memory with the page files.
        status = (ctypes.c_uint64 * 8)(64)
        return status[3] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else float("inf")
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)
