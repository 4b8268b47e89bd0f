"""What `train` and `tune` share: the options, the learner, and the training file as a matrix."""

import ast
import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from .. import CRF, HMM, DictSequenceVectorizer, StructuredPerceptron, StructuredSVM, TemplateVectorizer
from .._features.language.macros import is_line
from .._features.language.presets import PRESETS
from .._labels import CONSTRAINT_SCHEMES, SCHEMES, are_span_tags, is_span_tag, parse_tags, scheme_name
from .._storage.files import save_with_notes
from .._utils import plural, suggestion
from ..datasets._column_file import WHITESPACE
from ..datasets._jsonl import label_key
from ..datasets._reading import Sentence, open_lines, sharing
from ..io import read_templates, write_crfsuite
from ._console import note, progress, shows_progress, tell
from ._data_file import FileLayout, add_data_arguments, open_data_file
from ._doubts import LabelTally, doubt_lengths, doubt_training_file
from ._layout import column_names, training_layout
from ._models import has_crfsuite_suffix
from ._paths import check_output
from ._scores import check_labelled, why_no_spans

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
_TEMPLATE_OPTIONS = ("template", "template_file", "edge_template", "lexicon")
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
        help="the tag scheme; needed only for io, where a run of a label is a span",
    )
    add = parser.add_argument_group("features").add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("-t", "--template", help="a preset (default, pos, ner, chunk) or a template; may be repeated", **many)
    add("-T", "--template-file", metavar="FILE", help="a CRF++ or Wapiti template file", **many)
    add("--edge-template", metavar="TEMPLATE", help="a template whose features score pairs of labels", **many)
    add("--lexicon", type=assignment, metavar="NAME=FILE", help="for .lexicon(NAME): an entry a line", **many)
    add("--min-count", type=int, default=1, metavar="N", help="drop features that occur fewer times")
    add("--hash", type=int, metavar="N", help="hash the features into N columns, and keep no names")
    add = parser.add_argument_group("learning").add_argument
    add("-l", "--learner", choices=LEARNERS, default="crf", help="default: crf")
    add("--c1", type=float, help="the L1 penalty of crf and sgd; above 0 it makes the model smaller")
    add("--c2", type=float, help="the L2 penalty of crf and sgd")
    add("--max-iter", type=int, metavar="N", help="the most iterations")
    add("--constraints", choices=CONSTRAINT_SCHEMES, help="never predict what this tag scheme forbids")
    add("-j", "--jobs", dest="n_jobs", type=int, metavar="N", help="threads; -1 for all cores (default: 1)")
    add("--seed", dest="random_state", type=int, default=0, metavar="N", help="default: 0")
    add("--set", type=assignment, metavar="NAME=VALUE", help="any other parameter of the estimator", **many)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_value(text: str) -> Any:
    """JSON or a Python literal, or else the text itself."""
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, RecursionError):
            return parse(text)
    return text


def make_estimator(options: Namespace, **more: object) -> Any:
    """The unfitted learner, with its parameters checked."""
    cls, parameters = LEARNERS[options.learner]
    given = {
        name: getattr(options, name) for name in _PARAMETER_OPTIONS if getattr(options, name) is not None
    }
    parameters = {"verbose": shows_progress(options), **parameters, **given}
    if options.output and has_crfsuite_suffix(options.output):
        parameters["fit_boundaries"] = False
    elif options.scheme == "io":
        parameters.setdefault("constraints", "io")  # it forbids nothing, but the model then knows its spans
    parameters |= {name.replace("-", "_"): parse_value(text) for name, text in options.set} | more
    known = cls().get_params()
    if unknown := parameters.keys() - known.keys():
        name = min(unknown)
        raise ValueError(
            f"The learner {options.learner} has no parameter {name!r}. {suggestion(name, known)}"
        )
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


def read_corpus(options: Namespace, estimator: BaseEstimator) -> TrainingSet:
    """The tokens pass through the vectorizer as they are read. Only the labels are kept."""
    templates = [*options.template]
    templates += [
        line for path in options.template_file for line in read_templates(path, encoding=options.encoding)
    ]
    counts_columns, tally = any(map(is_line, templates)), LabelTally()
    names_columns = any(map(_LATER_COLUMN.search, [*templates, *options.edge_template]))
    with open_data_file(options.file, options) as source:
        if counts_columns and not options.separator and source.format() == "conll":
            options = Namespace(**vars(options) | {"separator": WHITESPACE})  # as CRF++ and Wapiti split
        layout = training_layout(
            source, options, keeps_ids=counts_columns, keeps_constants=counts_columns or names_columns
        )
        sentences = tally.watching(source.sentences(layout))
        first = list(islice(sentences, _SEQUENCES_LOOKED_AT))
        if not first:
            raise ValueError(f"{source.name} has no tokens.")
        has_spans = bool(scheme_of(options) or tally.strays() or are_span_tags(tally.counts))
        vectorizer = _vectorizer(options, layout, templates, set(tally.counts), has_spans)
        X, y = encode(
            progress(chain(first, sentences), options, "Reading"), vectorizer and vectorizer.fit_transform
        )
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
    if isinstance(corpus.vectorizer, TemplateVectorizer):
        presets = [text for text in corpus.vectorizer.templates if text in PRESETS]
        parts.append(f"the preset {', '.join(presets)}" if presets else "no preset")
    reason = "" if scheme else f" No span scores, as {why_no_spans(tally)}"
    note(options, f"Read {name} with {corpus.layout.as_options()}: {', '.join(parts)}.{reason}")
    if len(labels) >= _MANY_LABELS and getattr(estimator, "all_possible_transitions", False):
        note(
            options, f"With {len(labels):,} labels, --set all_possible_transitions=false is the fast option."
        )


def encode(sentences: Iterable[Sentence], transform: Any) -> tuple[Any, list[Any]]:
    share, y = sharing(), []

    def tokens() -> Iterator[list[Any]]:
        for sequence, labels, _, _ in sentences:
            y.append(tuple(map(share, labels or ())))
            yield sequence

    return transform(tokens()) if transform else [tuple(map(share, each)) for each in tokens()], y


def _vectorizer(
    options: Namespace, layout: FileLayout, templates: list[str], labels: set[Any], has_spans: bool
) -> Any:
    has_templates = any(getattr(options, name) for name in _TEMPLATE_OPTIONS)
    sizes = {"min_count": options.min_count, "n_features": options.hash}
    if options.learner == "hmm":
        if has_templates or options.hash or options.min_count != 1 or layout.format == "crfsuite":
            raise ValueError("The learner hmm reads words as they are: it takes no features.")
        return None
    if layout.format == "crfsuite":
        if has_templates:
            raise ValueError("--format crfsuite holds the features themselves, so it takes no templates.")
        return DictSequenceVectorizer(**sizes)
    names, lexicons = column_names(len(layout.columns)), _lexicons(options)
    numeric = [position for position, column in enumerate(layout.columns) if column in (layout.numeric or ())]
    if 0 in numeric:
        names[0] = "col0"  # a word is never a measurement
    templates = templates or _default_templates(names, numeric, labels, has_spans, lexicons)
    edges = options.edge_template or None
    return TemplateVectorizer(
        templates, columns=names, edge_templates=edges, lexicons=lexicons or None, **sizes
    )


def _default_templates(
    names: list[str], numeric: list[int], labels: set[Any], has_spans: bool, lexicons: Iterable[str]
) -> list[str]:
    if 0 in numeric:
        preset, n_read = "bias", 0
    elif len(names) > 1 and 1 not in numeric and labels & {"B-NP", "I-NP"}:
        preset, n_read = "chunk", 2
    else:
        preset, n_read = "ner" if has_spans else "default", 1
    templates = [preset]
    for position, name in enumerate(names[n_read:], n_read):
        templates.append(f"{name}[-2..2]")
        if position not in numeric:
            templates += [f"{name}[-1]|{name}[0]", f"{name}[0]|{name}[1]"]
    return [*templates, *(f"word[-1..1].lexicon({name})" for name in lexicons)]


def _lexicons(options: Namespace) -> dict[str, list[str]]:
    lexicons = {}
    for name, path in options.lexicon:
        with open_lines(path, options.encoding) as lines:
            lexicons[name] = [line.strip(" \t\r\n") for _, line in lines]
    return lexicons


def fit_and_save(estimator: BaseEstimator, corpus: TrainingSet, options: Namespace) -> None:
    estimator.fit(corpus.X, corpus.y).set_params(verbose=0)
    model = make_pipeline(corpus.vectorizer, estimator) if corpus.vectorizer else estimator
    if has_crfsuite_suffix(options.output):
        write_crfsuite(model, options.output)
    else:
        save_with_notes(model, options.output, corpus.layout._asdict())
    if not options.quiet:
        tell(
            f"Wrote {options.output}: {type(estimator).__name__} with {len(estimator.classes_):,} labels, from "
            f"{len(corpus.y):,} sequences ({sum(map(len, corpus.y)):,} tokens) in {estimator.n_iter_} iterations."
        )
