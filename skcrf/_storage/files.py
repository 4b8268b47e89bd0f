"""`save` and `load`."""

import os
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._tagger.wrappers import Model, snapshot_of
from .._utils import ParameterError, atomic_write, describe
from .._utils.types import FilePath
from .._version import __version__
from .archive import Entry
from .chain import Functions, Reader, Writer
from .kinds import CannotLoad, read_object, write_object
from .pruning import pruned

FORMAT_VERSION = 1

# What a damaged zip raises, and a document in which something is missing or has another type.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError)
_WRONG_STRUCTURE = (LookupError, TypeError, AttributeError, OverflowError)
_OTHER_FORMATS = {
    b"lCRF": " For a CRFsuite model, use skcrf.io.read_crfsuite.",
    b"\x80": " It looks like a pickle, which skcrf.load never runs.",
}


def save(model: Model, path: FilePath) -> None:
    """Write a fitted model to one file that holds no code, and that later versions will open.

    Features that have no weight are left out, from the vectorizers of a Pipeline too. The loaded model
    gives the same predictions and marginals, bit for bit.

    Parameters
    ----------
    model : estimator, vectorizer, Pipeline or FeatureUnion
        Of a fitted search, `best_estimator_` is saved, and of a Tagger or a FrozenEstimator the model
        inside. `model` is not changed.
    path : path
        An existing file is replaced only once the new one is whole.
    """
    if isinstance(model, (str, os.PathLike)) or model is None:
        raise TypeError(f"save takes the model first and then the path, but got {describe(model)} first.")
    save_with_notes(model, path, None)


def save_with_notes(model: Model, path: FilePath, notes: Entry | None) -> None:
    """`notes` is JSON that says how the command line read the training file."""
    writer = Writer()
    entry = write_object(pruned(snapshot_of(model)), writer)
    header = {"format": "skcrf", "version": FORMAT_VERSION, "written_by": __version__}
    content = writer.pack({**header, "data": notes, "model": entry, "names": writer.name_lists()})
    with atomic_write(path) as file:
        file.write(content)


def load(path: FilePath, *, functions: Functions | None = None) -> Any:
    """Read a model that `save` wrote. The file is checked, and no code in it is run.

    Parameters
    ----------
    path : path
    functions : dict, optional
        The functions that a `TemplateVectorizer` in the file was given, under the same names.

    Returns
    -------
    estimator, vectorizer, Pipeline or FeatureUnion

    Raises
    ------
    ValueError
        If the file is damaged, is in a newer format, or needs a function that was not given.
    """
    if not (functions is None or (isinstance(functions, Mapping) and all(map(callable, functions.values())))):
        raise ParameterError(f"functions must be a dict from names to functions, not {describe(functions)}.")
    return load_bytes(Path(path).read_bytes(), os.fspath(path), functions or {})[0]


def load_bytes(content: bytes, name: str, functions: Functions) -> tuple[Any, Any]:
    """The model and its notes."""
    try:
        return _read(Reader(content, functions))
    except CannotLoad as error:
        raise ValueError(f"{name} {error}") from None
    except (ValueError, *_DAMAGE) as error:
        hint = "".join(hint for start, hint in _OTHER_FORMATS.items() if content.startswith(start))
        cause = str(error).rstrip(".") or "it is cut short"
        raise ValueError(f"{name} is not a valid skcrf model: {cause}.{hint}") from None
    except _WRONG_STRUCTURE as error:
        raise ValueError(
            f"{name} is not a valid skcrf model: an entry is missing or wrong ({error!r})."
        ) from None


def _read(reader: Reader) -> tuple[Any, Any]:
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
    return read_object(document["model"], reader), document.get("data")
