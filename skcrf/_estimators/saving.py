"""`save` and `load`: estimators to the entries of a file, and the parts of a file back to estimators."""

import copy
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from .. import metrics
from .._features.language.presets import PRESETS
from .._features.text.tokenizers import tokenizer_as_data
from .._predict.files.archive import Entry
from .._predict.files.chain import Functions, Writer, write_markov
from .._predict.files.loader import (
    CONTAINER_PARAMETERS,
    FITTED_ATTRIBUTE,
    KINDS,
    TABLES,
    Part,
    check_parameter_names,
    checked_functions,
    errors_in_file,
    read_parts,
)
from .._predict.files.values import NotData, write_value
from .._utils import atomic_write, describe
from .._utils.types import FilePath
from .._version import __version__
from ..pickles import class_named, name_of
from .extractor import SpanExtractor
from .pruning import pruned
from .vectorizers import DictSequenceVectorizer, TemplateVectorizer
from .wrappers import Model, members_name, open_model, snapshot_of, steps_of, unwrapped

_SCORERS = {name: getattr(metrics, name) for name in metrics.__all__ if name.endswith("_scorer")}
# Version 0.1 refuses a file that names these, so they are left out where they have their default.
_LATER_PARAMETERS = ("min_texts", "order", "rules", "target_recall", "threshold", "vectors")
_CONTAINERS = {"Pipeline": Pipeline, "FeatureUnion": FeatureUnion}
# An encoder's parameters that belong to one machine. A file should not decide where its reader writes.
_LOCAL_PARAMETERS = ("device", "cache_dir", "cache_size")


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
    writer = Writer(_SCORERS)
    entry = _write_object(pruned(snapshot_of(model)), writer)
    header = {"format": "skcrf", "version": writer.version, "written_by": __version__}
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
    root, notes = read_parts(content, name, functions, _SCORERS)
    with errors_in_file(name):
        return estimator_of(root), notes


def estimator_of(part: Any) -> Any:
    """The object that a part stands for. A parameter that the file lacks takes its default."""
    if not isinstance(part, Part):
        return part
    cls = _CONTAINERS.get(part.kind) or class_named(part.kind)
    check_parameter_names(cls.__name__, part.parameters, inspect.signature(cls).parameters)
    if part.steps:
        return cls([(name, estimator_of(step)) for name, step in part.steps], **part.parameters)
    model, state = cls(**part.parameters), {name: estimator_of(value) for name, value in part.state.items()}
    if part.kind == "TransformerVectorizer":
        if part.parameters.keys() & _LOCAL_PARAMETERS:
            raise ValueError("an encoder names a device or a cache")
        model._restore(state)
    elif part.kind == "TemplateVectorizer":
        if state:
            model._set_fitted(**state)
    elif part.kind == "SpanExtractor":
        _restore_extractor(model, state)
    elif wrong := [name for name in state if FITTED_ATTRIBUTE.fullmatch(name) and hasattr(cls, name)]:
        raise ValueError(f"{wrong[0]!r} is not a fitted attribute")
    else:
        # A fitted vectorizer also stands for the parameter that it was cloned from.
        if state.get("vectorizer_") is not None:
            model.vectorizer = clone(state["vectorizer_"])
        elif part.kind == "TabularCRF":
            model.crf = clone(state["crf_"])
        vars(model).update(state)
    return model


def _restore_extractor(model: Any, state: dict[str, Any]) -> None:
    """The fitted tagger also stands for the parameters that it came from."""
    tagger = state["tagger_"]
    open_model(tagger)  # refuses what is no fitted tagger
    if state.pop("has_default_tagger"):
        features = steps_of(tagger)[0].get_params()
        model.lexicons, model.vectors = features.get("lexicons"), features.get("vectors")
    else:
        model.tagger = clone(tagger)
    vars(model).update(state, inner_=list(map(estimator_of, state["inner_"])))


def _write_object(model: Any, writer: Writer) -> Any:
    model = unwrapped(model)
    if model is None or (isinstance(model, str) and model in ("passthrough", "drop")):
        return model
    kind = type(model).__name__ if type(model) in _CONTAINERS.values() else name_of(type(model))
    if kind not in KINDS:
        raise TypeError(
            f"{describe(model)} cannot be saved, because loading runs no code. A file can hold {', '.join(KINDS)} "
            "and the best estimator of a fitted search, but no subclass of them. Pickle other objects."
        )
    if kind in _CONTAINERS:
        parameters = _write_all({name: getattr(model, name) for name in CONTAINER_PARAMETERS[kind]}, writer)
        steps = [[name, _write_object(step, writer)] for name, step in getattr(model, members_name(model))]
        return {"kind": kind, "parameters": parameters, "steps": steps}
    entry = {"kind": kind, **_WRITERS.get(kind, _write_learner)(model, writer)}
    for name, parameter in inspect.signature(type(model)).parameters.items():
        is_later = name in _LATER_PARAMETERS or (kind, name) == ("SpanExtractor", "n_jobs")
        if is_later and entry["parameters"].get(name) == parameter.default:
            entry["parameters"].pop(name, None)
    return entry


def _write_all(values: dict[str, Any], writer: Writer) -> Entry:
    entries = {}
    for name, value in values.items():
        try:
            entries[name] = write_value(value, writer)
        except NotData as error:
            raise TypeError(f"{name} cannot be saved: {error}.") from None
    return entries


def _write_learner(model: BaseEstimator, writer: Writer) -> Entry:
    return {"chain": writer.chain(model._model), **_write_settings(model, writer)}


def _write_hmm(model: BaseEstimator, writer: Writer) -> Entry:
    return {"markov": write_markov(model._fitted_markov, writer), **_write_settings(model, writer)}


def _write_settings(model: BaseEstimator, writer: Writer) -> Entry:
    entry: Entry = {"parameters": {}, "attributes": {}}
    attributes = {name: value for name, value in vars(model).items() if FITTED_ATTRIBUTE.fullmatch(name)}
    for group, values in ("parameters", model.get_params(deep=False)), ("attributes", attributes):
        for name, value in values.items():
            try:
                entry[group][name] = write_value(value, writer)
            except NotData as error:  # the chain holds all that prediction needs, so this must not lose it
                message = f"{name} is left out of the file: {error}. Predictions do not change."
                warnings.warn(message, stacklevel=2)
    return entry


def _write_dask_crf(model: BaseEstimator, writer: Writer) -> Entry:
    """The fitted vectorizer also stands for the parameter that it was cloned from."""
    bare = copy.copy(model)
    bare.vectorizer = bare.vectorizer_ = None
    return {**_write_learner(bare, writer), "vectorizer": _write_object(model.vectorizer_, writer)}


def _write_dict_vectorizer(model: DictSequenceVectorizer, writer: Writer) -> Entry:
    check_is_fitted(model)
    return {"parameters": _write_all(model.get_params(), writer), "features": writer.space(model._space)}


def _write_template_vectorizer(model: TemplateVectorizer, writer: Writer) -> Entry:
    parameters, fitted = model.get_params() | model._tables_as_fitted(), None
    if model.__sklearn_is_fitted__() or model.n_features is None:
        check_is_fitted(model)
        recipe = model._fitted_recipe()
        values = {name: getattr(recipe, name) for name in ("templates", "edge_templates", "columns")}
        values["functions"] = _function_names(recipe.functions, writer)
        # The tables may be large, so they are stored again only if they have been replaced since the fit.
        tables = {name: getattr(recipe, name) for name in TABLES}
        values |= {name: table for name, table in tables.items() if not _same_items(table, parameters[name])}
        fitted = {**_write_all(values, writer), "features": writer.space(model._space)}
    else:  # hashing needs no fit, but what a preset means must not change with the version that loads it
        parameters |= {name: _without_presets(parameters[name]) for name in ("templates", "edge_templates")}
    parameters["functions"] = _function_names(parameters["functions"], writer)
    return {"parameters": _write_all(parameters, writer), "fitted": fitted}


def _same_items(first: Mapping[str, object] | None, second: Mapping[str, object] | None) -> bool:
    first, second = first or {}, second or {}
    return first.keys() == second.keys() and all(first[name] is second[name] for name in first)


def _without_presets(templates: str | Sequence[str] | None) -> list[str] | None:
    texts = [templates] if isinstance(templates, str) else templates
    return None if texts is None else [each for text in texts for each in PRESETS.get(text.strip(), [text])]


def _function_names(functions: Functions | None, writer: Writer) -> list[str] | None:
    for name, function in (functions or {}).items():
        if writer.functions.setdefault(name, function) != function:
            raise ValueError(
                f"Two template functions or tokenizers are named {name!r}, so load could not tell them apart."
            )
    return None if functions is None else list(functions)


def _write_extractor(model: SpanExtractor, writer: Writer) -> Entry:
    """The fitted tagger and tokenizer also stand for the parameters that they came from."""
    check_is_fitted(model)
    if callable(model.tokenizer_):
        _function_names({"tokenizer": model.tokenizer_}, writer)
    parameters = model.get_params(deep=False) | {"tagger": None, "tokenizer": None, "rules": None}
    del parameters["lexicons"], parameters["vectors"]  # the tagger holds them
    if model.tagger is not None or model.templates is None:
        del parameters["templates"]
    state = model.__getstate__()
    attributes = {name: state.get(name) for name in ("types_", "adjustments_", "held_out_scores_")}
    entry = {
        "parameters": _write_all(parameters, writer),
        "tokenizer": {**tokenizer_as_data(model.tokenizer_), "probe": model._probe.cuts},
        # Inner chains read the same columns, so none can be left out.
        "tagger": _write_object(model.tagger_ if model.inner_ else pruned(model.tagger_), writer),
        "has_default_tagger": model.tagger is None,
        "attributes": _write_all(attributes, writer),
    }
    rules = model._decoding.get("rules", ())
    if model.inner_ or rules or model.threshold_ is not None or model.tokenizer_ == "word-parts":
        writer.version = 2
        entry["decoding"] = model._decoding | {
            "inner": [_write_object(each, writer) for each in model.inner_],
            "rules": [[kind, tokenizer_as_data(pattern)] for kind, pattern in rules],
            "threshold": write_value(model.threshold_, writer),
        }
    return entry


def _write_tabular(model: BaseEstimator, writer: Writer) -> Entry:
    """The fitted learner also stands for the parameter that it was cloned from."""
    check_is_fitted(model)
    if foreign := [part for part in (model.classifier_, model.transformer_) if part is not None]:
        raise TypeError(
            f"{describe(foreign[0])} cannot be saved, because loading runs no code. Pickle the model."
        )
    bare = copy.copy(model)
    bare.crf = bare.crf_ = None
    return {**_write_settings(bare, writer), "crf": _write_object(model.crf_, writer)}


def _write_encoder(model: BaseEstimator, writer: Writer) -> Entry:
    """The network itself is only named."""
    check_is_fitted(model)
    parameters = {name: value for name, value in model.get_params().items() if name not in _LOCAL_PARAMETERS}
    names = "model", "revision", "layers", "pooling", "window", "mean", "factor"
    fitted = {name: getattr(model, f"{name}_") for name in names}
    fitted["vocabulary"], fitted["probe"] = model._signature
    return {"parameters": _write_all(parameters, writer), "fitted": _write_all(fitted, writer)}


_WRITERS: dict[str, Callable[[Any, Writer], Entry]] = {
    "DaskCRF": _write_dask_crf,
    "HMM": _write_hmm,
    "SpanExtractor": _write_extractor,
    "TabularCRF": _write_tabular,
    "DictSequenceVectorizer": _write_dict_vectorizer,
    "TemplateVectorizer": _write_template_vectorizer,
    "TransformerVectorizer": _write_encoder,
}
