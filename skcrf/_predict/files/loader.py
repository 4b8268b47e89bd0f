"""The one reader of model files. It checks a file and gives its parts, without importing an estimator."""

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..._core import ChainModel, FeatureSpace, SequenceMatrix
from ..._features.encoding import matrix_by_name, matrix_for_predict
from ..._features.extraction.plan import Plan, Recipe
from ..._features.symbols import symbol_features
from ..._features.text.spans import Adjustment
from ..._features.text.tokenizers import TokenizerProbe, is_pattern, tokenizer_from_data
from ..._utils import ParameterError, check_flags, check_number, describe
from ..._utils.types import Sequences
from ..._version import __version__
from ..extraction import check_threshold
from .archive import Entry
from .chain import Functions, Reader, read_markov
from .crfsuite import IMPLIED_PARAMETERS, MAGIC, read_chain
from .values import read_value

FORMAT_VERSION = 2
FITTED_ATTRIBUTE = re.compile(r"[a-z]\w*_")
TABLES = ("lexicons", "embeddings")

# What a damaged zip raises, and a document in which something is missing or has another type.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError)
_WRONG_STRUCTURE = (LookupError, TypeError, AttributeError, OverflowError)
_OTHER_FORMATS = {
    MAGIC: " For a CRFsuite model, use skcrf.io.read_crfsuite.",
    b"\x80": " It looks like a pickle, which skcrf.load never runs.",
}
_MAX_PROCESSES = 1024


class CannotLoad(ValueError):
    """A file that may be sound, but needs more than this call has. The message follows the file's name."""


class Part(NamedTuple):
    """An estimator, a vectorizer or a container of them, as a file holds it."""

    kind: str
    parameters: dict[str, Any]
    state: dict[str, Any]  # what the fit gave it, under the names of the object's attributes

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """Those of a Pipeline or a union, each a name with a Part, None, "passthrough" or "drop"."""
        return self.state.get("steps", [])

    def walk(self) -> Iterator["Part"]:
        """This part and all within it, in the order in which the input reaches them."""
        for value in *self.state.values(), *(step for _, step in self.steps):
            if isinstance(value, Part):
                yield from value.walk()
        yield self


def checked_functions(functions: Functions | None) -> Functions:
    if not (functions is None or (isinstance(functions, Mapping) and all(map(callable, functions.values())))):
        raise ParameterError(f"functions must be a dict from names to functions, not {describe(functions)}.")
    return functions or {}


@contextmanager
def errors_in_file(name: str, content: bytes = b"") -> Iterator[None]:
    """Turn whatever goes wrong in reading a model into one clear ValueError that names the file."""
    try:
        yield
    except CannotLoad as error:
        raise CannotLoad(f"{name} {error}") from None
    except (ValueError, *_DAMAGE) as error:
        hint = "".join(hint for start, hint in _OTHER_FORMATS.items() if content.startswith(start))
        cause = str(error).rstrip(".") or "it is cut short"
        raise ValueError(f"{name} is not a valid skcrf model: {cause}.{hint}") from None
    except _WRONG_STRUCTURE as error:
        raise ValueError(
            f"{name} is not a valid skcrf model: an entry is missing or wrong ({error!r})."
        ) from None


def read_either_format(content: bytes, name: str, functions: Functions) -> tuple[Part, Any]:
    """As `read_parts`, but a file of CRFsuite's is taken too."""
    if content.startswith(MAGIC):
        return Part("CRF", dict(IMPLIED_PARAMETERS), {"_fitted": read_chain(content, name)}), None
    return read_parts(content, name, functions)


def read_parts(
    content: bytes, name: str, functions: Functions, scorers: Mapping[str, object] | None = None
) -> tuple[Part, Any]:
    """The file's model, and the command's notes. Without `scorers`, a scorer is read as its name."""
    with errors_in_file(name, content):
        reader = Reader(content, functions, scorers)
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
        return _read_part(document["model"], reader), document.get("data")


def check_parameter_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(names).difference(known):
        raise CannotLoad(
            f"gives {kind} the parameter {min(unknown)!r}, which this version of skcrf lacks. Upgrade skcrf."
        )


def _read_part(entry: Any, reader: Reader) -> Any:
    if entry in (None, "passthrough", "drop"):
        return entry
    kind = entry["kind"]
    if kind not in KINDS:
        raise CannotLoad(f"holds a {kind!r}, which this version of skcrf lacks. Upgrade skcrf.")
    check_parameter_names(kind, entry["parameters"], PARAMETERS)
    parameters = _read_values(entry["parameters"], reader)
    return Part(kind, parameters, KINDS[kind].read_state(entry, parameters, reader))


def _read_values(entries: Entry, reader: Reader) -> dict[str, Any]:
    return {name: read_value(entry, reader) for name, entry in entries.items()}


def _read_learner(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    state = _read_values(entry["attributes"], reader)
    if wrong := [name for name in state if not FITTED_ATTRIBUTE.fullmatch(name)]:
        raise ValueError(f"{wrong[0]!r} is not a fitted attribute")
    if entry["kind"] == "HMM":
        return state | {"_markov": read_markov(entry["markov"], reader)}
    if entry["kind"] == "DaskCRF":
        state["vectorizer_"] = vectorizer = _read_part(entry["vectorizer"], reader)
        if vectorizer is not None and vectorizer.kind not in ("DictSequenceVectorizer", "TemplateVectorizer"):
            raise ValueError("a DaskCRF has no proper vectorizer")
    return state | {"_fitted": reader.chain(entry["chain"])}


def _read_output_space(entry: Entry, reader: Reader, *, has_dense: bool, has_edge: bool) -> FeatureSpace:
    space = reader.space(entry["features"])
    if (space.dense.width and not (has_dense and space.dense.names)) or (space.edge.width and not has_edge):
        raise ValueError("a vectorizer has features that it cannot make")
    return space


def _read_dict_vectorizer(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    return {"_space": _read_output_space(entry, reader, has_dense=True, has_edge=False)}


def _functions_named(names: list[str] | None, reader: Reader, what: str = "template functions") -> Any:
    if missing := [name for name in names or () if name not in reader.functions]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise CannotLoad(
            f"uses {what} of your own, and a file holds no code. Hand them over: "
            f"skcrf.load(path, functions={{{example}}})."
        )
    return None if names is None else {name: reader.functions[name] for name in names}


def _read_template_vectorizer(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    parameters["functions"] = _functions_named(parameters.get("functions"), reader)
    if (fitted := entry["fitted"]) is None:
        check_number("n_features", parameters["n_features"], 1, 2**30, integer=True)
        return {}
    values = _read_values({name: value for name, value in fitted.items() if name != "features"}, reader)
    values["functions"] = _functions_named(values["functions"], reader)
    # The lexicons and embeddings are those of the parameters, unless the entry has its own.
    plan = Plan(Recipe(**({name: parameters.get(name) for name in TABLES} | values)))
    has_dense = any(template.is_dense for template in plan.state)
    space = _read_output_space(fitted, reader, has_dense=has_dense, has_edge=bool(plan.edge))
    return {"plan": plan, "space": space}


def _read_encoder(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    return _read_values(entry["fitted"], reader)


def _read_extractor(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    stored, attributes = entry["tokenizer"], _read_values(entry["attributes"], reader)
    if stored["kind"] == "function":
        _functions_named(["tokenizer"], reader, "a tokenizer")
    parameters["tokenizer"] = tokenizer_from_data(stored, reader.functions)
    cuts = {sample: list(map(str.__str__, words)) for sample, words in stored.get("probe", {}).items()}
    return {
        "tagger_": _read_part(entry["tagger"], reader),
        "tokenizer_": parameters["tokenizer"],
        "types_": attributes["types_"],
        "adjustments_": [Adjustment(*fields) for fields in attributes["adjustments_"]],
        "_probe": TokenizerProbe(cuts),
        "has_default_tagger": entry["has_default_tagger"],
        "held_out_scores_": attributes.get("held_out_scores_"),
        **_read_decoding(entry.get("decoding", {}), parameters, reader),
    }


def _read_decoding(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    inner = [_read_part(each, reader) for each in entry.get("inner", [])]
    if not all(KINDS[each.kind].read_input for each in inner):
        raise ValueError("an extractor has an inner chain that cannot label anything")
    rules = [(kind, tokenizer_from_data(data, {})) for kind, data in entry.get("rules", [])]
    if not all(isinstance(kind, str | None) and is_pattern(pattern) for kind, pattern in rules):
        raise ValueError("a rule is not a span type with a pattern")
    if rules:
        parameters["rules"] = {key: [pattern for kind, pattern in rules if kind == key] for key, _ in rules}
    if (threshold := read_value(entry.get("threshold"), reader)) is not None:
        check_threshold(threshold)
    flags = {name: entry.get(name, False) for name in ("joins_overlaps", "allows_same_ends")}
    check_flags(**flags)
    return {"inner_": inner, "threshold_": threshold, "_decoding": {"rules": rules, **flags}}


def _read_tabular(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    stored, learner = _read_values(entry["attributes"], reader), _read_part(entry["crf"], reader)
    if not KINDS[learner.kind].read_input or not all(map(FITTED_ATTRIBUTE.fullmatch, stored)):
        raise ValueError("a TabularCRF has no proper learner or attributes")
    return stored | {"crf_": learner, "transformer_": None, "classifier_": None}


def _read_container(entry: Entry, parameters: dict[str, Any], reader: Reader) -> dict[str, Any]:
    """scikit-learn makes these checks in fit, which a loaded model does not go through."""
    kind, steps = entry["kind"], [(name, _read_part(step, reader)) for name, step in entry["steps"]]
    names_are_right = all(isinstance(name, str) for name, _ in steps)
    if not (steps and names_are_right) or parameters.keys() - CONTAINER_PARAMETERS[kind]:
        raise ValueError(f"a {kind} has wrong steps or parameters")
    is_union = kind == "FeatureUnion"
    for name, step in steps if is_union else steps[:-1]:
        if step not in ("passthrough", "drop" if is_union else None) and not _transforms(step):
            raise ValueError(f"the step {name!r} is not a transformer")
    if parameters.get("n_jobs") is not None:
        check_number("n_jobs", parameters["n_jobs"], -_MAX_PROCESSES, _MAX_PROCESSES, integer=True)
    if not isinstance(weights := parameters.get("transformer_weights"), dict | None):
        raise ValueError("transformer_weights is not a dict")
    for weight in (weights or {}).values():
        if weight is not None:
            check_number("a transformer's weight", weight, -math.inf)
    return {"steps": steps}


def _transforms(step: object) -> bool:
    return isinstance(step, Part) and not any(KINDS[each.kind].read_input for each in step.walk())


def _read_features(X: Sequences, chain: ChainModel) -> SequenceMatrix:
    return matrix_for_predict(X, chain.matcher)


def _read_symbols(X: Sequences, chain: ChainModel) -> SequenceMatrix:
    return _read_features(symbol_features(X), chain)


class Kind(NamedTuple):
    """How to read one kind of part, and for a learner, how it predicts."""

    read_state: Callable[[Entry, dict[str, Any], Reader], dict[str, Any]]
    read_input: Callable[[Sequences, ChainModel], SequenceMatrix] | None = None  # only learners have one
    has_probabilities: bool = False


# All that a file can hold. The names are part of the format, and `pickles.class_named` finds their classes.
KINDS = {
    "CRF": Kind(_read_learner, _read_features, has_probabilities=True),
    "CRFCV": Kind(_read_learner, _read_features, has_probabilities=True),
    "DaskCRF": Kind(_read_learner, _read_features, has_probabilities=True),
    "HMM": Kind(_read_learner, _read_symbols, has_probabilities=True),
    "SpanExtractor": Kind(_read_extractor),
    "StructuredPerceptron": Kind(_read_learner, _read_features),
    "StructuredSVM": Kind(_read_learner, _read_features),
    "SymbolCRF": Kind(_read_learner, _read_symbols, has_probabilities=True),
    "TabularCRF": Kind(_read_tabular, has_probabilities=True),
    "compat.CRF": Kind(_read_learner, matrix_by_name, has_probabilities=True),
    "DictSequenceVectorizer": Kind(_read_dict_vectorizer),
    "TemplateVectorizer": Kind(_read_template_vectorizer),
    "TransformerVectorizer": Kind(_read_encoder),
    "Pipeline": Kind(_read_container),
    "FeatureUnion": Kind(_read_container),
}

# Those that every supported version of scikit-learn has, but no cache.
CONTAINER_PARAMETERS = {
    "Pipeline": ("verbose",),
    "FeatureUnion": ("transformer_weights", "n_jobs", "verbose", "verbose_feature_names_out"),
}

# Those of all kinds. One that a later version adds might change predictions, so it is refused.
_PARAMETERS = """
classifier crf sequence sort_by transformer
algorithm all_possible_states all_possible_transitions alpha average averaging C c c1 c1s c2 c2s
calibration_candidates calibration_eta calibration_max_trials calibration_rate calibration_samples
checkpoint checkpoint_every class_weight columns constraints cost cv decoder delta early_stopping
edge_templates embeddings emissions_init epsilon error_sensitive fit_boundaries fit_ends functions gamma
keep_tempfiles lexicons linesearch max_iter max_iterations max_linesearch min_count min_freq model_filename
n_features n_init n_iter_no_change n_jobs n_states num_memories on_cut on_overlap pa_type partial_labels
period random_state scheme scoring search_tol shuffle solver start_init symbols tagger templates tokenizer
tol trainer_cls transformer_weights transitions_init update validation_fraction variance vectorizer verbose
verbose_feature_names_out warm_start batch_size cache_dir cache_size device layers model pooling revision scale window
min_texts order rules target_recall threshold vectors
"""
PARAMETERS = frozenset(_PARAMETERS.split())
