"""Where results go, checked before any long work."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..datasets._writing import write_text

STANDARD = "-"


def check_output(output: str, *inputs: str | None, is_model: bool = False) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs under any name."""
    if is_model and output == STANDARD:
        raise ValueError("A model needs a file: give -o a path.")
    if output == STANDARD and sys.stdout is None:
        raise ValueError("Standard output is closed, so the result has nowhere to go.")
    target = _file_identity(output, sys.stdout)
    if target and any(_file_identity(path, sys.stdin) == target for path in _files_of(inputs)):
        name = "Standard output" if output == STANDARD else output
        raise ValueError(f"{name} is also an input, which would be lost. Choose another output.")
    if output == STANDARD:
        return
    try:
        _try_writing(output)
    except OSError as error:
        raise ValueError(f"Cannot write {output}: {error.strerror}.") from None


def _files_of(inputs: Iterable[str | None]) -> Iterator[str]:
    """A folder stands for the texts and annotations in it."""
    for path in filter(None, inputs):
        yield path
        if os.path.isdir(path):
            yield from (str(file) for suffix in ("*.txt", "*.ann") for file in Path(path).rglob(suffix))
        elif path.endswith(".ann"):
            yield path.removesuffix(".ann") + ".txt"


def _file_identity(path: str, standard_stream: Any) -> tuple[int, int] | None:
    try:
        status = os.fstat(standard_stream.fileno()) if path == STANDARD else os.stat(path)
    except (OSError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _try_writing(path: str) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if not os.path.basename(path) or (mode is not None and stat.S_ISDIR(mode)):
        raise OSError(errno.EISDIR, "it names a folder, not a file")
    if mode is not None and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    if mode is None or stat.S_ISREG(mode):
        import tempfile  # slow to import, and standard output needs none

        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()


def destination(output: str) -> Any:
    """What the writers of data files take."""
    return sys.stdout.buffer if output == STANDARD else output


def write_parts(output: str, parts: Iterator[str], encoding: str) -> None:
    """An empty part flushes standard output. A file appears only when it is whole."""

    def flushing() -> Iterator[str]:
        for part in parts:
            yield part
            if not part and output == STANDARD:
                sys.stdout.buffer.flush()

    write_text(destination(output), flushing(), encoding)
