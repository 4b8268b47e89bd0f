"""What `train` and `tune` share: the options, the learner, and the training file as a matrix."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, make_pipeline

from .. import CRF, HMM, StructuredPerceptron, StructuredSVM
from .._core import CONSTRAINT_SCHEMES, SCHEMES, are_span_tags, is_span_tag, parse_tags, scheme_name
from .._estimators.saving import save_with_notes
from .._features.language.macros import is_line
from .._utils import plural
from ..datasets._column_file import WHITESPACE
from ..datasets._jsonl import label_key
from ..datasets._reading import Sentence, sharing
from ..datasets._writing import values_of
from ..io import write_crfsuite
from ._console import note, progress, shows_progress
from ._data_file import DataFile, FileLayout, add_data_arguments
from ._doubts import LabelTally, doubt_lengths, doubt_training_file
from ._encoder import add_encoder_settings
from ._features import default_templates, describe_features, given_templates, make_vectorizer
from ._layout import training_layout
from ._models import has_crfsuite_suffix
from ._parameters import assignment, check_names, parameters_in
from ._paths import check_output
from ._scores import check_labelled, why_no_spans
from ._span_file import add_alignment_arguments
from ._token_style import token_style

LEARNERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "crf": (CRF, {}),
    "sgd": (CRF, {"solver": "sgd"}),
    "perceptron": (StructuredPerceptron, {}),
    "pa": (StructuredPerceptron, {"update": "pa"}),
    "arow": (StructuredPerceptron, {"update": "arow"}),
    "svm": (StructuredSVM, {}),
    "hmm": (HMM, {}),
}
_PARAMETER_OPTIONS = ("c1", "c2", "max_iter", "constraints", "n_jobs", "random_state")
_SEQUENCES_LOOKED_AT = 200
_MANY_LABELS = 100
_LATER_COLUMN = re.compile(r"\b(pos|col[0-9]+)\[|^chunk$")


class TrainingSet(NamedTuple):
    """A training file, in the form that the estimator takes."""

    X: Any
    y: list[Any]
    vectorizer: BaseEstimator | None  # fitted, or None for the HMM
    layout: FileLayout


def add_learning_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser).add_argument(
        "--scheme",
        choices=SCHEMES,
        help="for tokens, needed only for io, where a run of a label is a span; for raw text, the tags to learn",
    )
    add_alignment_arguments(parser)
    features = parser.add_argument_group("features")
    add = features.add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add(
        "-t",
        "--template",
        help="a preset (default, pos, ner, chunk, fields, characters) or a template; may be repeated",
        **many,
    )
    add("-T", "--template-file", metavar="FILE", help="a CRF++ or Wapiti template file", **many)
    add("--edge-template", metavar="TEMPLATE", help="a template whose features score pairs of labels", **many)
    add("--lexicon", type=assignment, metavar="NAME=FILE", help="for .lexicon(NAME): an entry a line", **many)
    add("--min-count", type=int, default=1, metavar="N", help="drop features that occur fewer times")
    add("--hash", type=int, metavar="N", help="hash the features into N columns, and keep no names")
    add("--encoder", metavar="NAME", help="add the states of this Hugging Face network, by name or folder")
    add_encoder_settings(features, "scale=2, device=cuda or cache_dir=FOLDER")
    add = parser.add_argument_group("learning").add_argument
    add("-l", "--learner", choices=LEARNERS, default="crf", help="default: crf")
    add("--c1", type=float, help="the L1 penalty of crf and sgd; above 0 it makes the model smaller")
    add("--c2", type=float, help="the L2 penalty of crf and sgd")
    add("--max-iter", type=int, metavar="N", help="the most iterations")
    add("--constraints", choices=CONSTRAINT_SCHEMES, help="never predict what this tag scheme forbids")
    add("-j", "--jobs", dest="n_jobs", type=int, metavar="N", help="threads; -1 for all cores (default: 1)")
    add("--seed", dest="random_state", type=int, default=0, metavar="N", help="default: 0")
    add("--set", type=assignment, metavar="NAME=VALUE", help="any other parameter of the estimator", **many)


def make_estimator(options: Namespace, usual: dict[str, Any] | None = None, /, **more: object) -> Any:
    """The unfitted learner, with its parameters checked. Options override the `usual` ones, and `more` both."""
    cls, parameters = LEARNERS[options.learner]
    known, owner = cls().get_params(), f"The learner {options.learner}"
    usual = {name: value for name, value in (usual or {}).items() if name in known}
    given = {
        name: getattr(options, name) for name in _PARAMETER_OPTIONS if getattr(options, name) is not None
    }
    parameters = {"verbose": shows_progress(options), **usual, **parameters, **given}
    if options.output and has_crfsuite_suffix(options.output):
        parameters["fit_boundaries"] = False
    elif options.scheme == "io":
        parameters.setdefault("constraints", "io")  # it forbids nothing, but the model then knows its spans
    parameters |= parameters_in(options.set, known, owner) | more
    check_names(parameters, known, owner)
    estimator = cls(**parameters)
    estimator._check_parameters()
    return estimator


def check_model_output(options: Namespace, *more_inputs: str | None) -> None:
    inputs = options.file, options.label_file, *options.template_file, *(path for _, path in options.lexicon)
    check_output(options.output, *inputs, *more_inputs, is_model=True)
    if has_crfsuite_suffix(options.output) and (
        options.format != "crfsuite" or options.hash or options.constraints
    ):
        raise ValueError(
            "A .crfsuite file holds no templates, so it needs --format crfsuite, without --hash or "
            "--constraints. Give -o another suffix, such as .skcrf."
        )


def read_corpus(source: DataFile, options: Namespace, estimator: BaseEstimator) -> TrainingSet:
    """The tokens pass through the vectorizer as they are read. Only the labels are kept."""
    templates = given_templates(options)
    counts_columns, tally = any(map(is_line, templates)), LabelTally()
    names_columns = any(map(_LATER_COLUMN.search, [*templates, *options.edge_template]))
    if counts_columns and not options.separator and source.format() == "conll":
        options = Namespace(**vars(options) | {"separator": WHITESPACE})  # as CRF++ and Wapiti split
    layout = training_layout(
        source, options, keeps_ids=counts_columns, keeps_constants=counts_columns or names_columns
    )
    sentences = tally.watching(source.sentences(layout))
    first = list(islice(sentences, _SEQUENCES_LOOKED_AT))
    if not first:
        raise ValueError(f"{source.name} has no tokens.")
    words = (values_of(token)[0] for sentence in first for token in sentence.tokens)
    layout = layout._replace(token_style=token_style(words))
    has_spans = bool(scheme_of(options) or tally.strays() or are_span_tags(tally.counts))
    vectorizer = make_vectorizer(
        options, layout, templates, default_templates(layout, set(tally.counts), has_spans)
    )
    X, y = encode(progress(chain(first, sentences), options, "Reading"), vectorizer, fit=True)
    check_labelled(y, layout, source.name)
    corpus = TrainingSet(X, y, vectorizer, layout)
    if layout.label == "auto":  # the model keeps that, as another file may have another of the usual keys
        layout = layout._replace(label=label_key(first[0].rows, layout.columns))
    _summarise(source.name, corpus._replace(layout=layout), tally, estimator, options)
    doubt_training_file(source.name, layout, first, tally, options)
    doubt_lengths(source.name, list(map(len, y)), options)
    return corpus


def scheme_of(options: Namespace) -> str | None:
    """The tag scheme, if the labels cannot show it or the options name it."""
    return options.scheme or ("io" if options.constraints == "io" else None)


def _summarise(
    name: str, corpus: TrainingSet, tally: LabelTally, estimator: BaseEstimator, options: Namespace
) -> None:
    labels = list(tally.counts)
    if scheme := scheme_of(options):
        parse_tags(labels, scheme)
    elif are_span_tags(labels) or tally.strays():
        scheme = scheme_name(filter(is_span_tag, labels))
    parts = [plural(len(labels), "label"), f"the {scheme} scheme" if scheme else "no tag scheme"]
    parts += describe_features(corpus.vectorizer)
    reason = "" if scheme else f" No span scores, as {why_no_spans(tally)}"
    note(options, f"Read {name} with {corpus.layout.as_options()}: {', '.join(parts)}.{reason}")
    note_fast_option(len(labels), estimator, options)


def note_fast_option(n_labels: int, estimator: BaseEstimator, options: Namespace) -> None:
    if n_labels >= _MANY_LABELS and getattr(estimator, "all_possible_transitions", False):
        note(options, f"With {n_labels:,} labels, --set all_possible_transitions=false is the fast option.")


def encode(sentences: Iterable[Sentence], vectorizer: Any, *, fit: bool) -> tuple[Any, list[Any]]:
    share, y = sharing(), []

    def tokens() -> Iterator[list[Any]]:
        for sequence, labels, _, _ in sentences:
            y.append(tuple(map(share, labels or ())))
            yield sequence

    if vectorizer is None:
        return [tuple(map(share, each)) for each in tokens()], y
    X = list(tokens()) if isinstance(vectorizer, FeatureUnion) else tokens()  # each part reads them
    return vectorizer.fit_transform(X) if fit else vectorizer.transform(X), y


def fit_and_save(estimator: BaseEstimator, corpus: TrainingSet, options: Namespace) -> None:
    estimator.fit(corpus.X, corpus.y)
    model = silenced(make_pipeline(corpus.vectorizer, estimator) if corpus.vectorizer else estimator)
    if has_crfsuite_suffix(options.output):
        write_crfsuite(model, options.output)
    else:
        save_with_notes(model, options.output, corpus.layout._asdict())
    note(
        options,
        f"Wrote {options.output}: {type(estimator).__name__} with {len(estimator.classes_):,} labels, from "
        f"{len(corpus.y):,} sequences ({sum(map(len, corpus.y)):,} tokens) in {estimator.n_iter_} iterations.",
    )


def silenced(model: BaseEstimator) -> BaseEstimator:
    """Without the progress bars of this run, which a saved model would keep."""
    return model.set_params(**{name: False for name in model.get_params() if name.endswith("verbose")})
