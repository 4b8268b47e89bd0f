"""Column files: a token on each line, and a blank line after each sequence."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any, Literal

from .._core import is_span_tag
from .._utils import PLACE, Hint, InputError
from .._utils.types import LabelSequences, Sequences
from ._grid import Choice, Column, Columns, Entry, Grid, Rows, Style, read_grid, row_reader, unpadded
from ._reading import (
    Dataset,
    File,
    FormatError,
    Interner,
    Lines,
    Sentence,
    cut_long,
    is_stream,
    no_sharing,
    reading,
)
from ._recognising import (
    are_parallel,
    are_quoted,
    closes_sequence,
    count_title_rows,
    is_comment_above,
    is_conllu_extra,
    is_known_header,
    is_markup,
    is_metadata,
    looks_like_conllu,
)
from ._scanning import OpenRowText, OpenSentence, OpenSequence, words_of
from ._writing import USE_JSONL, as_blocks, format_rows, tab_separated, write_text

WHITESPACE = "whitespace"

# Most lines of a corpus have occurred before, so they are parsed once and share their tuples.
_REMEMBERED_LINES = 1 << 16
_SEPARATOR_NAMES = {"\t": "tabs", " ": "spaces", WHITESPACE: "tabs or spaces"}


def read_conll(
    path: File,
    *,
    label: Column | None = -1,
    columns: Columns | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header: bool | None = None,
    comment: str | Iterable[str] | None = None,
    skip_lines: int = 0,
    sentence: Columns | None = None,
    numeric: Columns | None = None,
    max_length: int | None = None,
) -> Dataset:
    """Read a column file, as used by the CoNLL shared tasks, CRF++ and Wapiti.

    A blank line ends a sequence. ``-DOCSTART-`` lines, comments, markup and a header are dropped.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label : int, str or None, default=-1
        The column of the labels: a number from 0, or from the end if negative, or a name in the header.
        None if there are no labels.
    columns : column or list of columns, optional
        The input columns. By default all but the label and the sentence id.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    separator : str, optional
        The text between columns, or "whitespace" for any run of tabs and spaces, as in CRF++ and Wapiti. By
        default a tab if the first row has one, or else a run of spaces.
    header : bool, optional
        Whether the first row names the columns. By default it does if it has usual names, such as "word"
        and "tag", or if a column is chosen by name.
    comment : str or list of str, optional
        Skip exactly the lines that start with this; "" skips none. By default comments that start with
        ``#`` and markup such as ``<doc>`` are told from tokens such as ``#tag`` by their form.
    skip_lines : int, default=0
        Skip this many lines at the top, such as a title.
    sentence : column or list of columns, optional
        A sequence also ends where this id changes. By default a column with a name like "sentence_id".
    numeric : column or list of columns, optional
        Input columns to read as floats.
    max_length : int, optional
        Cut longer sequences: after a full stop if there is one, and never inside a span.

    Returns
    -------
    X : list of lists
        Each token is a string if there is one input column, or else a tuple.
    y : list of lists of str, or None
        None if `label` is.
    """
    choice = Choice.of(label, columns, sentence, numeric)
    with reading(path, encoding, skip_lines) as lines:
        grid = ColumnFile(lines, Style.of(separator, header, comment, choice), keeps_rows=False)
        return read_grid(grid, choice, max_length)


def iter_conll(
    path: File,
    *,
    label: Column | None = -1,
    columns: Columns | None = None,
    encoding: str = "utf-8",
    keep_input: bool = False,
    separator: str | None = None,
    header: bool | None = None,
    comment: str | Iterable[str] | None = None,
    skip_lines: int = 0,
    sentence: Columns | None = None,
    numeric: Columns | None = None,
    max_length: int | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Read a column file one sequence at a time, in constant memory.

    Parameters
    ----------
    path, label, columns, encoding, separator, header, comment, skip_lines, sentence, numeric, max_length
        As for `read_conll`.
    keep_input : bool, default=False
        Yield a third item: for each token, a tuple of all the columns of its line.

    Yields
    ------
    tokens : list
    labels : list of str, or None
    """
    choice = Choice.of(label, columns, sentence, numeric)
    with reading(path, encoding, skip_lines, live=is_stream(path)) as lines:
        grid = ColumnFile(lines, Style.of(separator, header, comment, choice))
        for tokens, labels, rows, _ in cut_long(grid.sentences(choice, no_sharing), max_length):
            yield (tokens, labels, list(rows)) if keep_input else (tokens, labels)


def write_conll(X: Sequences, y: LabelSequences | None, path: File, *, encoding: str = "utf-8") -> None:
    """Write a tab-separated column file, with the label last.

    What `read_conll` would not give back the same is refused, and an existing file then stays as it was.

    Parameters
    ----------
    X : iterable of sequences
        Each token is a string or a tuple of strings.
    y : iterable of sequences of str, or None
        The labels, if any.
    path : path or open file
        A name that ends in ``.gz`` is compressed.
    encoding : str, default="utf-8"
        The encoding of a path or a binary file.
    """
    width = 0

    def format_row(position: int, values: list[Any], label: list[Any]) -> str:
        nonlocal width
        row, is_first = values + label, not width
        line, width = tab_separated(row, encoding), width or len(row)
        if not values or len(row) != width:
            raise FormatError(f"it has {len(values)} columns, but {max(width - len(label), 1)} are expected.")
        cells = split_on_tabs(line) if width > 1 else [cell for cell in line[:-1].split(" ") if cell]
        if is_break(line) or is_metadata(line) or cells != row or (is_first and line[0] == "\ufeff"):
            raise FormatError(f"{row} would not read back the same.", hint=USE_JSONL)
        return line

    write_text(path, as_blocks(_without_header(format_rows(X, y, format_row))), encoding)


def _without_header(sequences: Iterator[list[str]]) -> Iterator[list[str]]:
    for index, lines in enumerate(sequences):
        if index == 0 and lines and is_known_header(list(map(split_on_tabs, lines))):
            raise InputError(f"Cannot write {PLACE}: it would read back as a header.", 0, 0, hint=USE_JSONL)
        yield lines


class _Memo(dict[str, Any]):
    """The results of a function, in bounded memory. It is faster than lru_cache, which reorders at each hit."""

    def __init__(self, function: Callable[[str], object]) -> None:
        self._function = function

    def __missing__(self, line: str) -> Any:
        if len(self) == _REMEMBERED_LINES:
            self.clear()
        result = self[line] = self._function(line)
        return result


def is_break(line: str) -> bool:
    text = line.strip(" \t\r\n")
    return not text or (text.startswith("-DOCSTART-") and text[10:11] in " \t")


def split_on_tabs(line: str) -> list[str]:
    cells = line.rstrip(" \t\r\n").split("\t")
    return unpadded(cells) if " " in line else cells


def _split_on_spaces(line: str) -> list[str]:
    cells = line.rstrip(" \t\r\n").split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _splitter(separator: str) -> Callable[[str], list[str]]:
    if separator == WHITESPACE:
        return words_of
    usual = {"\t": split_on_tabs, " ": _split_on_spaces}
    return usual.get(separator, lambda line: unpadded(line.rstrip(" \t\r\n").split(separator)))


class ColumnFile(Grid):
    """The first row that cannot be a comment or a title sets the separator and the width."""

    def __init__(self, lines: Lines, style: Style, *, keeps_rows: bool = True) -> None:
        self._keeps_rows = keeps_rows
        self.lines, self.style, self.separator = lines, style, style.separator or "\t"
        self._comment_starts = ("#", "<") if style.comments is None else style.comments
        self._title_end = 0
        sample = lines.sample(self._is_surely_a_row)
        if not sample and style.comments is None:
            sample = lines.sample(lambda line: not (is_break(line) or is_metadata(line)))
        if not sample:
            return
        sample = self._without_title(sample)
        self.first_line, self._first = sample[0]
        self.separator = self._separator_of(self._first)
        self._split = _splitter(self.separator)
        self._first_block = list(takewhile(bool, (line for _, line in sample)))
        rows = list(map(self._split, self._first_block))
        self.width = len(rows[0])
        if is_known_header(rows) if style.header is None else style.header:
            self.names = rows.pop(0)
        self._tag_column = _tag_column([row for row in rows if len(row) == self.width])

    def _is_surely_a_row(self, line: str) -> bool:
        if self.style.comments is None:
            is_ambiguous = line.startswith("#") or is_markup(line) or is_conllu_extra(split_on_tabs(line))
            return not (is_break(line) or is_ambiguous)
        return not (is_break(line) or line.startswith(self.style.comments))

    def _separator_of(self, line: str) -> str:
        return self.style.separator or ("\t" if "\t" in line else " ")

    def _without_title(self, sample: list[tuple[int, str]]) -> list[tuple[int, str]]:
        numbers, texts = zip(*(pair for pair in sample if pair[1]), strict=True)
        separators = list(map(self._separator_of, texts))
        rows = [_splitter(separator)(text) for separator, text in zip(separators, texts, strict=True)]
        shapes = list(zip(separators, map(len, rows), strict=True))
        if count := count_title_rows(self.lines, numbers, rows, shapes):
            self._title_end = numbers[count] - 1
        return [pair for pair in sample if pair[0] > self._title_end]

    def rows(self) -> Rows:
        is_inside = False
        for number, line in self._body():
            if self._ends_sequence(line):
                is_inside = False
                yield number, None
            elif not self._is_skipped(line, is_inside):
                is_inside = True
                try:
                    yield number, self._row(line)
                except FormatError as error:
                    raise self.lines.error(number, error) from None

    def sentences(self, choice: Choice, share: Interner) -> Iterator[Sentence]:
        if not self.width:
            return iter(())
        choice = self.resolve(choice)
        if choice.label is not None and self.style.separator is None:
            self._refuse_other_formats(choice.label)
        if choice.sentence:
            return super().sentences(choice, share)
        sequence = OpenSentence()
        ends = self._fill(sequence, row_reader(choice, share, keeps_rows=self._keeps_rows))
        return (Sentence(*sequence.close(), lines) for lines in ends)

    def row_texts(self, choice: Choice) -> Iterator[str] | None:
        separators = {"\t": "\t", " ": " ", WHITESPACE: "\t "}.get(self.separator)
        if not (self.width and separators and (choice := self.resolve(choice)).takes_text_as_it_is()):
            return None
        special_starts = "-" + "".join(start[:1] for start in self._comment_starts)  # "-" for -DOCSTART-
        sequence = OpenRowText(separators, self.width, special_starts, self.names)
        return (sequence.close() for _ in self._fill(sequence, row_reader(choice, no_sharing)))

    def _fill(
        self, sequence: OpenSequence, read_row: Callable[[Sequence[str]], Entry]
    ) -> Iterator[Sequence[int]]:
        """A much faster `rows`: add each row to `sequence`, and yield its line numbers whenever it ends."""
        split, width, names, starts = self._split, self.width, self.names, self._comment_starts
        has_no_tabs = self.separator == " "

        def parse(line: str) -> Entry | Literal[False] | None:
            """None between sequences, and False for any line that needs a closer look."""
            if line[:1] in " \t\r\n-" and is_break(line):
                return None
            row = split(line)
            if len(row) != width or line.startswith(starts) or row == names or (has_no_tabs and "\t" in line):
                return False
            return read_row(row)

        parsed = _Memo(parse)
        skipped: set[int] = set()
        number = 0
        try:
            for number, line in sequence.take_rows(self._body(), parsed):
                if entry := parsed[line]:
                    sequence.add(entry)
                elif entry is None or self._ends_sequence(line):
                    if length := len(sequence):
                        yield _lines_before(number, length, skipped)
                        skipped.clear()
                elif not self._is_skipped(line, bool(sequence)):
                    sequence.add(read_row(self._row(line)))
                elif sequence:
                    skipped.add(number)
        except FormatError as error:
            raise self.lines.error(number, error) from None

    def _body(self) -> Iterator[tuple[int, str]]:
        lines = iter(self.lines)
        if self._title_end:
            return chain([next(pair for pair in lines if pair[0] > self._title_end)], lines)
        return lines

    def _ends_sequence(self, line: str) -> bool:
        """The header ends a sequence too, since it recurs where files were joined."""
        if is_break(line) or (self.names and self._split(line) == self.names):
            return True
        return self.style.comments is None and self.width > 1 and bool(closes_sequence(line))

    def _is_skipped(self, line: str, is_inside: bool) -> bool:
        if self.style.comments is not None:
            return line.startswith(self.style.comments)
        row = self._split(line)
        fits = self._fits(line, row)
        if is_metadata(line) or (not fits and is_conllu_extra(row)):
            return True
        if is_inside:
            return False
        if line.startswith("#"):
            return is_comment_above(line, row if fits else None, self._tag_column)
        return self.width > 1 and bool(is_markup(line))

    def _fits(self, line: str, row: list[str]) -> bool:
        return len(row) == self.width and not (self.separator == " " and "\t" in line.rstrip(" \t\r\n"))

    def _row(self, line: str) -> list[str]:
        row = self._split(line)
        if self._fits(line, row):
            return row
        if self.separator == " " and "\t" in line.rstrip(" \t\r\n"):
            raise FormatError("this row has a tab, but the first row has none.", hint=self._advice(line))
        raise FormatError(
            f"found {len(row)} columns in {line.strip()[:50]!r}, but the first row (line {self.first_line}) has "
            f"{self.width}, separated by {_SEPARATOR_NAMES.get(self.separator, repr(self.separator))}.",
            hint=self._advice(line),
        )

    def _advice(self, line: str) -> Hint | str:
        """What to try for a line that does not have the file's columns."""
        words = words_of(line)
        if len(words) == len(words_of(self._first)) and self.separator in ("\t", " "):
            return Hint(
                "To split on tabs and spaces alike, pass separator='whitespace'.",
                "To split on tabs and spaces alike, give --separator whitespace.",
            )
        if self.separator == WHITESPACE and len(split_on_tabs(line)) == self.width:
            return Hint(
                "If a token may hold spaces, pass separator='\\t'.",
                "If a token may hold spaces, give --separator tab.",
            )
        if self.separator == "\t" and re.search(r'(^|\t)"[^\t]', line):
            return Hint(
                "If values are in quotes, use read_table.", "If values are in quotes, give --format csv."
            )
        if line.startswith(("#", "<", "%", "//", ";;", "```")):
            # A prefix as short as "#" would skip tokens too, so the advice includes the next word.
            has_next = len(words[0]) == 1 and words[1:]
            start = line[: line.find(words[1]) + len(words[1])] if has_next else words[0]
            start = re.sub(r"(?<=\D\D)\d.*", "", start)  # a number would fit this line alone
            return Hint(
                f"To skip such lines, pass comment={start!r}.",
                f"To skip such lines, give --comment {shlex.quote(start)}.",
            )
        if self.separator == " ":
            return Hint(
                "For a sentence on each line, see read_tagged and read_parallel.",
                "For a sentence on each line, give --format text, tagged or parallel, or --label-file.",
            )
        return ""

    def _no_inputs(self) -> FormatError:
        if self.width > 1:
            return super()._no_inputs()
        return FormatError(
            f"{self._first[:50]!r} is one column, but a token and a label need two, with a tab or spaces "
            "between them.",
            hint=Hint(
                "For a file without labels, pass label=None; for CSV, use read_table; or pass a separator.",
                "See --format csv, --separator and --label-file.",
            ),
        )

    def _refuse_other_formats(self, label: int) -> None:
        """Some other formats have regular columns too, and would be misread silently."""
        if are_quoted(self._first_block):
            cause, reader, name = "the values are in quotes", "read_table", "csv"
        elif are_parallel(self._first_block, "\t"):
            cause, reader, name = "a line holds a sentence and its tags", "read_parallel", "parallel"
        elif label == self.width - 1 and self._is_commented_conllu():
            cause, reader, name = "this is CoNLL-U", "read_conllu", "conllu"
        else:
            return
        hint = Hint(
            f"Use {reader}, or pass separator='\\t' to read it as it stands.",
            f"Give --format {name}, or --separator tab to read it as it stands.",
        )
        raise self.lines.error(self.first_line, FormatError(f"{cause}.", hint=hint))

    def _is_commented_conllu(self) -> bool:
        above = takewhile(lambda pair: pair[0] < self.first_line, self.lines.ahead())
        return bool(looks_like_conllu(self._first)) and any(is_metadata(line) for _, line in above)


def _tag_column(rows: list[list[str]]) -> int | None:
    """A column that plainly holds span tags. A few bare letters could be parts of speech."""
    for position, cells in enumerate(zip(*rows, strict=True)):
        if all(map(is_span_tag, cells)) and (len(cells) >= 5 or any(cell[2:] for cell in cells)):
            return position
    return None


def _lines_before(end: int, count: int, skipped: set[int]) -> Sequence[int]:
    lines = range(end - count - len(skipped), end)
    return [line for line in lines if line not in skipped] if skipped else lines
