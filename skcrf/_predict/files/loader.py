"""A model file as the few objects that prediction needs, none of which is an estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ..._core import ChainModel, FeatureSpace, SequenceMatrix
from ..._features.encoding import matrix_for_predict, read_dicts
from ..._features.extraction.plan import Plan, Recipe
from ..._features.extraction.transformer import HashingTransformer, TemplateTransformer
from ..._features.symbols import Symbol, symbol_features
from ..._features.text.tokenizers import Tokenizer, TokenizerProbe, Words, tokenize
from ..._utils import check_number, check_option, iter_sequences
from ..._utils.types import Sequences
from ...compat._items import matrix_of
from ..labeller import DECODERS, Labeller, ProbabilisticLabeller
from ..spans import rereadable
from ..texts import scheme_of
from .archive import Entry
from .chain import Functions, Reader, read_markov
from .crfsuite import MAGIC, read_chain
from .document import (
    TABLES,
    CannotLoad,
    check_kind,
    check_parameter_names,
    check_union_weights,
    functions_named,
    read_all,
    read_document,
    read_fitted_templates,
    read_output_space,
    read_tokenizer,
)

WITH_PROBABILITIES = ("CRF", "CRFCV", "DaskCRF", "HMM", "SymbolCRF", "compat.CRF")
LEARNERS = (*WITH_PROBABILITIES, "StructuredPerceptron", "StructuredSVM")
VECTORIZERS = ("DictSequenceVectorizer", "TemplateVectorizer", "FeatureUnion")
SERVED_KINDS = (*LEARNERS, *VECTORIZERS, "Pipeline", "SpanExtractor")
UNSERVED_KINDS = ("TransformerVectorizer",)

# Those of all served kinds. One that a later version adds might change predictions, so it is refused.
_PARAMETERS = """
algorithm all_possible_states all_possible_transitions alpha average averaging C c c1 c1s c2 c2s
calibration_candidates calibration_eta calibration_max_trials calibration_rate calibration_samples
checkpoint checkpoint_every class_weight columns constraints cost cv decoder delta early_stopping
edge_templates embeddings emissions_init epsilon error_sensitive fit_boundaries fit_ends functions gamma
keep_tempfiles lexicons linesearch max_iter max_iterations max_linesearch min_count min_freq model_filename
n_features n_init n_iter_no_change n_jobs n_states num_memories on_cut on_overlap pa_type partial_labels
period random_state scheme scoring search_tol shuffle solver start_init symbols tagger templates tokenizer
tol trainer_cls transformer_weights transitions_init update validation_fraction variance vectorizer verbose
verbose_feature_names_out warm_start
"""
PARAMETERS = frozenset(_PARAMETERS.split())


class NeedsEstimators(CannotLoad):
    """A sound model that only `skcrf.load` can open."""


class Templates(NamedTuple):
    """Those of one vectorizer. If it hashes and was never fitted, it has only a recipe."""

    recipe: Recipe
    plan: Plan | None = None
    space: FeatureSpace | None = None


class Features(NamedTuple):
    """What a vectorizer or a union of them does, and its templates."""

    transform: Callable[[Sequences], SequenceMatrix]
    templates: list[Templates]


class StoredLabeller(Labeller):
    """What a learner of the `kind` predicts with its chain."""

    def __init__(self, kind: str, chain: ChainModel, read: Callable[[Sequences], SequenceMatrix]) -> None:
        self.kind, self.chain, self.read, self.n_jobs = kind, chain, read, None
        self.decoder, self.pathless_hint = "viterbi", ""
        self.constraints: str | None = None  # the name of a scheme; the chain has the barriers
        self.symbols: list[Symbol] = []  # of an HMM

    @property
    def _model(self) -> ChainModel:
        return self.chain

    @property
    def _kind(self) -> str:
        return self.kind

    @property
    def _pathless_hint(self) -> str:
        return self.pathless_hint

    def _matrix(self, X: Sequences) -> SequenceMatrix:
        return self.read(X)


class _StoredProbabilisticLabeller(StoredLabeller, ProbabilisticLabeller):
    pass


class ServedModel(NamedTuple):
    labeller: StoredLabeller
    steps: list[Features]  # which X passes through first
    tokenizer: Tokenizer | None = None  # if it reads raw text
    scheme: str | None = None  # of its spans in raw text: see spans_in_texts
    probe: TokenizerProbe = TokenizerProbe({})

    def tokenize(self, texts: Any) -> list[Words]:
        if self.tokenizer is None:
            raise TypeError("This model reads tokens, and has no tokenizer.")
        self.probe.check(self.tokenizer)
        return tokenize(texts, self.tokenizer)

    def features(self, X: Sequences) -> Sequences:
        for step in self.steps:
            X = step.transform(X)
        return X

    @property
    def templates(self) -> list[Templates]:
        return [each for step in self.steps for each in step.templates]

    @property
    def plans(self) -> list[Plan]:
        """Of the templates that read the input."""
        return [each.plan for step in self.steps[:1] for each in step.templates if each.plan]


def read_served(content: bytes, name: str, functions: Functions) -> tuple[ServedModel, Any]:
    """The model in a file of skcrf or of CRFsuite, and the command line's notes."""
    if content.startswith(MAGIC):
        chain = read_chain(content, name)
        return ServedModel(
            _StoredProbabilisticLabeller("CRF", chain, partial(_read_features, chain)), []
        ), None
    return read_document(content, name, functions, _read_model)


def _read_model(entry: Entry, reader: Reader) -> ServedModel:
    if entry["kind"] == "SpanExtractor":
        _check(entry)
        types = read_all({"types": entry["attributes"]["types_"]}, reader)["types"]
        tagger = _read_model(entry["tagger"], reader)
        tokenizer, probe = read_tokenizer(entry["tokenizer"], reader)
        return tagger._replace(tokenizer=tokenizer, probe=probe, scheme=scheme_of(tagger.labeller, types))
    steps = _steps_of(entry)
    if not steps or steps[-1]["kind"] not in LEARNERS:
        raise NeedsEstimators(f"holds a {entry['kind']} that cannot label anything. Open it with skcrf.load.")
    *vectorizers, learner = steps
    return ServedModel(
        _read_learner(learner, reader), [_read_vectorizer(each, reader) for each in vectorizers]
    )


def _check(entry: Entry) -> None:
    if entry["kind"] in UNSERVED_KINDS:
        raise NeedsEstimators(
            f"holds a {entry['kind']}, which needs more than NumPy. Open it with skcrf.load."
        )
    check_kind(entry["kind"], SERVED_KINDS)
    check_parameter_names(entry["kind"], entry["parameters"], PARAMETERS)


def _steps_of(entry: Any) -> list[Entry]:
    """The checked entries that X passes through, in order."""
    if entry in (None, "passthrough"):
        return []
    _check(entry)
    if entry["kind"] == "Pipeline":
        return [inner for _, step in entry["steps"] for inner in _steps_of(step)]
    return [*_steps_of(entry.get("vectorizer")), entry]


def _read_learner(entry: Entry, reader: Reader) -> StoredLabeller:
    kind, parameters = entry["kind"], entry["parameters"]
    if kind == "HMM":
        markov = read_markov(entry["markov"], reader)
        labeller: StoredLabeller = _StoredProbabilisticLabeller(kind, markov.chain, markov.matrix)
        labeller.pathless_hint, labeller.symbols = markov.pathless_hint, markov.symbols
    else:
        chain = reader.chain(entry["chain"])
        read = {"SymbolCRF": _read_symbols, "compat.CRF": _read_items}.get(kind, _read_features)
        cls = _StoredProbabilisticLabeller if kind in WITH_PROBABILITIES else StoredLabeller
        labeller = cls(kind, chain, partial(read, chain))
    chosen = read_all(
        {name: parameters[name] for name in parameters.keys() & {"decoder", "constraints"}}, reader
    )
    labeller.decoder = chosen.get("decoder", "viterbi")
    check_option("decoder", labeller.decoder, DECODERS)
    if isinstance(chosen.get("constraints"), str):
        labeller.constraints = chosen["constraints"]
    return labeller


def _read_features(chain: ChainModel, X: Sequences) -> SequenceMatrix:
    return matrix_for_predict(X, chain.matcher)


def _read_symbols(chain: ChainModel, X: Sequences) -> SequenceMatrix:
    return _read_features(chain, symbol_features(X))


def _read_items(chain: ChainModel, X: Sequences) -> SequenceMatrix:
    return matrix_of(X, chain)


def _read_vectorizer(entry: Entry, reader: Reader) -> Features:
    if entry["kind"] not in VECTORIZERS:
        raise ValueError(f"a {entry['kind']} stands where a transformer belongs")
    parameters = read_all(entry["parameters"], reader)
    if entry["kind"] == "FeatureUnion":
        return _read_union(entry, parameters.get("transformer_weights"), reader)
    if entry["kind"] == "DictSequenceVectorizer":
        space = read_output_space(entry["features"], reader, has_dense=True, has_edge=False)
        return Features(partial(_transform_dicts, space), [])
    if entry["fitted"] is not None:
        tables = {name: parameters.get(name) for name in TABLES}
        plan, space = read_fitted_templates(entry["fitted"], tables, reader)
        return Features(TemplateTransformer(plan, space).transform, [Templates(plan.recipe, plan, space)])
    check_number("n_features", parameters["n_features"], 1, 2**30, integer=True)
    parameters["functions"] = functions_named(parameters["functions"], reader)
    recipe = Recipe(*map(parameters.get, Recipe._fields))
    return Features(HashingTransformer(recipe, parameters["n_features"]).transform, [Templates(recipe)])


def _transform_dicts(space: FeatureSpace, X: Sequences) -> SequenceMatrix:
    return read_dicts(iter_sequences(X), space)


def _read_union(entry: Entry, weights: Any, reader: Reader) -> Features:
    check_union_weights(weights)
    parts = []
    for name, part in entry["steps"]:
        if part == "drop":
            continue
        steps = _steps_of(part)
        if len(steps) != 1:
            raise NeedsEstimators(
                f"has a union whose part {name!r} is no vectorizer. Open it with skcrf.load."
            )
        parts.append((_read_vectorizer(steps[0], reader), (weights or {}).get(name)))
    return Features(partial(_transform_union, parts), [each for part, _ in parts for each in part.templates])


def _transform_union(parts: list[tuple[Features, float | None]], X: Sequences) -> SequenceMatrix:
    X = rereadable(X)
    matrices: Any = [
        part.transform(X) if weight is None else part.transform(X) * weight for part, weight in parts
    ]
    return cast(SequenceMatrix, np.hstack(matrices))
