"""What the columns of a table hold, as far as their values show it."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import groupby, islice, pairwise

from .._core import is_span_tag
from ..datasets._grid import Grid
from ..datasets._headers import columns_with_role
from ._console import note
from ._data_file import DataFile, FileLayout

_ROWS_LOOKED_AT = 5000


class Sample:
    """The first rows of a grid, by column, and where blank lines part them."""

    def __init__(self, grid: Grid) -> None:
        self.blocks: list[list[Sequence[str]]] = [[]]
        for _, row in islice(grid.rows(), _ROWS_LOOKED_AT):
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
        """Whether it counts from 0 or 1 in each sequence, or on through the file."""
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
        """Whether it holds ids with digits, each on a run of rows or on the first of them."""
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


def with_label_first(layout: FileLayout, sample: Sample, options: Namespace) -> FileLayout:
    """Span tags in the first column are never the words."""
    if layout.label in (None, 0) or options.label or options.columns or 0 not in layout.columns:
        return layout
    if not holds_span_tags(sample.columns[0]) or holds_span_tags(sample.columns[layout.label]):
        return layout
    note(options, "Column 0 holds span tags, so it is the label, as with --label 0.")
    return layout._replace(label=0, columns=sorted({*layout.columns, layout.label} - {0}))


def without_ids(layout: FileLayout, sample: Sample, options: Namespace, n_inputs: int = 1) -> FileLayout:
    """Columns before the word that number the tokens or name the sentences are no inputs."""
    if options.columns or not sample.blocks:
        return layout
    words = columns_with_role(layout.header, "word")
    inputs, sentence, has_ids = list(layout.columns), list(layout.sentence or ()), False
    for column in sorted(inputs):
        name = layout.name_of(column)
        if len(inputs) <= n_inputs or column in words or column in (layout.numeric or ()):
            break
        if layout.label != 0 and sample.numbers_tokens(column):
            note(
                options, f"Column {name} numbers the tokens, so it is not an input. --columns overrides this."
            )
        elif sample.names_sentences(column, may_recur=has_ids):
            has_ids = True
            if options.sentence is None and not layout.sentence and sample.changes_within_blocks(column):
                sentence.append(column)
                note(
                    options, f"Column {name} holds ids, so it parts the sequences, as with --sentence {name}."
                )
            else:
                note(options, f"Column {name} holds ids, so it is not an input. --columns overrides this.")
        else:
            break
        inputs.remove(column)
    return layout._replace(columns=inputs, sentence=sentence)


def without_constants(layout: FileLayout, sample: Sample, source: DataFile, options: Namespace) -> FileLayout:
    """A model that read them would demand them of every file."""
    if options.columns:
        return layout
    values = {column: set(sample.columns[column]) for column in layout.columns}
    constants = {column: cells.pop() for column, cells in values.items() if len(cells) == 1}
    if len(constants) == len(layout.columns):
        del constants[layout.columns[0]]
    constants = _still_constant(constants, source, layout)
    for column, value in constants.items():
        advice = "--columns overrides this." if value else "For doubled tabs, give --separator whitespace."
        what = repr(value[:50]) if value else "empty"
        note(options, f"Column {layout.name_of(column)} is always {what}, so it is not an input. {advice}")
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
