"""Reading and checking the entries that `load` and a Predictor both need."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from .._features.extraction.plan import Plan, Recipe
from .._matrix import FeatureSpace
from .._text.probe import TokenizerProbe
from .._text.tokenizers import Tokenizer, tokenizer_from_data
from .._utils import check_number
from .archive import Entry
from .chain import Reader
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
