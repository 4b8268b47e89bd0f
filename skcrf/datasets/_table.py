"""CSV and quoted TSV, with a row for each token."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice, takewhile
from operator import itemgetter

from .._core import is_span_tag
from .._utils import Hint, ParameterError, describe
from ._grid import AUTO, Choice, Column, Columns, Grid, Rows, Style, read_grid, unpadded
from ._reading import Dataset, File, FormatError, Lines, reading
from ._recognising import count_title_rows, is_known_header, likeliest_delimiter, role_of

_QUOTING = Hint(
    'In CSV the token " is written """". For a file without quoting, use read_conll with a separator.',
    'In CSV the token " is written """". For a file without quoting, give --format conll and a --separator.',
)
_FORMULA = re.compile(r"'*(?![+-][0-9]+([.,][0-9]+)?\Z)[=+@\t\r-]")


def without_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run. `Table` takes it off again."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def read_table(
    path: File,
    *,
    label: Column | None = AUTO,
    columns: Columns | None = None,
    sentence: Columns | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header: bool | None = None,
    comment: str | Iterable[str] | None = None,
    skip_lines: int = 0,
    numeric: Columns | None = None,
    max_length: int | None = None,
) -> Dataset:
    """Read CSV or quoted TSV with a row for each token. Every cell is text, ``None`` and ``NA`` too.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : int, str or None, default="auto"
        The column of the labels, by name or by number from 0. "auto" takes one with a name like "ner",
        "tag" or "label", or else the last. None if there are no labels.
    columns : column or list of columns, optional
        The input columns. By default all but the label, the sentence id and an unnamed index, with the
        word first.
    sentence : column or list of columns, optional
        The id of the sentence, on every row or on its first alone. By default a column with a name like
        "Sentence #" or "sent_id". Without one, an empty row ends a sequence.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    separator : str, optional
        One character. By default whichever of tab, ``;``, ``,`` and ``|`` suits the first lines.
    header : bool, optional
        Whether the first row names the columns. By default it does, unless it looks like the rows below.
    comment : str or list of str, optional
        Skip the lines that start with this.
    skip_lines, numeric, max_length
        As for `read_conll`.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input column, or else a tuple.
    y : list of lists of str, or None
        None if `label` is.
    """
    choice = Choice.of(label, columns, sentence, numeric)
    with reading(path, encoding, skip_lines) as lines:
        table = Table(lines, Style.of(separator, header, comment, choice))
        return read_grid(table, choice, max_length)


class Table(Grid):
    def __init__(self, lines: Lines, style: Style) -> None:
        if style.separator is not None and len(style.separator) != 1:
            raise ParameterError(f"The separator of CSV is one character, not {describe(style.separator)}.")
        self.lines, self._comments = lines, style.comments or ()
        self.separator = style.separator or likeliest_delimiter([text for _, text in lines.sample() if text])
        ahead = dropwhile(lambda pair: not pair[1], self._records(lines.ahead()))
        filled = (takewhile if lines.live else filter)(itemgetter(1), ahead)
        sample = list(islice(filled, lines.sample_size))
        if not sample:
            return
        numbers, rows = zip(*sample, strict=True)
        usual = Counter(map(len, rows)).most_common(1)[0][0]
        start = count_title_rows(lines, numbers, rows, [min(len(row), usual) for row in rows])
        self.first_line, rows = numbers[start], rows[start:]
        if _is_header(rows) if style.header is None else style.header:
            self.names = rows[0]
        self.width = len(self.names) if self.names else max(usual, len(rows[0]))

    def _records(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
        """The line at which each record starts, and its cells without the empty ones at the end."""
        numbers: list[int] = []

        def texts() -> Iterator[str]:
            for number, line in lines:
                if numbers or not line.startswith(self._comments):
                    numbers.append(number)
                    yield line.rstrip(" \t\r\n") + "\n"

        try:
            for cells in csv.reader(texts(), delimiter=self.separator, strict=True):
                if len(numbers) > 1 and any("\n" in cell and self.separator in cell for cell in cells):
                    raise csv.Error(f"a quote opens here, and takes in the rows up to line {numbers[-1]}")
                while cells and not cells[-1].strip(" "):
                    cells.pop()
                if "'" in "".join(cells):
                    cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
                yield numbers[0], unpadded(cells)
                numbers.clear()
        except csv.Error as error:
            raise self.lines.error(
                numbers[0], FormatError(f"this is not CSV: {error}.", hint=_QUOTING)
            ) from None

    def rows(self) -> Rows:
        for number, cells in self._records(self.lines):
            if not cells or number < self.first_line or cells == self.names or cells[0] == "-DOCSTART-":
                yield number, None
            elif len(cells) > self.width:
                cause = (
                    f"found {len(cells)} cells, but the first row (line {self.first_line}) has {self.width}. A "
                    f"value with a {self.separator!r} needs quotes around it."
                )
                raise self.lines.error(number, FormatError(cause))
            else:
                yield number, cells + [""] * (self.width - len(cells))

    def _rows_for(self, choice: Choice) -> Rows:
        """Where ids mark the sentences, an empty row means nothing."""
        return (pair for pair in self.rows() if pair[1]) if choice.sentence else self.rows()


def _is_header(rows: Sequence[list[str]]) -> bool:
    first, *others = rows
    if is_known_header(rows) or (len(first) == 1 and role_of(first[0]) == "word"):
        return True
    is_data = any(map(is_span_tag, first)) or first[0][-1:].isdigit() or len(first) == 1
    recurs = any(a == b != "" for row in others if row != first for a, b in zip(first, row, strict=False))
    return not (is_data or recurs) and bool(others)
