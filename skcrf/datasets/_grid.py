"""What formats with a row of cells for each token share: choosing columns, and grouping rows into sequences."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from .._utils import Hint, ParameterError, check_flags, describe, suggestion
from ._reading import Dataset, FormatError, Interner, Lines, Sentence, as_columns, collect, cut_long, sharing
from ._recognising import columns_with_role

Rows = Iterator[tuple[int, Sequence[str] | None]]
Column = int | str
Columns = Column | Iterable[Column]
Entry = tuple[Any, str | None, tuple[str, ...]]  # a token, its label and its row

AUTO = "auto"

_TOKEN, _LABEL, _ROW = map(itemgetter, range(3))


class Choice(NamedTuple):
    """The role of each column. None asks for the default, but for the label it means no labels."""

    label: Any
    columns: Any = None
    sentence: Any = None
    numeric: Any = None

    @classmethod
    def of(cls, label: Column | None, *lists: Columns | None) -> "Choice":
        """Build one from a reader's arguments."""
        return cls(label, *(None if each is None else as_columns(each) for each in lists))

    def takes_text_as_it_is(self) -> bool:
        """Whether no cell is a label, an id or a number. The choice must be resolved."""
        return self.label is None and not (self.sentence or self.numeric)

    def has_names(self) -> bool:
        chosen = chain([self.label], *(each or () for each in self[1:]))
        return any(isinstance(column, str) and column != AUTO for column in chosen)


class Style(NamedTuple):
    """How a file is written. What is None is inferred from the file."""

    separator: str | None = None
    header: bool | None = None
    comments: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, separator: str | None, header: bool | None, comment: str | Iterable[str] | None, choice: Choice
    ) -> "Style":
        """Build one from a reader's arguments."""
        if separator is not None and not (isinstance(separator, str) and separator):
            raise ParameterError(f"separator must be one or more characters, not {describe(separator)}.")
        if header is not None:
            check_flags(header=header)
        starts = None if comment is None else as_columns(comment)
        if not all(isinstance(start, str) for start in starts or ()):
            raise ParameterError(f"comment must be a string or a list of them, not {describe(comment)}.")
        comments = None if starts is None else tuple(filter(None, starts))
        return cls(separator, True if header is None and choice.has_names() else header, comments)


class Grid:
    """An open file of rows. Its constructor looks at the first lines, and `sentences` reads them all."""

    lines: Lines
    separator: str
    width = 0  # also if there are no rows
    names: list[str] | None = None  # those of its header
    first_line = 1  # of its header, or else of its first row

    def rows(self) -> Rows:
        """The line and the `width` cells of each token. None in place of cells ends a sequence."""
        raise NotImplementedError

    def sentences(self, choice: Choice, share: Interner) -> Iterator[Sentence]:
        if not self.width:
            return
        choice = self.resolve(choice)
        read_row, ids = row_reader(choice, share), choice.sentence
        entries: list[Entry] = []
        lines: list[int] = []
        for number, row in chain(self._rows_for(choice), [(0, None)]):
            # An id may stand on every row, or on a sequence's first alone.
            if entries and (row is None or any(row[i] not in ("", entries[-1][2][i]) for i in ids)):
                yield sentence_of(entries, lines)
                entries, lines = [], []
            if row is not None:
                try:
                    entries.append(read_row(row))
                except FormatError as error:
                    raise self.lines.error(number, error) from None
                lines.append(number)

    def row_texts(self, choice: Choice) -> Iterator[str] | None:
        """The rows of each of the `sentences` in one string, from which `tokens_in` gives the tokens.

        With no object for each token, that is faster. None if this file or this choice does not allow it.
        """
        return None

    def _rows_for(self, choice: Choice) -> Rows:
        return self.rows()

    def resolve(self, choice: Choice) -> Choice:
        """The same choice as positions from 0, with the defaults filled in."""
        try:
            return self._resolve(choice)
        except FormatError as error:
            raise self.lines.error(self.first_line, error) from None

    def _resolve(self, choice: Choice) -> Choice:
        label = self._usual_label() if choice.label == AUTO else choice.label
        label = None if label is None else self._position("label", label)
        columns, sentence, numeric = (
            None if chosen is None else [self._position(option, column) for column in chosen]
            for option, chosen in zip(Choice._fields[1:], choice[1:], strict=True)
        )
        if sentence is None:
            sentence = self._usual_sentence(label)
        if label in sentence:
            raise FormatError(f"column {label} cannot be both the label and the sentence id.")
        if columns is None:
            columns = self._usual_inputs({label, *sentence})
        if not set(numeric or ()) <= set(columns):
            raise FormatError(f"the numeric columns {numeric} must be among the inputs, {columns}.")
        return Choice(label, as_columns(columns, label), sentence, numeric or [])

    def _usual_label(self) -> int:
        found = columns_with_role(self.names, "names") or columns_with_role(self.names, "label")
        return found[-1] if found else -1

    def _usual_sentence(self, label: int | None) -> list[int]:
        found = columns_with_role(self.names, "sentence")
        ids = [*columns_with_role(self.names, "document"), *found]
        return ids if found and label not in ids and len(ids) + (label is not None) < self.width else []

    def _usual_inputs(self, taken: set[int | None]) -> list[int]:
        """The word comes first, since templates take the first input for it."""
        words = columns_with_role(self.names, "word")[:1]
        taken = taken.union(columns_with_role(self.names, "row number"))
        inputs = [
            position for position in dict.fromkeys([*words, *range(self.width)]) if position not in taken
        ]
        if not inputs:
            raise self._no_inputs()
        return inputs

    def _no_inputs(self) -> FormatError:
        hint = Hint("For a file without labels, pass label=None.", "See --separator and --label.")
        return FormatError("no column is left for the tokens.", hint=hint)

    def _position(self, option: str, column: Column) -> int:
        if isinstance(column, str):
            return self._position_of_name(option, column)
        if isinstance(column, bool) or not isinstance(column, numbers.Integral):
            raise ParameterError(f"{option} must give columns by number or name, not {describe(column)}.")
        if not -self.width <= column < self.width:
            raise FormatError(
                f"{option} asks for column {column}, but the columns are 0 to {self.width - 1}."
            )
        return int(column) % self.width

    def _position_of_name(self, option: str, name: str) -> int:
        names = self.names or []
        found = [i for i, each in enumerate(names) if each == name]
        found = found or [i for i, each in enumerate(names) if each.lower() == name.lower()]
        if len(found) != 1:
            raise FormatError(
                f"{option} asks for {name!r}, which {len(found) or 'no'} columns have as their name in this row.",
                hint=f"{suggestion(name, names)} Without a header, {option} counts columns from 0.",
            )
        return found[0]


def row_reader(
    choice: Choice, share: Interner, *, keeps_rows: bool = True
) -> Callable[[Sequence[str]], Entry]:
    """A token is a value if there is one input column, or else a tuple."""
    label = choice.label
    inputs = [(position, _number if position in choice.numeric else share) for position in choice.columns]
    (first, read_first), is_single = inputs[0], len(inputs) == 1

    def read_row(row: Sequence[str]) -> Entry:
        if label is not None and not row[label]:
            raise FormatError(f"the label is empty, after {' '.join(row).strip()[:50]!r}.")
        token = read_first(row[first]) if is_single else tuple([read(row[i]) for i, read in inputs])
        return token, None if label is None else share(row[label]), tuple(row) if keeps_rows else ()

    return read_row


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FormatError(f"{text[:50]!r} is in a numeric column, but is no finite number such as -1234.5.")
    return value


def sentence_of(entries: list[Entry], lines: Sequence[int]) -> Sentence:
    # zip(*entries) would make an iterator for each entry, and keep the garbage collector busy.
    tokens, labels, rows = list(map(_TOKEN, entries)), list(map(_LABEL, entries)), tuple(map(_ROW, entries))
    # The lists are copied, which drops their spare capacity.
    return Sentence(tokens[:], None if labels[0] is None else labels[:], rows, lines)


def unpadded(cells: Iterable[str]) -> list[str]:
    """Spaces around a value are padding, but a value of only spaces is a token."""
    return [cell.strip(" ") or cell for cell in cells]


def read_grid(grid: Grid, choice: Choice, max_length: int | None) -> Dataset:
    return collect(cut_long(grid.sentences(choice, sharing()), max_length), choice.label is not None)
