"""Column inference: which columns hold the inputs and the labels, by the options, the values or training."""

import re
from collections.abc import Iterable, Sequence, Set
from itertools import groupby, islice, pairwise

from .._core import is_span_tag
from .._utils import plural
from ._data_file import DataFile
from ._formats import GRIDS, TABLES, TOKEN_FORMATS, FileLayout, check_options, default_columns, recognise
from ._grid import AUTO, Choice, Grid, Style
from ._reading import SAMPLE_LINES, ReadOptions
from ._recognising import columns_with_role, looks_like_conllu, sample_rows
from ._scanning import words_of

_SAMPLE_ROWS = 5000


class Sample:
    """The first rows of a grid, by column, and where blank lines separate them."""

    def __init__(self, grid: Grid) -> None:
        self.blocks: list[list[Sequence[str]]] = [[]]
        size = grid.lines.sample_size
        for _, row in islice(grid.rows(), _SAMPLE_ROWS if size == SAMPLE_LINES else size):
            if row:
                self.blocks[-1].append(row)
            elif self.blocks[-1]:
                if grid.lines.live:
                    break
                self.blocks.append([])
        self.blocks = [rows for rows in self.blocks if rows]
        self.columns = list(zip(*(row for block in self.blocks for row in block), strict=True))
        self.columns = self.columns or [()] * grid.width

    def numbers_tokens(self, column: int) -> bool:
        """Whether the column counts from 0 or 1 in each sequence, or on through the file."""
        cells = self.columns[column]
        for start in 0, 1:
            counts = (row[column] == str(n) for rows in self.blocks for n, row in enumerate(rows, start))
            if all(counts):
                return True
        if not all(cell.isdecimal() for cell in cells) or len(set(cells)) < 3:
            return False
        return all(after in (before + 1, 0, 1) for before, after in pairwise(map(int, cells))) and (
            len(list(groupby(cells))) > 0.9 * len(cells)
        )

    def names_sentences(self, column: int, *, may_recur: bool) -> bool:
        """Whether the column holds ids with digits, each on a run of rows or on the first of them."""
        cells = self.columns[column]
        ids = [cell for cell, _ in groupby(filter(None, cells))]
        are_ids = all(any(map(str.isdigit, cell)) for cell in ids) and (
            may_recur or len(set(ids)) == len(ids)
        )
        return are_ids and bool(cells[0]) and 2 <= len(ids) <= len(cells) / 2

    def changes_within_blocks(self, column: int) -> bool:
        return any(row[column] not in ("", rows[0][column]) for rows in self.blocks for row in rows)


def holds_span_tags(cells: Sequence[object]) -> bool:
    """Whether nearly all are span tags, and some have a type."""
    tags = [str(cell) for cell in cells if is_span_tag(cell)]
    return len(tags) >= 0.8 * len(cells) and any(tag[2:] for tag in tags)


def with_label_first(layout: FileLayout, sample: Sample, source: DataFile) -> FileLayout:
    """Take a first column of span tags for the label, since it cannot be the words."""
    if layout.label in (None, 0) or source.options.label or source.options.columns or 0 not in layout.columns:
        return layout
    if not holds_span_tags(sample.columns[0]) or holds_span_tags(sample.columns[layout.label]):
        return layout
    source.note("Column 0 holds span tags, so it is the label, as with --label 0.")
    return layout._replace(label=0, columns=sorted({*layout.columns, layout.label} - {0}))


def without_ids(layout: FileLayout, sample: Sample, source: DataFile, n_inputs: int = 1) -> FileLayout:
    """Drop the columns before the word that number the tokens or name the sentences."""
    if source.options.columns or not sample.blocks:
        return layout
    words = columns_with_role(layout.header, "word")
    inputs, sentence, has_ids = list(layout.columns), list(layout.sentence or ()), False
    for column in sorted(inputs):
        name = layout.name_of(column)
        if len(inputs) <= n_inputs or column in words or column in (layout.numeric or ()):
            break
        if layout.label != 0 and sample.numbers_tokens(column):
            source.note(f"Column {name} numbers the tokens, so it is not an input. --columns overrides this.")
        elif sample.names_sentences(column, may_recur=has_ids):
            has_ids = True
            if (
                source.options.sentence is None
                and not layout.sentence
                and sample.changes_within_blocks(column)
            ):
                sentence.append(column)
                source.note(f"Column {name} holds ids, so it parts the sequences, as with --sentence {name}.")
            else:
                source.note(f"Column {name} holds ids, so it is not an input. --columns overrides this.")
        else:
            break
        inputs.remove(column)
    return layout._replace(columns=inputs, sentence=sentence)


def without_constants(layout: FileLayout, sample: Sample, source: DataFile) -> FileLayout:
    """Drop the columns that have one value, or else the model would demand them of every file."""
    if source.options.columns:
        return layout
    values = {column: set(sample.columns[column]) for column in layout.columns}
    constants = {column: cells.pop() for column, cells in values.items() if len(cells) == 1}
    if len(constants) == len(layout.columns):
        del constants[layout.columns[0]]
    constants = _still_constant(constants, source, layout)
    for column, value in constants.items():
        advice = "--columns overrides this." if value else "For doubled tabs, give --separator whitespace."
        what = repr(value[:50]) if value else "empty"
        source.note(f"Column {layout.name_of(column)} is always {what}, so it is not an input. {advice}")
    inputs = [column for column in layout.columns if column not in constants]
    return layout._replace(columns=inputs, numeric=[each for each in layout.numeric or () if each in inputs])


def _still_constant(constants: dict[int, str], source: DataFile, layout: FileLayout) -> dict[int, str]:
    """A rare flag may first show on the last line, so this reads on while any column is left."""
    for _, row in source.preview(layout.format, layout.style).rows() if constants else ():
        if row and any(row[column] != value for column, value in constants.items()):
            constants = {column: value for column, value in constants.items() if row[column] == value}
            if not constants:
                break
    return constants


def are_measurements(cells: Iterable[str]) -> bool:
    """Whether all are numbers, and several have fractions."""
    try:
        return sum(not value.is_integer() for value in {float(cell.replace(",", ".")) for cell in cells}) > 2
    except ValueError:
        return False


def new_layout(source: DataFile, *, labelled: bool = True) -> FileLayout:
    """The layout of a file that is read without a model. All columns of a grid but the label and ids are inputs."""
    format, options = source.format(), source.options
    check_options(options, format, labelled)
    if format not in GRIDS:
        label = (options.label or TOKEN_FORMATS[format].label) if labelled else None
        return FileLayout(
            format, options.columns or default_columns(format, 1), label, None, options.label_names
        )
    choice = _choice(options, labelled)
    style = Style.of(options.separator, options.header, options.comment, choice)
    grid = source.preview(format, style)
    if not grid.width:
        raise ValueError(f"{source.name} has no tokens.")
    layout = _grid_layout(format, grid, style, choice)
    return with_label_first(layout, Sample(grid), source) if format in TABLES and labelled else layout


def training_layout(source: DataFile, *, keeps_ids: bool, keeps_constants: bool) -> FileLayout:
    """The layout of a training file. Ids and constant columns are no inputs, unless the templates need them."""
    options = source.options
    layout = new_layout(source)._replace(encoding=options.encoding)
    if layout.format not in TABLES or keeps_ids or len(layout.columns) < 2 or options.columns:
        return layout
    sample = Sample(source.preview(layout.format, layout.style))
    layout = without_ids(layout, sample, source)
    return layout if keeps_constants else without_constants(layout, sample, source)


def layout_for(
    source: DataFile, trained: FileLayout | None, n_inputs: int | None, classes: Set[str], *, labelled: bool
) -> FileLayout:
    """The layout of a file for a model that reads `n_inputs` columns, or attributes if that is None."""
    options = source.options
    format = options.format or ("crfsuite" if n_inputs is None else _format_for(source, trained, labelled))
    if (format == "crfsuite") != (n_inputs is None):
        reads = "attributes, in --format crfsuite" if n_inputs is None else "words, not attributes"
        raise ValueError(f"The model reads {reads}.")
    if format == "parallel" and not labelled and not options.separator and _are_bare_sentences(source):
        format = "text"
    check_options(options, format, labelled)
    count = n_inputs or 1
    if format in GRIDS:
        layout = _grid_layout_for(source, format, trained, count, classes, labelled)
    else:
        same = trained if trained and trained.format == format else None
        columns = options.columns or (same.columns if same else default_columns(format, count))
        label = options.label or (same.label if same else TOKEN_FORMATS[format].label)
        names = options.label_names or (trained and trained.label_names) or None
        layout = FileLayout(format, columns, label if labelled else None, None, names)
    if len(layout.columns) < count:
        raise ValueError(f"The model reads {count} columns of each token, but gets {len(layout.columns)}.")
    return layout


def _format_for(source: DataFile, trained: FileLayout | None, labelled: bool) -> str:
    """Where the first lines fit several formats, that of the training file decides."""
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
    return not any("\t" in text for text in texts) and recognise(source.lines, TOKEN_FORMATS) != "parallel"


def _grid_layout_for(
    source: DataFile, format: str, trained: FileLayout | None, count: int, classes: Set[str], labelled: bool
) -> FileLayout:
    given = _choice(source.options, labelled)
    style = _style_for(source, format, trained, given)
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
            layout = without_ids(with_label_first(layout, sample, source), sample, source, count)
        if not given.columns:
            layout = layout._replace(columns=layout.columns[:count])
    numeric = given.numeric
    if numeric is None and trained and trained.numeric:
        pairs = zip(layout.columns, trained.columns, strict=False)
        numeric = [column for column, original in pairs if original in trained.numeric]
    return _grid_layout(format, grid, style, Choice(layout.label, layout.columns, layout.sentence, numeric))


def _style_for(source: DataFile, format: str, trained: FileLayout | None, given: Choice) -> Style:
    options = source.options
    style = Style.of(options.separator, options.header, options.comment, given)
    if not trained or trained.format != format:
        return style
    comments = trained.style.comments if style.comments is None else style.comments
    style = Style(style.separator or trained.separator, style.header, comments)
    if style.header is None and trained.header:  # its names may be too unusual to be recognised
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


def _choice(options: ReadOptions, labelled: bool) -> Choice:
    lists = (options.columns, options.sentence, options.numeric)
    return Choice(
        _column(options.label or AUTO) if labelled else None,
        *(None if texts is None else [_column(text) for text in texts if text] for texts in lists),
    )


def _column(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,9}", text) else text
