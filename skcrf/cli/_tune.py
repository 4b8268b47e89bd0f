"""``skcrf tune``."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from .. import metrics
from .._estimators.folds import folds_of, take
from .._labels import are_span_tags
from ._console import print_table, progress
from ._data_file import comma_list, open_data_file
from ._layout import layout_for
from ._learning import (
    TrainingSet,
    add_learning_arguments,
    assignment,
    check_model_output,
    encode,
    fit_and_save,
    make_estimator,
    parse_value,
    read_corpus,
    scheme_of,
)
from ._paths import STANDARD, check_output
from ._scores import check_labelled

HELP = """\
Choose parameters on held-out data, and train with the best.

It prints the score of each point of a grid, best first. With -o it then trains
on all of FILE. The options for features and learning are those of train.

examples:
  skcrf tune train.conll -o ner.skcrf
  skcrf tune train.conll --dev dev.conll --grid c1=0,0.1 --grid c2=0.01,0.1,1"""

_GRIDS: dict[str, dict[str, list[Any]]] = {
    "crf": {"c1": [0, 0.1], "c2": [0.01, 0.1, 1]},
    "sgd": {"c2": [0.01, 0.1, 1]},
    "perceptron": {"average": [True, False]},
    "pa": {"C": [0.01, 0.1, 1]},
    "arow": {"variance": [0.01, 0.1, 1]},
    "svm": {"C": [0.01, 0.1, 1]},
    "hmm": {"alpha": [0.1, 0.3, 1, 3]},
}
_MEASURES: dict[str, Any] = {
    "token-accuracy": metrics.token_accuracy_score,
    "sequence-accuracy": metrics.sequence_accuracy_score,
    "span-f1": metrics.span_f1_score,
}

XAndY = tuple[Any, list[Any]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", help="the model file to write")
    add = parser.add_argument_group("search").add_argument
    add("--grid", type=assignment, action="append", metavar="NAME=A,B", help="values to try; may be repeated")
    add("--folds", type=int, default=3, metavar="N", help="folds of cross-validation (default: 3)")
    add("--dev", metavar="FILE", help="score on this file, in place of folds")
    add("--dev-label-file", metavar="FILE", help="for --dev, what --label-file is for FILE")
    add("--measure", choices=_MEASURES, help="default: span-f1 for span tags, or else token-accuracy")
    add_learning_arguments(parser)


def run(options: Namespace) -> None:
    if options.output is not None:
        check_model_output(options, options.dev, options.dev_label_file)
    else:
        check_output(STANDARD)
    points = list(ParameterGrid(_grid(options)))
    estimators = [make_estimator(options, **point) for point in points]
    corpus = read_corpus(options, estimators[0])
    has_spans = scheme_of(options) or are_span_tags(chain.from_iterable(corpus.y))
    name = options.measure or ("span-f1" if has_spans else "token-accuracy")
    measure = partial(_MEASURES[name], scheme=scheme_of(options)) if name == "span-f1" else _MEASURES[name]
    scores: list[float] = []
    for train, (X, y) in _splits(corpus, options):
        for point in progress(points, options, f"Split {len(scores) // len(points) + 1}", "fits"):
            model = make_estimator(options, **{**point, "verbose": 0}).fit(*train)
            scores.append(measure(y, model.predict(X)))
    means = np.reshape(scores, (-1, len(points))).mean(axis=0)
    order = np.argsort(-means, kind="stable")
    print_table([[name, *points[0]], *([f"{means[i]:.4f}", *points[i].values()] for i in order)])
    if options.output is not None:
        fit_and_save(make_estimator(options, **points[order[0]]), corpus, options)


def _grid(options: Namespace) -> dict[str, list[Any]]:
    """By default, the learner's usual grid without the parameters that other options fix."""
    if options.grid:
        return {
            name.replace("-", "_"): list(map(parse_value, comma_list(text))) for name, text in options.grid
        }
    fixed = {name for name, _ in options.set} | {
        name for name in ("c1", "c2") if vars(options)[name] is not None
    }
    return {name: values for name, values in _GRIDS[options.learner].items() if name not in fixed}


def _splits(corpus: TrainingSet, options: Namespace) -> Iterator[tuple[XAndY, XAndY]]:
    if options.dev:
        yield (corpus.X, corpus.y), _read_dev(corpus, options)
        return
    if not 2 <= options.folds <= len(corpus.y):
        raise ValueError(
            f"--folds must be at least 2, and at most the number of sequences ({len(corpus.y)}). "
            "--max-length N cuts long sequences."
        )
    for train, test in folds_of(options.folds, len(corpus.y)):
        yield (take(corpus.X, train), take(corpus.y, train)), (take(corpus.X, test), take(corpus.y, test))


def _read_dev(corpus: TrainingSet, options: Namespace) -> XAndY:
    n_inputs = None if corpus.layout.format == "crfsuite" else len(corpus.layout.columns)
    if options.label_file and not options.dev_label_file:
        raise ValueError("With --label-file, --dev needs its tags too: give --dev-label-file.")
    options = Namespace(**vars(options) | {"label_file": options.dev_label_file})
    with open_data_file(options.dev, options) as source:
        layout = layout_for(source, options, corpus.layout, n_inputs, set(), labelled=True)
        X, y = encode(source.sentences(layout), corpus.vectorizer and corpus.vectorizer.transform)
    check_labelled(y, layout, source.name)
    return X, y
