"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

from .._predict.files.archive import Entry
from .._predict.files.chain import Functions, Writer
from .._predict.files.document import FORMAT_VERSION, checked_functions, read_document
from .._utils import atomic_write, describe
from .._utils.types import FilePath
from .._version import __version__
from .kinds import read_object, write_object
from .pruning import pruned
from .wrappers import Model, snapshot_of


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
    return load_bytes(Path(path).read_bytes(), os.fspath(path), checked_functions(functions))[0]


def load_bytes(content: bytes, name: str, functions: Functions) -> tuple[Any, Any]:
    """The model and its notes."""
    return read_document(content, name, functions, read_object)
