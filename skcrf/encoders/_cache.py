"""Networks and states that are kept outside any vectorizer, so that the clones in a search share them."""

import os
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from .._utils.types import FilePath

if TYPE_CHECKING:
    import sqlite3

    from ._network import Network

_BYTES_PER_ENTRY = 200  # its key, and Python's objects

# The last few that were loaded, each with its source and the revision that was asked for.
_NETWORKS: deque[tuple[Hashable, str | None, "Network"]] = deque(maxlen=4)
_LOADING = threading.Lock()


class Cache(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def update(self, entries: Mapping[bytes, bytes]) -> None: ...


class _Memory:
    """The entries of this process, least recently used first."""

    def __init__(self) -> None:
        self.entries: OrderedDict[bytes, bytes] = OrderedDict()
        self.n_bytes = 0
        self.lock = threading.Lock()

    def shrink(self, most_bytes: float) -> None:
        while self.n_bytes > most_bytes:
            self.n_bytes -= len(self.entries.popitem(last=False)[1]) + _BYTES_PER_ENTRY


_MEMORY = _Memory()


class MemoryCache:
    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes

    def get(self, key: bytes) -> bytes | None:
        with _MEMORY.lock:
            if key in _MEMORY.entries:
                _MEMORY.entries.move_to_end(key)
            return _MEMORY.entries.get(key)

    def update(self, entries: Mapping[bytes, bytes]) -> None:
        if not self.most_bytes:  # wanting no cache is no reason to empty that of other vectorizers
            return
        with _MEMORY.lock:
            for key, value in entries.items():
                if key not in _MEMORY.entries:
                    _MEMORY.entries[key] = value
                    _MEMORY.n_bytes += len(value) + _BYTES_PER_ENTRY
            _MEMORY.shrink(self.most_bytes)


class DiskCache:
    """An SQLite file, which processes can share, and which an interrupted write leaves whole."""

    def __init__(self, database: "sqlite3.Connection") -> None:
        self.database = database
        database.execute("CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, value BLOB)")

    def get(self, key: bytes) -> bytes | None:
        rows = self.database.execute("SELECT value FROM states WHERE key = ?", [key]).fetchall()
        return rows[0][0] if rows else None

    def update(self, entries: Mapping[bytes, bytes]) -> None:
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", entries.items())


@contextmanager
def open_cache(folder: FilePath | None, megabytes: float) -> Iterator[Cache]:
    if folder is None:
        yield MemoryCache(megabytes * 1e6)
        return
    import sqlite3  # here, since some builds of Python lack it

    path = Path(folder).expanduser() / "states.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database:
            yield DiskCache(database)
    except sqlite3.Error as error:
        raise OSError(f"The cache {str(path)!r} cannot be used: {error}. It is safe to delete.") from error


def network_named(name: str, revision: str | None, device: str) -> "Network":
    """A folder is read again if its files have changed."""
    from ._network import Network

    name, stamps = os.path.expanduser(name), None
    if os.path.isdir(name):
        files = [(entry.name, entry.stat()) for entry in os.scandir(name) if entry.is_file()]
        stamps = frozenset((file, status.st_size, status.st_mtime_ns) for file, status in files)
        name, revision = os.path.abspath(name), None
    source = name, stamps, device
    with _LOADING:
        for known_source, known_revision, network in _NETWORKS:
            if known_source == source and revision in (known_revision, network.revision):
                return network
        network = Network(name, revision, device)
        _NETWORKS.append((source, revision, network))
        return network


def clear_cache() -> None:
    """Free the networks and states that this process keeps in memory. No `cache_dir` is touched."""
    with _LOADING:
        _NETWORKS.clear()
    with _MEMORY.lock:
        _MEMORY.shrink(0)
