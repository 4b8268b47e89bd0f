"""``skcrf eval``."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from itertools import chain

from .._labels import SCHEMES
from ..datasets._reading import sharing
from ._console import progress
from ._data_file import add_data_arguments, open_data_file
from ._models import BATCH_TOKENS, batches, counting_from, open_model_file
from ._paths import STANDARD, check_output
from ._scores import check_labelled, measure, print_scores

HELP = """\
Score a model on a labelled file.

It prints token and sequence accuracy, and precision, recall and F1 for each
span type if the labels mark spans, or else for each label. FILE is read as the
training file was.

examples:
  skcrf eval ner.skcrf test.conll
  skcrf eval ner.skcrf test.conll --scheme bio --json"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model of skcrf or CRFsuite")
    parser.add_argument(
        "--scheme", choices=SCHEMES, help="count only spans that are well formed in this scheme"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    add_data_arguments(parser)


def run(options: Namespace) -> None:
    check_output(STANDARD, options.model, options.file)
    model, share = open_model_file(options.model), sharing()
    y_true, y_pred = [], []
    with open_data_file(options.file, options) as source:
        layout = model.layout(source, options, labelled=True)
        for first, batch in batches(progress(source.sentences(layout), options, "Tagging"), BATCH_TOKENS):
            with counting_from(first):
                predicted = model.whole.predict([tokens for tokens, _, _ in batch])
            # As text, since a column file has no other kind of label.
            y_true += [tuple(map(share, map(str, labels or ()))) for _, labels, _ in batch]
            y_pred += [tuple(map(share, map(str, labels))) for labels in predicted]
    check_labelled(y_true, layout, source.name)
    if set(map(str, model.estimator.classes_)).isdisjoint(chain.from_iterable(y_true)):
        warnings.warn(f"The model knows none of the labels in {source.name}. Is --label right?", stacklevel=1)
    scores = measure(y_true, y_pred, options.scheme)
    if options.json:
        print(json.dumps(scores))
    else:
        print_scores(scores)
