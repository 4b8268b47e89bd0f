"""``skcrf tune``."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from .. import metrics
from .._core import are_span_tags
from .._estimators.folds import folds_of, take
from ._console import print_table, progress
from ._data_file import comma_list, open_data_file
from ._layout import layout_for
from ._learning import (
    TrainingSet,
    add_learning_arguments,
    check_model_output,
    encode,
    fit_and_save,
    make_estimator,
    scheme_of,
)
from ._parameters import assignment, parse_value
from ._paths import STANDARD, check_output
from ._scores import check_labelled
from ._span_file import Annotated, read_annotations
from ._text_learning import EXTRACTOR_PARAMETERS, fit_and_save_extractor, fit_extractor, make_extractor
from ._train import read_training_file

HELP = """\
It prints the score of each point of a grid, best first. With -o it then trains
on all of FILE. The options for features and learning are those of train.

examples:
  skcrf tune train.conll -o ner.skcrf
  skcrf tune train.conll --dev dev.conll --grid c1=0,0.1 --grid c2=0.01,0.1,1
  skcrf tune annotations.jsonl --grid scheme=bio,bioes --grid c2=0.01,0.1"""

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
_OFFSET_MEASURES: dict[str, Any] = {
    "sequence-accuracy": metrics.offset_accuracy_score,
    "span-f1": metrics.offset_f1_score,
}

XAndY = tuple[Any, list[Any]]
Point = dict[str, Any]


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
    estimators = [  # wrong values are refused before the file is read
        make_estimator(options, **{name: point[name] for name in point.keys() - set(EXTRACTOR_PARAMETERS)})
        for point in points
    ]
    data = read_training_file(options, estimators[0])
    if isinstance(data, Annotated):
        _tune_texts(data, points, options)
    else:
        _tune_tokens(data, points, options)


def _tune_tokens(corpus: TrainingSet, points: list[Point], options: Namespace) -> None:
    has_spans = scheme_of(options) or are_span_tags(chain.from_iterable(corpus.y))
    name = options.measure or ("span-f1" if has_spans else "token-accuracy")
    measure = partial(_MEASURES[name], scheme=scheme_of(options)) if name == "span-f1" else _MEASURES[name]

    def score(point: Point, train: XAndY, test: XAndY) -> float:
        model = make_estimator(options, **{**point, "verbose": 0}).fit(*train)
        return measure(test[1], model.predict(test[0]))

    dev = _read_dev(corpus, options) if options.dev else None
    best = _best_point(points, _splits((corpus.X, corpus.y), dev, options), score, name, options)
    if options.output is not None:
        fit_and_save(make_estimator(options, **best), corpus, options)


def _tune_texts(data: Annotated, points: list[Point], options: Namespace) -> None:
    name = options.measure or "span-f1"
    if name not in _OFFSET_MEASURES:
        raise ValueError(f"For spans by offset, --measure must be {' or '.join(_OFFSET_MEASURES)}.")
    dev = None
    if options.dev:
        with open_data_file(options.dev, options) as dev_source:
            dev = read_annotations(dev_source, options)[:2]

    def score(point: Point, train: XAndY, test: XAndY) -> float:
        part = Annotated(*train, data.layout)
        model = fit_extractor(make_extractor(part, options, **{**point, "verbose": 0}), part)
        return _OFFSET_MEASURES[name](test[1], model.predict(test[0]))

    best = _best_point(points, _splits(data[:2], dev, options), score, name, options)
    if options.output is not None:
        fit_and_save_extractor(make_extractor(data, options, **best), data, options)


def _best_point(
    points: list[Point],
    splits: Iterable[tuple[XAndY, XAndY]],
    score: Callable[[Point, XAndY, XAndY], float],
    measure_name: str,
    options: Namespace,
) -> Point:
    """It prints the mean score of each point."""
    scores = [
        [score(point, *split) for point in progress(points, options, f"Split {number}", "fits")]
        for number, split in enumerate(splits, 1)
    ]
    means = np.mean(scores, axis=0)
    order = np.argsort(-means, kind="stable")
    print_table([[measure_name, *points[0]], *([f"{means[i]:.4f}", *points[i].values()] for i in order)])
    return points[order[0]]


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


def _splits(whole: XAndY, dev: XAndY | None, options: Namespace) -> Iterator[tuple[XAndY, XAndY]]:
    if dev:
        yield whole, dev
        return
    X, y = whole
    if not 2 <= options.folds <= len(y):
        raise ValueError(
            f"--folds must be at least 2, and at most the number of sequences ({len(y)}). In a file of tokens, "
            "--max-length N cuts long sequences."
        )
    for train, test in folds_of(options.folds, len(y)):
        yield (take(X, train), take(y, train)), (take(X, test), take(y, test))


def _read_dev(corpus: TrainingSet, options: Namespace) -> XAndY:
    n_inputs = None if corpus.layout.format == "crfsuite" else len(corpus.layout.columns)
    if options.label_file and not options.dev_label_file:
        raise ValueError("With --label-file, --dev needs its tags too: give --dev-label-file.")
    options = Namespace(**vars(options) | {"label_file": options.dev_label_file})
    with open_data_file(options.dev, options) as source:
        layout = layout_for(source, options, corpus.layout, n_inputs, set(), labelled=True)
        X, y = encode(source.sentences(layout), corpus.vectorizer, fit=False)
    check_labelled(y, layout, source.name)
    return X, y
