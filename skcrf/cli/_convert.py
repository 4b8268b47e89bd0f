"""``skcrf convert``."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import accumulate, tee
from typing import Any, NamedTuple

from .._core import SCHEMES
from .._estimators.saving import save_with_notes
from .._utils.types import LabelSequences, Sequences
from ..datasets._checks import warn_of_adjustments
from ..datasets._data_file import STANDARD, Annotated, DataFile, aligned, open_data_file, read_annotations
from ..datasets._formats import (
    FORMATS,
    GRIDS,
    SPAN_WRITERS,
    TOKEN_FORMATS,
    TOKEN_WRITERS,
    TOOLS,
    FileLayout,
    default_columns,
    format_by_suffix,
)
from ..datasets._layout import new_layout
from ..datasets._reading import ReadOptions, Sentence, refuse_options, suffix_of
from ..datasets._writing import values_of
from ..io import write_crfsuite
from ..metrics import convert_scheme, extract_spans
from ._batches import BATCH_TOKENS, batches, counting_from
from ._console import Console
from ._models import ModelFile, has_crfsuite_suffix, open_model_file
from ._options import (
    ToolNames,
    add_alignment_arguments,
    add_data_arguments,
    add_tool_arguments,
    check_output,
    comma_list,
    destination,
    is_model_file,
    typed,
)

HELP = """\
Of a data file, the input columns and the label are written. The format is that
of --to, of the output's suffix, or of the input. A model goes from CRFsuite's
format to skcrf's, or back if CRFsuite can express it.

Spans in raw text become tagged tokens by a --tokenizer. For doccano and Label
Studio, tagged tokens become spans in a text with spaces between its words.

examples:
  skcrf convert train.conllu --label xpos -o train.jsonl
  skcrf convert iob1.conll --scheme bio -o bio.conll
  skcrf convert brat_folder --to label-studio -o tasks.json
  skcrf convert annotations.jsonl --tokenizer words -o train.conll
  skcrf convert old.crfsuite -o old.skcrf
  skcrf convert ner.skcrf -o ner.crfsuite
  skcrf convert test.conll --model ner.skcrf -o attributes.txt"""

_TOKENS = FileLayout("conll", [0], 1)  # what raw text becomes
_DATA_OPTIONS = ("scheme", "from_scheme", "model", "no_label", "to_columns", "to_label")
_TOKENIZING_OPTIONS = ("tokenizer", "on_cut", "on_overlap")


class ConvertOptions(NamedTuple):
    file: str
    output: str
    to: str | None
    no_label: bool
    scheme: str | None
    from_scheme: str | None
    to_columns: list[str] | None
    to_label: str | None
    model: str | None
    bias: str | None
    boundaries: tuple[str, str] | None
    tool: ToolNames
    reading: ReadOptions
    console: Console


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default=STANDARD, metavar="FILE", help="default: standard output")
    parser.add_argument("--to", choices=(*TOKEN_WRITERS, *TOOLS, "skcrf"), help="the format to write")
    add_data_arguments(parser).add_argument("--no-label", action="store_true", help="FILE has no labels")
    add_alignment_arguments(parser)
    writing = parser.add_argument_group("writing data (always as UTF-8)")
    add = writing.add_argument
    add("--scheme", choices=SCHEMES, help="rewrite span tags in this scheme, or repair them")
    add("--from-scheme", choices=SCHEMES, help="read only its well-formed spans; io for runs of bare labels")
    add("--to-columns", type=comma_list, metavar="A,B", help="CoNLL-U fields or JSON keys for the inputs")
    add("--to-label", metavar="NAME", help="the CoNLL-U field or JSON key for the labels")
    add("--model", help="write the features of this model's templates, in CRFsuite's data format")
    add_tool_arguments(writing)
    group = parser.add_argument_group("writing a CRFsuite model, which has no start and end weights")
    group.add_argument("--bias", metavar="NAME", help="put them on this attribute, which every token has")
    text = "or on attributes of the first and last token"
    group.add_argument("--boundaries", nargs=2, metavar=("FIRST", "LAST"), help=text)


def run(arguments: Namespace) -> None:
    options = typed(ConvertOptions, arguments)
    is_model = is_model_file(options.file)
    if is_model:
        refuse_options(options, _DATA_OPTIONS, "a model")
        refuse_options(
            options.reading, [name for name in ReadOptions._fields if name != "encoding"], "a model"
        )
        refuse_options(options.tool, ToolNames._fields, "a model")
    else:
        refuse_options(options, ("bias", "boundaries"), "a data file")
    inputs = options.file, *options.reading.more_files, options.model, options.reading.label_file
    check_output(options.output, *inputs, is_model=is_model, to=options.to)
    (_convert_model if is_model else _convert_data)(options)


def _convert_model(options: ConvertOptions) -> None:
    model = open_model_file(options.file)
    whole = model.estimator()
    to = options.to or ("crfsuite" if has_crfsuite_suffix(options.output) else "skcrf")
    if to == "skcrf":
        save_with_notes(whole, options.output, model.trained and model.trained._asdict())
    elif to == "crfsuite":
        tagger = whole.tagger_ if model.tokenizer else whole
        write_crfsuite(tagger, options.output, bias=options.bias, boundaries=options.boundaries)
        if model.n_inputs():
            advice = f"Make its input with: skcrf convert FILE --model {options.file}"
            warnings.warn(f"CRFsuite has no templates. {advice}", stacklevel=1)
    else:
        raise ValueError(f"{options.file} is a model, so --to must be skcrf or crfsuite.")


def _convert_data(options: ConvertOptions) -> None:
    model = open_model_file(options.model) if options.model else None
    trained = model.trained if model else None
    with open_data_file(options.file, options.reading, options.console.note, trained) as source:
        (_convert_texts if source.span_format else _convert_tokens)(source, model, options)


def _convert_texts(source: DataFile, model: ModelFile | None, options: ConvertOptions) -> None:
    refuse_options(options, ("from_scheme", "no_label"), "spans by offset")
    data = read_annotations(source)
    to = options.to or _tool_format(options) or _target_format(options, _TOKENS)
    options.tool.check(to)
    if to in TOOLS:
        subject = f"--to {to}, which holds no tokens"
        refuse_options(options.reading, _TOKENIZING_OPTIONS, subject)
        refuse_options(options, ("scheme", "model", "to_columns", "to_label"), subject)
        options.tool.write(data.texts, data.spans, options.output, to, data.fields)
        return
    X, y = _tokens_of(data, model, options)
    _write(model.attributes(X) if model else X, y, _target_format(options, _TOKENS), _TOKENS, options)


def _tool_format(options: ConvertOptions) -> str | None:
    """The format in which to write texts, or None if an option or the output's suffix asks for tokens."""
    suffix = suffix_of(options.output)
    if "." in options.output and suffix in ("csv", "xml", "html", "ann"):
        raise ValueError(f"convert writes no .{suffix} files. See --to.")
    tokenizes = any(getattr(options.reading, name) for name in _TOKENIZING_OPTIONS)
    if tokenizes or options.scheme or options.model or suffix in ("conllu", *FORMATS["conll"].suffixes):
        return None
    return format_by_suffix(options.output, SPAN_WRITERS) or "doccano"


def _tokens_of(
    data: Annotated, model: ModelFile | None, options: ConvertOptions
) -> tuple[list[Any], list[Any]]:
    """Tokenize with the model's tokenizer, if it has one. Texts without tokens are left out."""
    if options.reading.on_overlap == "nest":
        raise ValueError("A column of tags cannot hold nested spans. Give --on-overlap longest or shortest.")
    tokenizer = options.reading.tokenizer or (model and model.tokenizer) or "words"
    scheme = options.scheme or (model and model.root.parameters.get("scheme")) or "bio"
    X, y, aligner = aligned(data, tokenizer, scheme, options.reading)
    warn_of_adjustments(aligner, data)
    return [words for words in X if words], [tags for tags in y if tags]


def _convert_tokens(source: DataFile, model: ModelFile | None, options: ConvertOptions) -> None:
    source.take_as_text_if_tokenized()
    labelled = not options.no_label and source.options.format != "text"
    if options.scheme and not labelled:
        raise ValueError("--scheme needs labels.")
    if options.from_scheme and not (options.scheme or options.to in TOOLS):
        raise ValueError("--from-scheme needs a --scheme to convert to.")
    if options.reading.numeric and not model:
        raise ValueError("--numeric needs --model: without one, values are copied as they are.")
    layout = (model.layout if model else new_layout)(source, labelled=labelled)
    to = _target_format(options, layout)
    options.tool.check(to)
    sentences = options.console.progress(source.sentences(layout), "Converting")
    if to in TOOLS:
        refuse_options(options, ("scheme", "to_columns", "to_label"), f"--to {to}, which holds no tokens")
        options.tool.write(*_texts_of(list(sentences), options.from_scheme), options.output, to)
        return
    pairs = _converted(sentences, model, options, as_text=to != "jsonl")
    first, second = tee(pairs) if labelled else (pairs, None)
    y = None if second is None else (labels for _, labels in second)
    _write((tokens for tokens, _ in first), y, to, layout, options)


def _texts_of(sentences: list[Sentence], scheme: str | None) -> tuple[list[str], list[list[Any]]]:
    """The words with a space between each two, and their spans in characters."""
    y = [sentence.labels or ["O"] * len(sentence.tokens) for sentence in sentences]
    texts, spans = [], []
    for sentence, found in zip(sentences, extract_spans(y, scheme=scheme), strict=True):
        words = [values_of(token)[0] for token in sentence.tokens]
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        texts.append(" ".join(words))
        spans.append([(starts[first], starts[stop] - 1, kind) for first, stop, kind in found])
    return texts, spans


def _target_format(options: ConvertOptions, layout: FileLayout) -> str:
    has_attributes = bool(options.model) or layout.format == "crfsuite"
    same = "conll" if layout.format in GRIDS else layout.format
    usual = "crfsuite" if has_attributes else format_by_suffix(options.output, TOKEN_WRITERS) or same
    to = options.to or usual
    if not options.to and options.output.lower().endswith((".csv", ".csv.gz")):
        raise ValueError("convert writes no CSV. Give --to conll or --to jsonl.")
    if to == "skcrf":
        raise ValueError(f"{options.file} is not a model, so it cannot be converted to one. See skcrf train.")
    if has_attributes != (to == "crfsuite"):
        raise ValueError(
            "CRFsuite's data format holds features, not words. It is made from words with --model."
        )
    return to


def _converted(
    sentences: Iterator[Sentence], model: ModelFile | None, options: ConvertOptions, as_text: bool
) -> Iterator[tuple[Any, Any]]:
    for first, batch in batches(sentences, BATCH_TOKENS):
        X, y = [each.tokens for each in batch], [each.labels or [] for each in batch]
        with counting_from(first):
            X = model.attributes(X) if model else X
            if options.scheme and any(y):
                y = convert_scheme(y, options.scheme, scheme=options.from_scheme)
        yield from zip(X, [list(map(str, labels)) for labels in y] if as_text else y, strict=True)


def _write(
    X: Sequences, y: LabelSequences | None, to: str, layout: FileLayout, options: ConvertOptions
) -> None:
    """A format that names its columns keeps the names of the input, if that has the same format."""
    file, usual_label = destination(options.output), TOKEN_FORMATS[to].written_label
    if usual_label is None:
        TOKEN_WRITERS[to](X, y, file)
        return
    is_same = to == layout.format
    columns = options.to_columns or (layout.columns if is_same else default_columns(to, len(layout.columns)))
    label = layout.label if is_same and layout.label not in (None, "auto") else usual_label
    TOKEN_WRITERS[to](X, y, file, options.to_label or label, columns=columns)
