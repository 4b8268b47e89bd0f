"""Which columns of a file hold the inputs and the labels: as the options say, or as in training."""

import re
from argparse import Namespace
from collections.abc import Set
from typing import Any

from .._utils import plural
from ..datasets._grid import AUTO, Choice, Grid, Style
from ..datasets._guessing import guess_format, looks_like_conllu, sample_rows
from ..datasets._scanning import words_of
from ._data_file import GRIDS, SPAN_FORMATS, TABLES, DataFile, FileLayout
from ._survey import Sample, with_label_first, without_constants, without_ids

_DEFAULT_LABELS = {"conllu": "upos", "jsonl": "auto", "crfsuite": 0}
_FORMATS_FOR_OPTION = {
    "label": (*TABLES, "tagged", "parallel", "conllu", "jsonl"),
    "columns": (*TABLES, "tagged", "parallel", "conllu", "jsonl"),
    "label_names": ("jsonl",),
    "label_file": ("parallel",),
    "sentence": TABLES,
    "numeric": TABLES,
    "header": (*TABLES, "parallel"),
    "separator": (*TABLES, "tagged", "parallel"),
    "comment": tuple(GRIDS),
    "tokenizer": ("text", "spans"),
    "text_key": ("spans",),
    "utf16": ("spans",),
    "on_cut": ("spans",),
    "on_overlap": ("spans",),
}


def column_names(count: int) -> list[str]:
    """What templates call the input columns."""
    return ["word", "pos", *(f"col{number}" for number in range(2, count))][:count]


def default_columns(format: str, count: int) -> list[Any]:
    if format == "conllu":
        if count > 2:
            raise ValueError(
                f"{count} input columns need CoNLL-U fields, such as form,xpos,lemma. Name them."
            )
        return ["form", "xpos"][:count]
    return ["tokens", *column_names(count)[1:]] if format == "jsonl" else list(range(count))


def new_layout(source: DataFile, options: Namespace, *, labelled: bool = True) -> FileLayout:
    """For a file that is read without a model. All columns of a grid but the label and ids are inputs."""
    format = source.format()
    _check_options(options, format, labelled)
    if format not in GRIDS:
        label = (options.label or _DEFAULT_LABELS[format]) if labelled else None
        return FileLayout(
            format, options.columns or default_columns(format, 1), label, None, options.label_names
        )
    choice = _choice(options, labelled)
    style = Style.of(options.separator, options.header, options.comment, choice)
    grid = source.preview(format, style)
    if not grid.width:
        raise ValueError(f"{source.name} has no tokens.")
    layout = _grid_layout(format, grid, style, choice)
    return with_label_first(layout, Sample(grid), options) if format in TABLES and labelled else layout


def training_layout(
    source: DataFile, options: Namespace, *, keeps_ids: bool, keeps_constants: bool
) -> FileLayout:
    """Without the columns that tell nothing, unless the templates count on them."""
    layout = new_layout(source, options)._replace(encoding=options.encoding)
    if layout.format not in TABLES or keeps_ids or len(layout.columns) < 2 or options.columns:
        return layout
    sample = Sample(source.preview(layout.format, layout.style))
    layout = without_ids(layout, sample, options)
    return layout if keeps_constants else without_constants(layout, sample, source, options)


def layout_for(
    source: DataFile,
    options: Namespace,
    trained: FileLayout | None,
    n_inputs: int | None,
    classes: Set[str],
    *,
    labelled: bool,
) -> FileLayout:
    """For a model that reads `n_inputs` columns, or attributes if that is None."""
    format = options.format or ("crfsuite" if n_inputs is None else _format_for(source, trained, labelled))
    if (format == "crfsuite") != (n_inputs is None):
        reads = "attributes, in --format crfsuite" if n_inputs is None else "words, not attributes"
        raise ValueError(f"The model reads {reads}.")
    if format == "parallel" and not labelled and not options.separator and _are_bare_sentences(source):
        format = "text"
    _check_options(options, format, labelled)
    count = n_inputs or 1
    if format in GRIDS:
        layout = _grid_layout_for(source, format, options, trained, count, classes, labelled)
    else:
        same = trained if trained and trained.format == format else None
        columns = options.columns or (same.columns if same else default_columns(format, count))
        label = options.label or (same.label if same else _DEFAULT_LABELS[format])
        names = options.label_names or (trained and trained.label_names) or None
        layout = FileLayout(format, columns, label if labelled else None, None, names)
    if len(layout.columns) < count:
        raise ValueError(f"The model reads {count} columns of each token, but gets {len(layout.columns)}.")
    return layout


def _format_for(source: DataFile, trained: FileLayout | None, labelled: bool) -> str:
    """The training file settles what the first lines leave open."""
    format = source.format()
    if format != "conll" or not trained or not (texts := sample_rows(source.lines)):
        return format
    if trained.format == "conllu" and looks_like_conllu("\t".join(texts[0].split("\t")[:10])):
        return "conllu"  # with the columns that tag adds
    if trained.format in ("tagged", "parallel") and not labelled and _are_bare_sentences(source):
        lengths = {len(words_of(text)) for text in texts}
        return "text" if len(lengths) > 1 or len(texts) == 1 else format
    return format


def _are_bare_sentences(source: DataFile) -> bool:
    texts = sample_rows(source.lines)
    return not any("\t" in text for text in texts) and guess_format(source.lines) != "parallel"


def _grid_layout_for(
    source: DataFile,
    format: str,
    options: Namespace,
    trained: FileLayout | None,
    count: int,
    classes: Set[str],
    labelled: bool,
) -> FileLayout:
    given = _choice(options, labelled)
    style = _style_for(source, format, options, trained, given)
    grid = source.preview(format, style)
    if not grid.width:
        return FileLayout(format, list(range(count)), given.label)
    sample = Sample(source.preview(format, style)) if format in TABLES else None
    learnt = trained and _as_in_training(trained, format, grid, sample, classes, labelled)
    if trained and learnt and (not given.columns or grid.width == trained.width):
        label = learnt.label if given.label == AUTO else given.label
        sentence = learnt.sentence if given.sentence is None else given.sentence
        layout = _grid_layout(format, grid, style, Choice(label, given.columns or learnt.columns, sentence))
    else:
        if not given.columns and format in TABLES:
            same = trained if trained and trained.format == format else None
            _check_width(source.name, grid, same, count, labelled)
        layout = _grid_layout(format, grid, style, given._replace(numeric=None))
        if sample and not given.columns:
            layout = without_ids(with_label_first(layout, sample, options), sample, options, count)
        if not given.columns:
            layout = layout._replace(columns=layout.columns[:count])
    numeric = given.numeric
    if numeric is None and trained and trained.numeric:
        pairs = zip(layout.columns, trained.columns, strict=False)
        numeric = [column for column, original in pairs if original in trained.numeric]
    return _grid_layout(format, grid, style, Choice(layout.label, layout.columns, layout.sentence, numeric))


def _style_for(
    source: DataFile, format: str, options: Namespace, trained: FileLayout | None, given: Choice
) -> Style:
    style = Style.of(options.separator, options.header, options.comment, given)
    if not trained or trained.format != format:
        return style
    comments = trained.style.comments if style.comments is None else style.comments
    style = Style(style.separator or trained.separator, style.header, comments)
    if style.header is None and trained.header:  # its names may be no usual ones
        names = source.preview(format, style._replace(header=True)).names or []
        if len(names) > 1 and set(names) <= {*trained.header, "predicted"}:
            return style._replace(header=True)
    return style


def _as_in_training(
    trained: FileLayout, format: str, grid: Grid, sample: Sample | None, classes: Set[str], labelled: bool
) -> Choice | None:
    """Where this file has the training file's columns, if it has them."""
    if not trained.width or not (trained.format == format or {trained.format, format} <= set(TABLES)):
        return None
    columns, sentence = [column % trained.width for column in trained.columns], trained.sentence or []
    if grid.names and trained.header:
        names = [trained.header[column] for column in columns]
        label, *ids = (trained.header[column] for column in [trained.label, *sentence])
        if set(names) <= set(grid.names):
            found = [name for name in ids if name in grid.names]
            return Choice(label if label in grid.names else AUTO, names, found or None)
        return None
    was_tagged = sample and grid.width > trained.width and set(sample.columns[trained.width]) <= classes
    if grid.width == trained.width or was_tagged:
        return Choice(trained.label, columns, sentence or None)
    if grid.width == trained.width - 1 and not labelled and trained.format == format:
        return Choice(
            None, *([each - (each > trained.label) for each in part] for part in (columns, sentence))
        )
    return None


def _check_width(name: str, grid: Grid, trained: FileLayout | None, count: int, labelled: bool) -> None:
    """A file that is unlike the training file may have a header, or just the inputs and perhaps a label."""
    has_only_inputs = count + labelled <= grid.width <= count + 1
    if trained and trained.width and not (grid.names or has_only_inputs):
        hint = " and --label." if labelled else ", or --format text for a sentence on each line."
        raise ValueError(
            f"{name} has {plural(grid.width, 'column')}, but the training file had {trained.width}, the "
            f"label included. Give --columns{hint}"
        )
    if grid.width < count + labelled:
        needed = plural(count, "input column") + (" and a label" if labelled else "")
        raise ValueError(f"The model needs {needed}, but {name} has only {grid.width}.")


def _grid_layout(format: str, grid: Grid, style: Style, choice: Choice) -> FileLayout:
    label, columns, sentence, numeric = grid.resolve(choice)
    comments = None if style.comments is None else list(style.comments)
    return FileLayout(
        format, columns, label, grid.width, None, grid.names, sentence, numeric, style.separator, comments
    )


def _check_options(options: Namespace, format: str, labelled: bool) -> None:
    if format == "text" and labelled:
        raise ValueError("--format text has no labels.")
    for name, formats in _FORMATS_FOR_OPTION.items():
        if getattr(options, name, None) is not None and format not in formats:
            raise ValueError(
                f"--{name.replace('_', '-')} applies only to --format {', '.join(formats)}, but the format is "
                f"{format}."
            )


def _choice(options: Namespace, labelled: bool) -> Choice:
    lists = (options.columns, options.sentence, options.numeric)
    return Choice(
        _column(options.label or AUTO) if labelled else None,
        *(None if texts is None else [_column(text) for text in texts if text] for texts in lists),
    )


def _column(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,9}", text) else text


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
    if not layout.columns and layout.format not in SPAN_FORMATS:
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
