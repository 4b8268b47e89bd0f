"""``skcrf tune``."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, ParameterGrid

from .. import metrics
from .._core import are_span_tags
from .._estimators.folds import folds_of
from .._features.text.spans import read_span_lists, where_annotated
from ..datasets._checks import check_labelled
from ..datasets._data_file import STANDARD, Annotated, open_data_file, read_gold_annotations
from ..datasets._layout import layout_for
from ._console import Console, print_table
from ._learning import (
    EXTRACTOR_PARAMETERS,
    LEARNERS,
    LearningOptions,
    add_learning_arguments,
    check_model_output,
    make_estimator,
    make_extractor,
)
from ._options import assignment, check_output, comma_list, parse_value, typed
from ._train import (
    TrainingSet,
    encode,
    fit_and_save,
    fit_and_save_extractor,
    fit_extractor,
    read_training_file,
)
from ._unlabelled import with_vectors

XAndY = tuple[Any, list[Any]]
Point = dict[str, Any]
Fit = Callable[[Point, Any, list[Any]], Any]

HELP = """\
It prints the score of each point of a grid, best first. With -o it then trains
on all of FILE. The options for features and learning are those of train,
except for --teacher.

examples:
  skcrf tune train.conll -o ner.skcrf
  skcrf tune train.conll --dev dev.conll --grid c1=0,0.1 --grid c2=0.01,0.1,1
  skcrf tune annotations.jsonl --grid scheme=bio,bioes --grid c2=0.01,0.1"""

_MEASURES: dict[str, Any] = {
    "token-accuracy": metrics.token_accuracy_score,
    "sequence-accuracy": metrics.sequence_accuracy_score,
    "span-f1": metrics.span_f1_score,
}
_OFFSET_MEASURES: dict[str, Any] = {
    "sequence-accuracy": metrics.offset_accuracy_score,
    "span-f1": metrics.offset_f1_score,
}


class SearchOptions(NamedTuple):
    grid: list[tuple[str, str]] | None
    folds: int
    dev: str | None
    dev_label_file: str | None
    measure: str | None


class _Candidate(BaseEstimator):
    """One point of the grid. Its model is built in `fit`, since an extractor's defaults depend on the data."""

    def __init__(self, fit_point: Fit, point: Any = None) -> None:
        self.fit_point, self.point = fit_point, point

    def fit(self, X: Any, y: list[Any]) -> "_Candidate":
        self.model_ = self.fit_point(self.point, X, y)
        return self


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", help="the model file to write")
    add = parser.add_argument_group("search").add_argument
    add("--grid", type=assignment, action="append", metavar="NAME=A,B", help="values to try; may be repeated")
    add("--folds", type=int, default=3, metavar="N", help="folds of cross-validation (default: 3)")
    add("--dev", metavar="FILE", help="score on this file, in place of folds")
    add("--dev-label-file", metavar="FILE", help="for --dev, what --label-file is for FILE")
    add("--measure", choices=_MEASURES, help="default: span-f1 for span tags, or else token-accuracy")
    add_learning_arguments(parser)


def run(arguments: Namespace) -> None:
    search, options = typed(SearchOptions, arguments), typed(LearningOptions, arguments)
    if options.output is not None:
        check_model_output(options, search.dev, search.dev_label_file)
    else:
        check_output(STANDARD)
    points = list(ParameterGrid(_grid(search, options)))
    estimators = [  # wrong values are refused before the file is read
        make_estimator(options, **{name: point[name] for name in point.keys() - set(EXTRACTOR_PARAMETERS)})
        for point in points
    ]
    data = read_training_file(options, estimators[0])
    if isinstance(data, Annotated):
        _tune_texts(data, points, search, with_vectors(options, data.layout))
    else:
        _tune_tokens(data, points, search, options)


def _tune_tokens(
    corpus: TrainingSet, points: list[Point], search: SearchOptions, options: LearningOptions
) -> None:
    has_spans = options.tag_scheme or are_span_tags(chain.from_iterable(corpus.y))
    name = search.measure or ("span-f1" if has_spans else "token-accuracy")
    measure = partial(_MEASURES[name], scheme=options.tag_scheme) if name == "span-f1" else _MEASURES[name]
    dev = _read_dev(search.dev, search.dev_label_file, corpus, options) if search.dev else None

    def fit(point: Point, X: Any, y: list[Any]) -> Any:
        return make_estimator(options, **{**point, "verbose": 0}).fit(X, y)

    scores = _mean_scores(fit, measure, points, (corpus.X, corpus.y), dev or search.folds, options.console)
    best = _print_ranking(name, points, scores)
    if options.output is not None:
        fit_and_save(make_estimator(options, **best), corpus, options)


def _tune_texts(
    data: Annotated, points: list[Point], search: SearchOptions, options: LearningOptions
) -> None:
    name = search.measure or "span-f1"
    if name not in _OFFSET_MEASURES:
        raise ValueError(f"For spans by offset, --measure must be {' or '.join(_OFFSET_MEASURES)}.")
    dev = None
    if search.dev:
        with open_data_file(
            search.dev, options.reading._replace(more_files=()), options.console.note
        ) as source:
            dev = read_gold_annotations(source)[:2]

    def fit(point: Point, texts: Any, spans: list[Any]) -> Any:
        part = Annotated(texts, spans, data.layout)
        return fit_extractor(make_extractor(part, options, **{**point, "verbose": 0}), part, options)

    def measure(spans: list[Any], found: list[Any]) -> float:
        return _OFFSET_MEASURES[name](
            *zip(*map(where_annotated, read_span_lists(spans, partial=True), found), strict=True)
        )

    scores = _mean_scores(fit, measure, points, data[:2], dev or search.folds, options.console)
    best = _print_ranking(name, points, scores)
    if options.output is not None:
        fit_and_save_extractor(make_extractor(data, options, **best), data, options)


def _grid(search: SearchOptions, options: LearningOptions) -> dict[str, list[Any]]:
    """By default, the learner's usual grid without the parameters that other options fix."""
    if search.grid:
        return {
            name.replace("-", "_"): list(map(parse_value, comma_list(text))) for name, text in search.grid
        }
    fixed = {name for name, _ in options.set} | {
        name for name in ("c1", "c2") if getattr(options, name) is not None
    }
    return {name: values for name, values in LEARNERS[options.learner][2].items() if name not in fixed}


def _read_dev(path: str, label_file: str | None, corpus: TrainingSet, options: LearningOptions) -> XAndY:
    n_inputs = None if corpus.layout.format == "crfsuite" else len(corpus.layout.columns)
    if options.reading.label_file and not label_file:
        raise ValueError("With --label-file, --dev needs its tags too: give --dev-label-file.")
    with open_data_file(
        path, options.reading._replace(label_file=label_file, more_files=()), options.console.note
    ) as source:
        layout = layout_for(source, corpus.layout, n_inputs, set(), labelled=True)
        X, y = encode(source.sentences(layout), corpus.vectorizer, fit=False)
    check_labelled(y, layout, source.name)
    return X, y


def _mean_scores(
    fit: Fit,
    measure: Callable[..., float],
    points: list[Point],
    data: XAndY,
    held_out: XAndY | int,
    console: Console,
) -> Any:
    """The score of each point on `held_out`: a development set, or a number of folds."""
    if isinstance(held_out, tuple):
        cv: list[Any] = [(np.arange(len(data[1])), np.arange(0))]  # one fit on all the data
    elif not 2 <= held_out <= len(data[1]):
        raise ValueError(
            f"--folds must be at least 2, and at most the number of sequences ({len(data[1])}). In a file of tokens, "
            "--max-length N cuts long sequences."
        )
    else:
        cv = folds_of(held_out, data[0])
    bar = iter(console.progress(range(len(points) * len(cv)), "Searching", "fits"))
    next(bar)

    def score(candidate: _Candidate, *fold: Any) -> float:
        X, y = held_out if isinstance(held_out, tuple) else fold
        next(bar, None)
        return measure(y, candidate.model_.predict(X))

    search = GridSearchCV(
        _Candidate(fit), {"point": points}, scoring=score, cv=cv, refit=False, error_score="raise"
    )
    return search.fit(*data).cv_results_["mean_test_score"]


def _print_ranking(measure_name: str, points: list[Point], scores: Any) -> Point:
    """Print the points, best first, and return the best."""
    order = np.argsort(-scores, kind="stable")
    print_table([[measure_name, *points[0]], *([f"{scores[i]:.4f}", *points[i].values()] for i in order)])
    return points[order[0]]
