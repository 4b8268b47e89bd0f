"""The files in a folder, in a zip archive or in a list of paths."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from .._utils import InputError
from .._utils.types import FilePath
from ._binary import ZIP_START
from ._reading import NAME_THE_ENCODING, DecodingError, File

# Hidden files, and those that describe a corpus.
_NO_DATA = re.compile(
    r"(^|/)(\.[^/]|__MACOSX/)|(^|/)(README|LICEN[CS]E)(\.\w+)?$|\.(md|conf|dtd|key|ini)$|/Thumbs\.db$"
)
_NO_ARCHIVES = {
    "[Content_Types].xml": "a file of Excel or Word. Save it as CSV or as plain text",
    "META-INF/manifest.xml": "an OpenDocument file. Save it as CSV or as plain text",
    "model.json": "a model, not data",
}


class Member(NamedTuple):
    name: str  # for messages
    path: PurePosixPath  # within its folder or archive
    unzip: Callable[[], bytes] | None = None
    is_named: bool = False  # by the user, rather than found in a folder

    def file(self) -> File:
        if self.unzip is None:
            return self.name
        content: Any = io.BytesIO(self.unzip())
        content.name = self.name
        return io.BufferedReader(content)

    def text(self, encoding: str) -> str:
        """The whole text with its line ends and its byte-order mark, since offsets count them."""
        try:
            return (self.unzip() if self.unzip else Path(self.name).read_bytes()).decode(encoding)
        except UnicodeError as error:
            cause = f"{self.name} is not {encoding} text ({error})."
            raise DecodingError(cause, hint=NAME_THE_ENCODING) from None


def files_in(paths: Sequence[FilePath]) -> list[Member] | None:
    """The files that the paths stand for, or None if they are one ordinary file."""
    names = [os.fspath(path) for path in paths]
    if len(names) == 1 and not (os.path.isdir(names[0]) or names[0].endswith(".ann") or _is_zip(names[0])):
        return None
    files = list({file.name: file for name in names for file in _files_at(Path(name))}.values())
    if not files:
        raise InputError(f"{', '.join(names) or 'The list of paths'} holds no data files.")
    return files


def _is_zip(path: FilePath) -> bool:
    if not os.path.isfile(path):  # a pipe would lose what is read here
        return False
    with open(path, "rb") as file:
        return file.read(4) == ZIP_START


def _files_at(path: Path) -> Iterator[Member]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            inner = PurePosixPath(file.relative_to(path).as_posix())
            if file.is_file() and not _NO_DATA.search(str(inner)):
                yield Member(str(file), inner)
    elif _is_zip(path):
        yield from _zipped(path.read_bytes(), str(path))
    else:
        for file in [path, path.with_suffix(".txt")] if path.suffix == ".ann" else [path]:
            yield Member(str(file), PurePosixPath(file.name), is_named=True)


def _zipped(content: bytes, name: str) -> Iterator[Member]:
    """The members are read from memory, and never written to disk."""
    archive = _unzipping(name, zipfile.ZipFile, io.BytesIO(content))
    for member in sorted(archive.namelist()):
        if member in _NO_ARCHIVES:
            raise InputError(f"{name} is {_NO_ARCHIVES[member]}.")
    for member in sorted(archive.namelist(), key=PurePosixPath):
        if not (member.endswith("/") or _NO_DATA.search(member.removeprefix("./"))):
            yield Member(
                f"{name}/{member}", PurePosixPath(member), partial(_unzipping, name, archive.read, member)
            )


def _unzipping(name: str, step: Callable[[Any], Any], argument: object) -> Any:
    try:
        return step(argument)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name} is a zip archive that cannot be read: {error}.") from None
