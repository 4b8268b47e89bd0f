"""The table of file formats, and the description of one file. A new format is a reader and a row of `FORMATS`."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ._attributes import attribute_sentences, write_attributes
from ._conll import ColumnFile, write_conll
from ._conllu import conllu_sentences, write_conllu
from ._grid import Choice, Grid, Style
from ._json_records import is_span_table
from ._jsonl import jsonl_sentences, write_jsonl
from ._reading import Lines, ReadOptions, Sentence, no_sharing, suffix_of
from ._recognising import CONLLU_SUFFIXES, JSON_SUFFIXES, is_conllu, is_csv, is_jsonl, is_parallel, is_tagged
from ._sentence_lines import TaggedFile, open_parallel, open_text
from ._span_json import read_json
from ._span_records import Records
from ._span_writers import Annotations, doccano_lines, label_studio_tasks
from ._standoff import PUBTATOR_TEXT, is_pubtator, read_pubtator
from ._table import Table
from ._webanno import WEBANNO_START, is_webanno, read_webanno
from ._xml import is_xml, read_xml

RECORD_OPTIONS = ("text_key", "utf16", "unannotated", "annotator", "record", "keys", "on_error")
SPAN_OPTIONS = ("tokenizer", "on_cut", "on_overlap", *RECORD_OPTIONS)

_COLUMN_OPTIONS = ("label", "columns")
_LINE_OPTIONS = (*_COLUMN_OPTIONS, "separator", "comment")
_TABLE_OPTIONS = (*_LINE_OPTIONS, "header", "sentence", "numeric")


class FileLayout(NamedTuple):
    """The description of a file: its format and the parts that are read. A model file keeps that of its training file.

    Columns and the label are numbers in a grid, and otherwise names.
    """

    format: str
    columns: list[Any]
    label: Any  # None for no labels
    width: int | None = None  # the columns of a grid
    label_names: list[str] | None = None
    header: list[str] | None = None  # the names of a grid's columns
    sentence: list[int] | None = None
    numeric: list[int] | None = None
    separator: str | None = None  # this and `comments` are None if they were inferred
    comments: list[str] | None = None
    encoding: str | None = None
    text_key: str | None = None  # of an annotation file
    token_style: str | None = None  # the tokenizer that its tokens resemble

    @property
    def style(self) -> Style:
        comments = None if self.comments is None else tuple(self.comments)
        return Style(self.separator, self.header is not None, comments)

    @property
    def choice(self) -> Choice:
        return Choice(self.label, self.columns, self.sentence or [], self.numeric)

    def name_of(self, column: Any) -> str:
        """A column's name in the header, or else its number, as an option would take it."""
        return (self.header and self.header[column]) or str(column)

    def as_options(self) -> str:
        words = ["--format", self.format]
        chosen = {
            "columns": self.columns,
            "label": [self.label],
            "sentence": self.sentence,
            "numeric": self.numeric,
        }
        for option, columns in chosen.items():
            if columns and self.format != "crfsuite" and not holds_spans(self.format):
                words += [f"--{option}", ",".join(map(self.name_of, columns))]
        if self.separator:
            words += ["--separator", "tab" if self.separator == "\t" else self.separator]
        if self.text_key:
            words += ["--text-key", self.text_key]
        return shlex.join(words)


class TokenFormat(NamedTuple):
    """A format of tokens and labels. It has a `grid` if each token is a row of cells, or else a `read`."""

    suffixes: tuple[str, ...] = ()
    recognise: Callable[[Lines], bool] | None = None
    options: tuple[str, ...] = ()  # the fields of ReadOptions that apply, beside those of every format
    grid: Callable[[Lines, Style, ReadOptions], Grid] | None = None
    read: Callable[[Lines, FileLayout], Iterator[Sentence]] | None = None
    write: Callable[..., None] | None = None  # takes X, y and a file, and any `written_label` and columns
    label: str | int | None = None  # what `read` takes by default
    written_label: str | None = None  # the default, if the format names its label and columns


class SpanFormat(NamedTuple):
    """A format that marks spans by their offsets in raw text."""

    suffixes: tuple[str, ...] = ()
    recognise: Callable[[Lines], bool] | None = None  # tells it from a file of tokens
    start: str | None = None  # a pattern for its first line, which tells it from the other formats of spans
    read: Callable[[Lines, ReadOptions, Records], None] = read_json  # the JSON formats are told by their keys
    write: Callable[[Annotations, str, str], list[str]] | None = None


# Files are recognised from the last row upwards, so a format stands below those that it could be taken for.
FORMATS: dict[str, TokenFormat | SpanFormat] = {
    "conll": TokenFormat(
        ("conll", "tsv", "txt"),
        options=_TABLE_OPTIONS,
        grid=lambda lines, style, _: ColumnFile(lines, style),
        write=write_conll,
    ),
    "csv": TokenFormat(("csv",), is_csv, _TABLE_OPTIONS, grid=lambda lines, style, _: Table(lines, style)),
    "tagged": TokenFormat(
        (), is_tagged, _LINE_OPTIONS, grid=lambda lines, style, _: TaggedFile(lines, style)
    ),
    "parallel": TokenFormat((), is_parallel, (*_LINE_OPTIONS, "header", "label_file"), grid=open_parallel),
    "text": TokenFormat(options=("comment", "tokenizer"), grid=open_text),
    "conllu": TokenFormat(
        CONLLU_SUFFIXES,
        is_conllu,
        _COLUMN_OPTIONS,
        read=lambda lines, layout: conllu_sentences(lines, layout.label, layout.columns, no_sharing),
        write=write_conllu,
        label="upos",
        written_label="upos",
    ),
    "jsonl": TokenFormat(
        JSON_SUFFIXES,
        is_jsonl,
        (*_COLUMN_OPTIONS, "label_names"),
        read=lambda lines, layout: jsonl_sentences(
            lines, layout.label, layout.columns, layout.label_names, no_sharing
        ),
        write=write_jsonl,
        label="auto",
        written_label="tags",
    ),
    "crfsuite": TokenFormat(
        read=lambda lines, layout: attribute_sentences(lines, layout.label is not None),
        write=write_attributes,
        label=0,
    ),
    "doccano": SpanFormat(start=r"[{\[]|$", write=doccano_lines),
    "prodigy": SpanFormat(),
    "spacy": SpanFormat(),
    "label-studio": SpanFormat(("json",), is_span_table, write=label_studio_tasks),
    "brat": SpanFormat(("ann",)),  # pairs of files, which read_brat and write_brat take
    "pubtator": SpanFormat((), is_pubtator, rf"(?![<{{\[]){PUBTATOR_TEXT.pattern}", read_pubtator),
    "xml": SpanFormat(("xml",), is_xml, "<", read_xml),
    "webanno": SpanFormat((), is_webanno, WEBANNO_START, read_webanno),
}

TOKEN_FORMATS = {name: row for name, row in FORMATS.items() if isinstance(row, TokenFormat)}
SPAN_FORMATS = {name: row for name, row in FORMATS.items() if isinstance(row, SpanFormat)}
GRIDS = {name: row.grid for name, row in TOKEN_FORMATS.items() if row.grid}
TOKEN_READERS = {name: row.read for name, row in TOKEN_FORMATS.items() if row.read}
TOKEN_WRITERS = {name: row.write for name, row in TOKEN_FORMATS.items() if row.write}
SPAN_WRITERS = {name: row.write for name, row in SPAN_FORMATS.items() if row.write}
TOOLS = (*SPAN_WRITERS, "brat")  # for which spans can be written
TABLES = [name for name, row in TOKEN_FORMATS.items() if "numeric" in row.options]  # grids of any columns


def holds_spans(format: str) -> bool:
    """The name "spans" stands for whichever format of spans the file has."""
    return format == "spans" or format in SPAN_FORMATS


def recognise(lines: Lines, among: Iterable[str]) -> str | None:
    tests = {name: FORMATS[name].recognise for name in among}
    return next((name for name, test in reversed(tests.items()) if test and test(lines)), None)


def format_by_suffix(path: str, among: Iterable[str]) -> str | None:
    return next((name for name in among if suffix_of(path) in FORMATS[name].suffixes), None)


def check_options(options: ReadOptions, format: str, labelled: bool) -> None:
    """Refuse the options that do not apply to a format of tokens."""
    if format == "text" and labelled:
        raise ValueError("--format text has no labels.")
    for option, value in options._asdict().items():
        formats = [name for name, row in TOKEN_FORMATS.items() if option in row.options]
        formats += ["spans"] if option in SPAN_OPTIONS else []
        if value is not None and formats and format not in formats:
            raise ValueError(
                f"--{option.replace('_', '-')} applies only to --format {', '.join(formats)}, but the format is "
                f"{format}."
            )


def column_names(count: int) -> list[str]:
    """What templates call the input columns."""
    return ["word", "pos", *(f"col{number}" for number in range(2, count))][:count]


def default_columns(format: str, count: int) -> list[Any]:
    if format != "conllu":
        return ["tokens", *column_names(count)[1:]] if format == "jsonl" else list(range(count))
    if count > 2:
        raise ValueError(f"{count} input columns need CoNLL-U fields, such as form,xpos,lemma. Name them.")
    return ["form", "xpos"][:count]


def read_notes(notes: object, name: str) -> FileLayout | None:
    """The layout that a model file records. It may lack any key after "width"."""
    if notes is None:
        return None
    layout = FileLayout._make(map(notes.get, FileLayout._fields)) if isinstance(notes, dict) else None
    if layout and _is_valid(layout):
        return layout
    raise ValueError(f"{name} is not a valid skcrf model: its entry on the training file is wrong.")


def _is_valid(layout: FileLayout) -> bool:
    texts = (
        layout.label_names,
        layout.header,
        layout.comments,
        [layout.separator or "", layout.encoding or "", layout.text_key or "", layout.token_style or ""],
    )
    if not (isinstance(layout.format, str) and isinstance(layout.columns, list)):
        return False
    if not layout.columns and not holds_spans(layout.format):
        return False
    if not all(_is_list_of(str, each) for each in texts):
        return False
    if layout.format not in GRIDS:
        return layout.header is None
    width, positions = layout.width, (layout.columns, [layout.label], layout.sentence, layout.numeric)
    if not (isinstance(width, int) and all(_is_list_of(int, each) for each in positions)):
        return False
    are_inside = all(-width <= column < width for each in positions for column in each or ())
    return are_inside and (layout.header is None or len(layout.header) == width)


def _is_list_of(kind: type, value: object) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(item, kind) for item in value))
