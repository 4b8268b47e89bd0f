"""Which columns of a file hold the inputs and the labels: as the options say, or as in training."""

from argparse import Namespace
from typing import Any

from .._utils import plural
from ._data_file import DataFile, FileLayout

_DEFAULT_LABELS = {"conll": -1, "conllu": "upos", "jsonl": "auto", "crfsuite": 0}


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
    """For a file that is read without a model. All columns of a column file but the label are inputs."""
    format = options.format or source.guess_format()
    label, columns = _chosen(options, format, labelled)
    if format != "conll":
        return FileLayout(format, columns or default_columns(format, 1), label, None, options.label_names)
    width = _width(source)
    if not width:
        raise ValueError(f"{source.name} has no tokens.")
    label = label + width if labelled and -width <= label < 0 else label
    return FileLayout(format, columns or [column for column in range(width) if column != label], label, width)


def layout_for(
    source: DataFile, options: Namespace, trained: FileLayout | None, n_inputs: int | None, *, labelled: bool
) -> FileLayout:
    """For a model that reads `n_inputs` columns, or attributes if that is None."""
    format = options.format or ("crfsuite" if n_inputs is None else source.guess_format())
    if (format == "crfsuite") != (n_inputs is None):
        reads = "attributes, in --format crfsuite" if n_inputs is None else "words, not attributes"
        raise ValueError(f"The model reads {reads}.")
    label, columns = _chosen(options, format, labelled)
    count, width = n_inputs or 1, _width(source) if format == "conll" else None
    if trained and trained.format == format and (width == trained.width or not columns):
        trained = _fitted_to(trained, width, source, labelled)
        columns = columns or trained.columns
        label = trained.label if labelled and options.label is None else label
    if not columns and width and width < count + labelled:
        needed = plural(count, "input column") + (" and a label" if labelled else "")
        raise ValueError(f"The model needs {needed}, but {source.name} has only {width}.")
    columns = columns or default_columns(format, count)
    if (given := 1 if format == "text" else len(columns)) < count:
        raise ValueError(f"The model reads {count} columns of each token, but gets {given}.")
    return FileLayout(
        format, columns, label, width, options.label_names or (trained and trained.label_names) or None
    )


def _fitted_to(trained: FileLayout, width: int | None, source: DataFile, labelled: bool) -> FileLayout:
    """The layout of training, for a file that may lack the label's column."""
    if not width or not trained.width or width == trained.width:
        return trained
    if width == trained.width - 1 and not labelled:
        columns = [column % trained.width for column in trained.columns]
        return trained._replace(columns=[column - (column > trained.label) for column in columns])
    hint = " and --label." if labelled else ", or --format text for a sentence on each line."
    raise ValueError(
        f"{source.name} has {plural(width, 'column')}, but the training file had {trained.width}, the "
        f"label included. Give --columns{hint}"
    )


def _width(source: DataFile) -> int:
    return next((len(rows[0]) for rows in source.first_rows()), 0)


def _chosen(options: Namespace, format: str, labelled: bool) -> tuple[Any, list[Any] | None]:
    """The label and the columns, as far as the options and the format settle them."""
    label, columns = options.label, options.columns
    if format == "text" and labelled:
        raise ValueError("--format text has no labels.")
    if format in ("text", "crfsuite") and (label or columns):
        raise ValueError(f"--label and --columns do not apply to --format {format}.")
    if options.label_names and format != "jsonl":
        raise ValueError("--label-names applies only to JSON lines.")
    if format == "conll":
        label = label and _number("--label", label)
        columns = columns and [_number("--columns", column) for column in columns]
    if not labelled:
        return None, columns
    return _DEFAULT_LABELS[format] if label in (None, "") else label, columns


def _number(option: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(
            f"In a column file, {option} counts columns from 0, so it cannot be {text!r}."
        ) from None


def read_notes(notes: object, name: str) -> FileLayout | None:
    """The layout that a model file records."""
    if notes is None:
        return None
    layout = FileLayout._make(map(notes.get, FileLayout._fields)) if isinstance(notes, dict) else None
    if layout and isinstance(layout.columns, list) and isinstance(layout.label_names, (list, type(None))):
        numbers = [*layout.columns, layout.label, layout.width] if layout.format == "conll" else []
        if layout.columns and all(isinstance(number, int) for number in numbers):
            return layout
    raise ValueError(f"{name} is not a valid skcrf model: its entry on the training file is wrong.")
