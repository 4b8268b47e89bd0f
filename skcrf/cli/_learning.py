"""What `train` and `tune` share: the options, the learner, and the training file as a matrix."""

import ast
import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from .. import CRF, HMM, DictSequenceVectorizer, StructuredPerceptron, StructuredSVM, TemplateVectorizer
from .._labels import CONSTRAINT_SCHEMES
from .._storage.files import save_with_notes
from .._utils import suggestion
from ..datasets._reading import Sentence, open_lines, sharing
from ..io import read_templates, write_crfsuite
from ._console import progress, shows_progress, tell
from ._data_file import DataFile, FileLayout, add_data_arguments, open_data_file
from ._layout import column_names, new_layout
from ._models import has_crfsuite_suffix
from ._paths import check_output
from ._scores import are_span_tags, check_labelled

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


class TrainingSet(NamedTuple):
    """A training file, in the form that the estimator takes."""

    X: Any
    y: list[Any]
    vectorizer: BaseEstimator | None  # fitted, or None for the HMM
    layout: FileLayout


def add_learning_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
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
    inputs = options.file, *options.template_file, *(path for _, path in options.lexicon), *more_inputs
    check_output(options.output, *inputs, is_model=True)
    if has_crfsuite_suffix(options.output) and (
        options.format != "crfsuite" or options.hash or options.constraints
    ):
        raise ValueError(
            "A .crfsuite file holds no templates, so it needs --format crfsuite, without --hash or "
            "--constraints. Give -o another suffix, such as .skcrf."
        )


def read_corpus(options: Namespace) -> TrainingSet:
    """The tokens pass through the vectorizer as they are read. Only the labels are kept."""
    with open_data_file(options.file, options) as source:
        layout = _without_numbering(new_layout(source, options), source, options)
        sentences = source.sentences(layout)
        first = list(islice(sentences, _SEQUENCES_LOOKED_AT))
        if not first:
            raise ValueError(f"{source.name} has no tokens.")
        vectorizer = _vectorizer(options, layout, {label for _, labels, _ in first for label in labels or ()})
        X, y = encode(
            progress(chain(first, sentences), options, "Reading"), vectorizer and vectorizer.fit_transform
        )
    check_labelled(y, layout, source.name)
    return TrainingSet(X, y, vectorizer, layout)


def encode(sentences: Iterable[Sentence], transform: Any) -> tuple[Any, list[Any]]:
    share, y = sharing(), []

    def tokens() -> Iterator[list[Any]]:
        for sequence, labels, _ in sentences:
            y.append(tuple(map(share, labels or ())))
            yield sequence

    return transform(tokens()) if transform else [tuple(map(share, each)) for each in tokens()], y


def _without_numbering(layout: FileLayout, source: DataFile, options: Namespace) -> FileLayout:
    """A first column that only numbers the tokens is not the word."""
    is_chosen = options.columns or options.template_file or layout.label == 0
    if layout.format != "conll" or len(layout.columns) < 2 or is_chosen:
        return layout
    sequences = source.first_rows(_SEQUENCES_LOOKED_AT)
    for start in 0, 1:
        if all(row[0] == str(number) for rows in sequences for number, row in enumerate(rows, start)):
            if not options.quiet:
                tell("Column 0 numbers the tokens, so it is not an input. --columns overrides this.")
            return layout._replace(columns=layout.columns[1:])
    return layout


def _vectorizer(options: Namespace, layout: FileLayout, labels: set[Any]) -> Any:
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
    files = [
        line for path in options.template_file for line in read_templates(path, encoding=options.encoding)
    ]
    templates = [*options.template, *files] or _default_templates(names, labels, lexicons)
    edges = options.edge_template or None
    return TemplateVectorizer(
        templates, columns=names, edge_templates=edges, lexicons=lexicons or None, **sizes
    )


def _default_templates(names: list[str], labels: set[Any], lexicons: Iterable[str]) -> list[str]:
    if len(names) > 1 and labels & {"B-NP", "I-NP"}:
        preset, others = "chunk", names[2:]
    else:
        preset, others = "ner" if are_span_tags(labels) else "default", names[1:]
    tags = [text.replace("#", name) for name in others for text in ("#[-2..2]", "#[-1]|#[0]", "#[0]|#[1]")]
    return [preset, *tags, *(f"word[-1..1].lexicon({name})" for name in lexicons)]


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
