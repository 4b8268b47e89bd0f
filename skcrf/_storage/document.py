"""The outside of a model file: its version, and one clear error for whatever is wrong inside."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._utils import ParameterError, describe
from .._version import __version__
from .archive import Entry
from .chain import Functions, Reader
from .entries import CannotLoad

Model = TypeVar("Model")

FORMAT_VERSION = 1

# What a damaged zip raises, and a document in which something is missing or has another type.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError)
_WRONG_STRUCTURE = (LookupError, TypeError, AttributeError, OverflowError)
_OTHER_FORMATS = {
    b"lCRF": " For a CRFsuite model, use skcrf.io.read_crfsuite.",
    b"\x80": " It looks like a pickle, which skcrf.load never runs.",
}


def checked_functions(functions: Functions | None) -> Functions:
    if not (functions is None or (isinstance(functions, Mapping) and all(map(callable, functions.values())))):
        raise ParameterError(f"functions must be a dict from names to functions, not {describe(functions)}.")
    return functions or {}


def read_document(
    content: bytes, name: str, functions: Functions, read_model: Callable[[Entry, Reader], Model]
) -> tuple[Model, Any]:
    """What `read_model` makes of the file's model, and the command line's notes."""
    try:
        return _read(Reader(content, functions), read_model)
    except CannotLoad as error:
        raise type(error)(f"{name} {error}") from None
    except (ValueError, *_DAMAGE) as error:
        hint = "".join(hint for start, hint in _OTHER_FORMATS.items() if content.startswith(start))
        cause = str(error).rstrip(".") or "it is cut short"
        raise ValueError(f"{name} is not a valid skcrf model: {cause}.{hint}") from None
    except _WRONG_STRUCTURE as error:
        raise ValueError(
            f"{name} is not a valid skcrf model: an entry is missing or wrong ({error!r})."
        ) from None


def _read(reader: Reader, read_model: Callable[[Entry, Reader], Model]) -> tuple[Model, Any]:
    document = reader.document()
    if document["format"] != "skcrf" or document["version"] < 1:
        raise ValueError("it names another format")
    if document["version"] > FORMAT_VERSION:
        raise CannotLoad(
            f"is in format {document['version']}, from skcrf {document.get('written_by')}, which is newer than "
            f"skcrf {__version__} can read (format {FORMAT_VERSION}). Upgrade skcrf."
        )
    if not isinstance(document["model"], dict):
        raise ValueError("it holds no model")
    reader.read_name_lists(document["names"])
    return read_model(document["model"], reader), document.get("data")
