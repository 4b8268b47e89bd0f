"""``skcrf tag``."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from .._model import MOST_PATHS
from .._utils import check_number, count_threads
from ..datasets._guessing import format_by_suffix
from ..datasets._reading import Sentence
from ._console import progress
from ._data_file import DataFile, FileLayout, add_data_arguments, open_data_file
from ._doubts import doubt_lines_as_tokens, doubt_tokens
from ._models import BATCH_TOKENS, ModelFile, batches, counting_from, open_model_file
from ._paths import STANDARD, check_output, write_parts
from ._tagged import Printer, Tagged

HELP = """\
Label a file, or standard input as it arrives.

FILE has the columns of the training file, with or without the labels. The
output is each line's columns and then the label, separated by tabs; for CSV and
JSON lines it is each row or object with the further "predicted".

examples:
  skcrf tag ner.skcrf new.conll > tagged.conll
  skcrf tag ner.skcrf new.conll --to jsonl --marginals --nbest 3
  echo 'Ana lives in Lima' | skcrf tag ner.skcrf --format text --confidence"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model of skcrf or CRFsuite")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", default=STANDARD, metavar="FILE", help="default: standard output")
    add(
        "--to",
        choices=("conll", "conllu", "csv", "jsonl"),
        help="conllu puts the label in the field that was learnt",
    )
    add("-c", "--confidence", action="store_true", help="add the probability of each token's label")
    add("-m", "--marginals", action="store_true", help="add the probability of every label")
    add("-n", "--nbest", type=int, metavar="N", help="write the N best labellings")
    add("--batch-size", type=int, metavar="TOKENS", help="1 answers each sequence before reading the next")
    parser.add_argument("-j", "--jobs", type=int, default=1, metavar="N", help="threads; -1 for all cores")
    add_data_arguments(parser, labelled=False)


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.file)
    if options.nbest is not None:
        check_number("--nbest", options.nbest, 1, MOST_PATHS, integer=True)
    if options.batch_size is not None:
        check_number("--batch-size", options.batch_size, 1, integer=True)
    model = open_model_file(options.model)
    model.estimator.set_params(n_jobs=count_threads(options.jobs))
    if (options.confidence or options.marginals) and not hasattr(model.estimator, "predict_proba"):
        raise ValueError(
            f"A {type(model.estimator).__name__} has no probabilities. --nbest gives its scores."
        )
    options.quiet |= options.output == STANDARD and sys.stdout.isatty()
    is_typed = options.file == STANDARD and sys.stdin is not None and sys.stdin.isatty()
    size = options.batch_size or (1 if is_typed else BATCH_TOKENS // (options.nbest or 1))
    is_live = is_typed or options.batch_size is not None
    with open_data_file(options.file, options, model.trained, live=is_live) as source:
        layout = model.layout(source, options, labelled=False)
        if layout.format == "conll" and not (options.format or options.columns):
            doubt_lines_as_tokens(source, layout, model.trained, model.class_names)
        to = options.to or format_by_suffix(options.output) or _usual_output(layout, options)
        printer = Printer(to, source, layout, model, options)
        parts = _tagged_text(model, source, layout, printer, size, options)
        write_parts(options.output, parts, options.encoding if to in ("conll", "csv") else "utf-8")


def _usual_output(layout: FileLayout, options: Namespace) -> str:
    return (
        layout.format
        if layout.format == "jsonl" or (layout.format == "csv" and not options.nbest)
        else "conll"
    )


def _tagged_text(
    model: ModelFile, source: DataFile, layout: FileLayout, printer: Printer, size: int, options: Namespace
) -> Iterator[str]:
    for first, batch in batches(progress(source.sentences(layout), options, "Tagging"), size):
        if not first:
            tokens = [token for sentence in batch for token in sentence.tokens]
            doubt_tokens(source.name, layout, tokens, model.class_names)
            yield from printer.header()
        with counting_from(first):
            results = _predict(model, batch, options)
        for number, (sentence, tagged) in enumerate(zip(batch, results, strict=True), first):
            yield from printer.text(number, sentence, tagged)
        yield ""


def _predict(model: ModelFile, batch: list[Sentence], options: Namespace) -> list[Tagged]:
    X, estimator = model.features([tokens for tokens, *_ in batch]), model.estimator
    nothing: list[Any] = [None] * len(batch)
    tables = estimator.predict_proba(X) if options.confidence or options.marginals else nothing
    paths = estimator.predict_nbest(X, options.nbest) if options.nbest else nothing
    return list(map(Tagged, estimator.predict(X), tables, paths))
