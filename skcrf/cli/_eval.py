"""``skcrf eval``."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from itertools import chain
from typing import Any

from .._labels import SCHEMES
from .._utils import printable
from ..datasets._reading import sharing
from ._attributes import label_in
from ._console import progress, tell
from ._data_file import FileLayout, add_data_arguments, open_data_file
from ._doubts import LabelTally
from ._models import BATCH_TOKENS, ModelFile, batches, counting_from, open_model_file
from ._paths import STANDARD, check_output
from ._scores import check_labelled, measure, print_scores, why_no_spans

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
        "--scheme", choices=SCHEMES, help="count only its well-formed spans; io for runs of bare labels"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    add_data_arguments(parser)


def run(options: Namespace) -> None:
    check_output(STANDARD, options.model, options.file, options.label_file)
    model, share, tally = open_model_file(options.model), sharing(), LabelTally()
    y_true, y_pred = [], []
    with open_data_file(options.file, options, model.trained) as source:
        layout = model.layout(source, options, labelled=True)
        sentences = tally.watching(progress(source.sentences(layout), options, "Tagging"))
        # As text, since a column file has no other kind of label.
        names = _label_texts(model, layout)
        for first, batch in batches(sentences, BATCH_TOKENS):
            with counting_from(first):
                predicted = model.whole.predict([sentence.tokens for sentence in batch])
            y_true += [tuple(map(share, map(str, sentence.labels or ()))) for sentence in batch]
            y_pred += [tuple(map(names.__getitem__, labels)) for labels in predicted]
    check_labelled(y_true, layout, source.name)
    if set(names.values()).isdisjoint(chain.from_iterable(y_true)):
        warnings.warn(f"The model knows none of the labels in {source.name}. Is --label right?", stacklevel=1)
    scores = measure(y_true, y_pred, options.scheme or ("io" if model.has_bare_span_labels else None))
    if "spans" not in scores:
        tell(printable(f"No span scores, as {why_no_spans(tally, chain.from_iterable(y_pred))}"))
    if options.json:
        print(json.dumps(scores))
    else:
        print_scores(scores)


def _label_texts(model: ModelFile, layout: FileLayout) -> dict[Any, str]:
    """Each of the model's labels as the file's would be read."""
    texts = {label: str(label) for label in model.estimator.classes_}
    if layout.label_names:
        numbered = enumerate(layout.label_names)
        return texts | {number: name for number, name in numbered if number in texts}
    if model.trained and model.trained.format == "crfsuite" and model.trained.encoding is None:
        # Models that record no encoding learnt these labels with their escapes.
        return {label: label_in(text) for label, text in texts.items()}
    return texts
