"""The outside of a model file: its version, and one clear error for whatever is wrong inside."""

import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from ..._core import FeatureSpace
from ..._features.extraction.plan import Plan, Recipe
from ..._features.text.tokenizers import Tokenizer, TokenizerProbe, tokenizer_from_data
from ..._utils import ParameterError, check_number, describe
from ..._version import __version__
from .archive import Entry
from .chain import Functions, Reader
from .values import read_value

TABLES = ("lexicons", "embeddings")


class CannotLoad(ValueError):
    """A file that may be sound, but needs more than this call has. The message follows the file's name."""


def check_kind(kind: str, known: Collection[str]) -> None:
    if kind not in known:
        raise CannotLoad(f"holds a {kind!r}, which this version of skcrf lacks. Upgrade skcrf.")


def check_parameter_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(names).difference(known):
        raise CannotLoad(
            f"gives {kind} the parameter {min(unknown)!r}, which this version of skcrf lacks. Upgrade skcrf."
        )


def check_union_weights(weights: object) -> None:
    if not isinstance(weights, dict | None):
        raise ValueError("transformer_weights is not a dict")
    for weight in (weights or {}).values():
        if weight is not None:
            check_number("a transformer's weight", weight, -math.inf)


def read_all(entries: Entry, reader: Reader) -> dict[str, Any]:
    return {name: read_value(entry, reader) for name, entry in entries.items()}


def read_output_space(entry: Entry, reader: Reader, *, has_dense: bool, has_edge: bool) -> FeatureSpace:
    space = reader.space(entry)
    if (space.dense.width and not (has_dense and space.dense.names)) or (space.edge.width and not has_edge):
        raise ValueError("a vectorizer has features that it cannot make")
    return space


def functions_named(
    names: list[str] | None, reader: Reader, what: str = "template functions"
) -> dict[str, Any] | None:
    if missing := [name for name in names or () if name not in reader.functions]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise CannotLoad(
            f"uses {what} of your own, and a file holds no code. Hand them over: "
            f"skcrf.load(path, functions={{{example}}})."
        )
    return None if names is None else {name: reader.functions[name] for name in names}


def read_fitted_templates(entry: Entry, tables: dict[str, Any], reader: Reader) -> tuple[Plan, FeatureSpace]:
    """`tables` are the vectorizer's lexicons and embeddings, which hold unless the entry has its own."""
    values = read_all({name: value for name, value in entry.items() if name != "features"}, reader)
    values["functions"] = functions_named(values["functions"], reader)
    plan = Plan(Recipe(**(tables | values)))
    has_dense = any(template.is_dense for template in plan.state)
    return plan, read_output_space(entry["features"], reader, has_dense=has_dense, has_edge=bool(plan.edge))


def read_tokenizer(entry: Entry, reader: Reader) -> tuple[Tokenizer, TokenizerProbe]:
    if entry["kind"] == "function":
        functions_named(["tokenizer"], reader, "a tokenizer")
    cuts = {sample: list(map(str.__str__, words)) for sample, words in entry.get("probe", {}).items()}
    return tokenizer_from_data(entry, reader.functions), TokenizerProbe(cuts)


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
