"""``skcrf eval``."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from itertools import chain
from typing import Any

from .._core import SCHEMES
from .._utils import printable
from ..datasets._reading import sharing
from ..datasets._spans.json_formats import first_record
from ._attributes import label_in
from ._batches import BATCH_TOKENS, batches, counting_from, estimated_tokens
from ._console import progress, tell
from ._data_file import DataFile, FileLayout, add_data_arguments, open_data_file, refuse_options
from ._doubts import LabelTally
from ._encoder import add_encoder_settings
from ._extraction import SpanFinder, add_threshold_argument
from ._models import ModelFile, open_model_file
from ._paths import STANDARD, check_output
from ._scores import check_labelled, measure, measure_offsets, print_scores, why_no_spans
from ._span_file import read_annotations

HELP = """\
It prints token and sequence accuracy, and precision, recall and F1 for each
span type if the labels mark spans, or else for each label. FILE is read as the
training file was. In an annotation file, a span is right if its offsets and its
type are.

examples:
  skcrf eval ner.skcrf test.conll
  skcrf eval ner.skcrf test.conll --scheme bio --json
  skcrf eval names.skcrf annotations.jsonl --threshold 0.3"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model of skcrf or CRFsuite")
    parser.add_argument(
        "--scheme", choices=SCHEMES, help="count only its well-formed spans; io for runs of bare labels"
    )
    add_threshold_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    add_encoder_settings(parser, "device=cuda, or model=FOLDER if it moved")
    add_data_arguments(parser)


def run(options: Namespace) -> None:
    check_output(STANDARD, options.model, options.file, options.label_file)
    model = open_model_file(options.model)
    model.set_encoders(options)
    with open_data_file(options.file, options, model.trained) as source:
        if model.tokenizer and not source.span_format:
            _check_has_no_tokens(source)
        has_texts = model.tokenizer or source.span_format
        scores = (_score_texts if has_texts else _score_tokens)(model, source, options)
    if options.json:
        print(json.dumps(scores))
    else:
        print_scores(scores)


def _check_has_no_tokens(source: DataFile) -> None:
    """Of other JSON, the reader of spans says best what it lacks."""
    if source.format() != "jsonl" or "tokens" in first_record(source.lines):
        raise ValueError(
            f"The model reads raw text, but {source.name} marks no spans by offsets. To make texts of tagged "
            "tokens, use skcrf convert --to doccano."
        )


def _score_texts(model: ModelFile, source: DataFile, options: Namespace) -> dict[str, Any]:
    refuse_options(options, ["scheme"], "spans by offset")
    finder = SpanFinder(model, source.name, options)
    texts, spans, _ = read_annotations(source, options, model.trained)
    types = {kind for marked in spans for _, _, kind in marked}
    if types and types.isdisjoint(finder.types):
        warnings.warn(f"The model knows none of the span types in {source.name}.", stacklevel=1)
    parts = batches(progress(texts, options, "Tagging", "texts"), BATCH_TOKENS, estimated_tokens)
    return measure_offsets(spans, [each for _, found in finder.find(parts, str) for each in found])


def _score_tokens(model: ModelFile, source: DataFile, options: Namespace) -> dict[str, Any]:
    refuse_options(options, ["threshold"], "a file of tokens")
    layout, share, tally = model.layout(source, options, labelled=True), sharing(), LabelTally()
    sentences = tally.watching(progress(source.sentences(layout), options, "Tagging"))
    names = _label_texts(model, layout)  # as text, since a column file has no other kind of label
    y_true, y_pred = [], []
    for first, batch in batches(sentences, BATCH_TOKENS):
        with counting_from(first):
            tagged = model.tag([sentence.tokens for sentence in batch])
        y_true += [tuple(map(share, map(str, sentence.labels or ()))) for sentence in batch]
        predicted = model.labels.decode(tagged.ids, tagged.offsets)
        y_pred += [tuple(map(names.__getitem__, labels)) for labels in predicted]
    check_labelled(y_true, layout, source.name)
    if set(names.values()).isdisjoint(chain.from_iterable(y_true)):
        warnings.warn(f"The model knows none of the labels in {source.name}. Is --label right?", stacklevel=1)
    scores = measure(y_true, y_pred, options.scheme or ("io" if model.has_bare_span_labels else None))
    if "spans" not in scores:
        tell(printable(f"No span scores, as {why_no_spans(tally, chain.from_iterable(y_pred))}"))
    return scores


def _label_texts(model: ModelFile, layout: FileLayout) -> dict[Any, str]:
    """Each of the model's labels as the file's would be read."""
    texts = {label: str(label) for label in model.classes}
    if layout.label_names:
        numbered = enumerate(layout.label_names)
        return texts | {number: name for number, name in numbered if number in texts}
    if model.trained and model.trained.format == "crfsuite" and model.trained.encoding is None:
        # Models that record no encoding learnt these labels with their escapes.
        return {label: label_in(text) for label, text in texts.items()}
    return texts
