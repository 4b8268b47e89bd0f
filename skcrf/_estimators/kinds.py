"""Each kind of object that a file can hold. To add one, give it a line in KINDS and a fixture."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from .._features.language.presets import PRESETS
from .._features.text.spans import Adjustment
from .._features.text.tokenizers import tokenizer_as_data
from .._predict.files.archive import Entry
from .._predict.files.chain import Functions, Reader, Writer, read_markov, write_markov
from .._predict.files.document import (
    TABLES,
    check_kind,
    check_parameter_names,
    check_union_weights,
    functions_named,
    read_all,
    read_fitted_templates,
    read_output_space,
    read_tokenizer,
)
from .._predict.files.values import NotData, write_value
from .._utils import check_number, check_option, describe
from ..compat import CRF as CompatibleCRF
from ..encoders import TransformerVectorizer
from ..encoders._pieces import POOLINGS, Reading, Signature
from .crf import CRF, SymbolCRF
from .crf_cv import CRFCV
from .dask import DaskCRF
from .extractor import SpanExtractor
from .hmm import HMM
from .perceptron import StructuredPerceptron
from .pruning import pruned
from .svm import StructuredSVM
from .vectorizers import DictSequenceVectorizer, TemplateVectorizer
from .wrappers import open_model, unwrapped

# These belong to one machine, and a file should not decide where its reader writes.
LOCAL_PARAMETERS = ("device", "cache_dir", "cache_size")


def fitted_values(model: TransformerVectorizer) -> dict[str, Any]:
    names = "model", "revision", "layers", "pooling", "window", "mean", "factor"
    signature = Signature(*model._signature)
    values = {name: getattr(model, f"{name}_") for name in names}
    return values | {"vocabulary": signature.vocabulary, "probe": signature.states}


def set_fitted_values(model: TransformerVectorizer, values: dict[str, Any]) -> None:
    """This loads no network: the first call of `transform` does, and checks it."""
    name, revision, vocabulary, layers = (
        values[key] for key in ("model", "revision", "vocabulary", "layers")
    )
    if not (isinstance(name, str) and isinstance(vocabulary, str) and isinstance(revision, str | None)):
        raise ValueError("an encoder has no proper name")
    for layer in layers:
        check_number("an encoder's layer", layer, 0, integer=True)
    check_option("an encoder's pooling", values["pooling"], POOLINGS)
    check_number("an encoder's window", values["window"], 1, integer=True)
    mean, factor, probe = vectors = values["mean"], values["factor"], values["probe"]
    is_sound = all(
        vector.dtype == np.float32 and vector.shape == (mean.size,) and np.isfinite(vector).all()
        for vector in vectors
    )
    if not (is_sound and layers and mean.size and mean.size % len(layers) == 0):
        raise ValueError("an encoder's scaling does not fit its layers")
    reading = Reading(tuple(layers), values["pooling"], values["window"])
    model._set_fitted(name, revision, reading, Signature(vocabulary, probe), mean, factor)


_FITTED_ATTRIBUTE = re.compile(r"[a-z]\w*_")
_MAX_PROCESSES = 1024


def write_object(model: BaseEstimator, writer: Writer) -> Any:
    model = unwrapped(model)
    if model is None or (isinstance(model, str) and model in ("passthrough", "drop")):
        return model
    for name, kind in KINDS.items():
        if type(model) is kind.cls:
            return {"kind": name, **kind.write(model, writer)}
    raise TypeError(
        f"{describe(model)} cannot be saved, because loading runs no code. A file can hold {', '.join(KINDS)} "
        "and the best estimator of a fitted search, but no subclass of them. Pickle other objects."
    )


def read_object(entry: Any, reader: Reader) -> Any:
    if entry in (None, "passthrough", "drop"):
        return entry
    check_kind(entry["kind"], KINDS)
    kind = KINDS[entry["kind"]]
    return kind.read(kind.cls, entry, reader)


def _write_all(values: dict[str, Any], writer: Writer) -> Entry:
    entries = {}
    for name, value in values.items():
        try:
            entries[name] = write_value(value, writer)
        except NotData as error:
            raise TypeError(f"{name} cannot be saved: {error}.") from None
    return entries


def _construct(cls: type, entry: Entry, reader: Reader, **more: object) -> Any:
    """A parameter that the file lacks takes its default."""
    parameters = read_all(entry["parameters"], reader)
    check_parameter_names(cls.__name__, parameters, inspect.signature(cls).parameters)
    return cls(**{**parameters, **more})


def _write_estimator(model: BaseEstimator, writer: Writer) -> Entry:
    return {"chain": writer.chain(model._model), **_write_settings(model, writer)}


def _write_hmm(model: HMM, writer: Writer) -> Entry:
    return {"markov": write_markov(model._fitted_markov, writer), **_write_settings(model, writer)}


def _write_settings(model: BaseEstimator, writer: Writer) -> Entry:
    entry: Entry = {"parameters": {}, "attributes": {}}
    attributes = {name: value for name, value in vars(model).items() if _FITTED_ATTRIBUTE.fullmatch(name)}
    for group, values in ("parameters", model.get_params(deep=False)), ("attributes", attributes):
        for name, value in values.items():
            try:
                entry[group][name] = write_value(value, writer)
            except NotData as error:  # the chain holds all that prediction needs, so this must not lose it
                warnings.warn(
                    f"{name} is left out of the file: {error}. Predictions do not change.", stacklevel=2
                )
    return entry


def _read_estimator(cls: type, entry: Entry, reader: Reader) -> Any:
    model = _read_settings(cls, entry, reader)
    model._fitted = reader.chain(entry["chain"])
    return model


def _read_hmm(cls: type, entry: Entry, reader: Reader) -> Any:
    model = _read_settings(cls, entry, reader)
    model._markov = read_markov(entry["markov"], reader)
    return model


def _read_settings(cls: type, entry: Entry, reader: Reader) -> Any:
    model = _construct(cls, entry, reader)
    for name, value in read_all(entry["attributes"], reader).items():
        if not _FITTED_ATTRIBUTE.fullmatch(name) or hasattr(cls, name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        setattr(model, name, value)
    return model


def _write_dask_crf(model: DaskCRF, writer: Writer) -> Entry:
    """The fitted vectorizer also stands for the parameter that it was cloned from."""
    bare = copy.copy(model)
    bare.vectorizer = bare.vectorizer_ = None
    return {**_write_estimator(bare, writer), "vectorizer": write_object(model.vectorizer_, writer)}


def _read_dask_crf(cls: type, entry: Entry, reader: Reader) -> Any:
    model, fitted = _read_estimator(cls, entry, reader), read_object(entry["vectorizer"], reader)
    if not (fitted is None or isinstance(fitted, (DictSequenceVectorizer, TemplateVectorizer))):
        raise ValueError("a DaskCRF has no proper vectorizer")
    model.vectorizer, model.vectorizer_ = fitted and clone(fitted), fitted
    return model


def _write_dict_vectorizer(model: DictSequenceVectorizer, writer: Writer) -> Entry:
    check_is_fitted(model)
    return {"parameters": _write_all(model.get_params(), writer), "features": writer.space(model._space)}


def _read_dict_vectorizer(cls: type, entry: Entry, reader: Reader) -> Any:
    model = _construct(cls, entry, reader)
    model._space = read_output_space(entry["features"], reader, has_dense=True, has_edge=False)
    return model


def _write_template_vectorizer(model: TemplateVectorizer, writer: Writer) -> Entry:
    parameters, fitted = model.get_params(), None
    if model.__sklearn_is_fitted__() or model.n_features is None:
        check_is_fitted(model)
        recipe = model._fitted_recipe()
        values = {name: getattr(recipe, name) for name in ("templates", "edge_templates", "columns")}
        values["functions"] = _function_names(recipe.functions, writer)
        # The tables may be large, so they are stored again only if they have been replaced since the fit.
        values |= {
            n: getattr(recipe, n) for n in TABLES if not _same_items(getattr(recipe, n), parameters[n])
        }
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


def _read_template_vectorizer(cls: type, entry: Entry, reader: Reader) -> Any:
    model = _construct(cls, entry, reader)
    model.functions = functions_named(model.functions, reader)
    if entry["fitted"] is not None:
        tables = {name: getattr(model, name) for name in TABLES}
        model._set_fitted(*read_fitted_templates(entry["fitted"], tables, reader))
    return model


def _write_extractor(model: SpanExtractor, writer: Writer) -> Entry:
    """The fitted tagger and tokenizer also stand for the parameters that they came from."""
    check_is_fitted(model)
    if callable(model.tokenizer_):
        _function_names({"tokenizer": model.tokenizer_}, writer)
    return {
        "parameters": _write_all(model.get_params(deep=False) | {"tagger": None, "tokenizer": None}, writer),
        "tokenizer": {**tokenizer_as_data(model.tokenizer_), "probe": model._probe.cuts},
        "tagger": write_object(pruned(model.tagger_), writer),
        "has_default_tagger": model.tagger is None,
        "attributes": _write_all({"types_": model.types_, "adjustments_": model.adjustments_}, writer),
    }


def _read_extractor(cls: type, entry: Entry, reader: Reader) -> Any:
    tokenizer, probe = read_tokenizer(entry["tokenizer"], reader)
    tagger, attributes = read_object(entry["tagger"], reader), read_all(entry["attributes"], reader)
    open_model(tagger)  # refuses what is no fitted tagger
    unfitted = None if entry["has_default_tagger"] else clone(tagger)
    model = _construct(cls, entry, reader, tagger=unfitted, tokenizer=tokenizer)
    model.tagger_, model.tokenizer_, model.types_ = tagger, tokenizer, attributes["types_"]
    model._probe = probe
    model.adjustments_ = [Adjustment(*fields) for fields in attributes["adjustments_"]]
    return model


def _write_encoder(model: TransformerVectorizer, writer: Writer) -> Entry:
    check_is_fitted(model)
    parameters = {name: value for name, value in model.get_params().items() if name not in LOCAL_PARAMETERS}
    return {"parameters": _write_all(parameters, writer), "fitted": _write_all(fitted_values(model), writer)}


def _read_encoder(cls: type, entry: Entry, reader: Reader) -> Any:
    if entry["parameters"].keys() & LOCAL_PARAMETERS:
        raise ValueError("an encoder names a device or a cache")
    model = _construct(cls, entry, reader)
    set_fitted_values(model, read_all(entry["fitted"], reader))
    return model


class Kind(NamedTuple):
    cls: type
    write: Callable[[Any, Writer], Entry] = _write_estimator
    read: Callable[[type, Entry, Reader], Any] = _read_estimator


def _container(cls: type, members: str, *parameters: str) -> Kind:
    """One of scikit-learn's. The parameters are those that every supported version has, but no cache."""

    def write(model: BaseEstimator, writer: Writer) -> Entry:
        return {
            "parameters": _write_all({name: getattr(model, name) for name in parameters}, writer),
            "steps": [[name, write_object(step, writer)] for name, step in getattr(model, members)],
        }

    def read(cls: type, entry: Entry, reader: Reader) -> Any:
        steps = [(name, read_object(step, reader)) for name, step in entry["steps"]]
        if (
            not steps
            or not all(isinstance(name, str) for name, _ in steps)
            or entry["parameters"].keys() - parameters
        ):
            raise ValueError(f"a {cls.__name__} has wrong steps or parameters")
        model = _construct(cls, entry, reader, **{members: steps})
        _check_container(model, steps)
        return model

    return Kind(cls, write, read)


def _check_container(model: Pipeline | FeatureUnion, steps: list[tuple[str, Any]]) -> None:
    """scikit-learn checks these in fit, which a loaded model does not go through."""
    is_union = isinstance(model, FeatureUnion)
    for name, step in steps if is_union else steps[:-1]:
        is_skipped = step in ("passthrough", "drop" if is_union else None)
        if not (is_skipped or hasattr(step, "transform")):
            raise ValueError(f"the step {name!r} is not a transformer")
    if not is_union:
        return
    if model.n_jobs is not None:
        check_number("n_jobs", model.n_jobs, -_MAX_PROCESSES, _MAX_PROCESSES, integer=True)
    check_union_weights(model.transformer_weights)


# The names are part of the format: they stay, whatever becomes of the classes.
KINDS = {
    "CRF": Kind(CRF),
    "CRFCV": Kind(CRFCV),
    "DaskCRF": Kind(DaskCRF, _write_dask_crf, _read_dask_crf),
    "HMM": Kind(HMM, _write_hmm, _read_hmm),
    "SpanExtractor": Kind(SpanExtractor, _write_extractor, _read_extractor),
    "StructuredPerceptron": Kind(StructuredPerceptron),
    "StructuredSVM": Kind(StructuredSVM),
    "SymbolCRF": Kind(SymbolCRF),
    "compat.CRF": Kind(CompatibleCRF),
    "DictSequenceVectorizer": Kind(DictSequenceVectorizer, _write_dict_vectorizer, _read_dict_vectorizer),
    "TemplateVectorizer": Kind(TemplateVectorizer, _write_template_vectorizer, _read_template_vectorizer),
    "TransformerVectorizer": Kind(TransformerVectorizer, _write_encoder, _read_encoder),
    "Pipeline": _container(Pipeline, "steps", "verbose"),
    "FeatureUnion": _container(
        FeatureUnion,
        "transformer_list",
        "transformer_weights",
        "n_jobs",
        "verbose",
        "verbose_feature_names_out",
    ),
}
