"""Files with a sentence on each line: ``word/TAG``, or the words and then their tags."""

from collections.abc import Callable, Iterator
from itertools import zip_longest

from .._features.text.tokenizers import Words
from .._utils import Hint, plural
from ._grid import Choice, Grid, Rows, Style, read_grid
from ._reading import (
    Dataset,
    File,
    FormatError,
    Interner,
    Lines,
    ReadOptions,
    Sentence,
    name_of,
    no_sharing,
    reading,
)
from ._recognising import (
    are_framed,
    cells_of,
    columns_with_role,
    framed_cells,
    is_metadata,
    likeliest_delimiter,
    list_in,
    sample_rows,
    tag_separator,
    without_intent,
)
from ._scanning import words_of

_NAMES_OF_WORDS = ("tokens", "words", "sentence", "utterance")  # rather than untokenised text, or an id


def read_tagged(
    path: File,
    *,
    separator: str | None = None,
    encoding: str = "utf-8",
    skip_lines: int = 0,
    max_length: int | None = None,
) -> Dataset:
    """Read a sentence on each line, such as ``Ana/B-PER sings/O``.

    A final ``<=> Intent``, as in SNIPS, is dropped. The separator may then be a colon too.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    separator : str, optional
        What stands between a word and its tag. By default whichever of ``/``, ``|`` and ``_`` the words
        have. The last one counts, so ``1/2/CD`` is the word ``1/2``. But if every word has several ``|``,
        as in ``Ana|NNP|B-PER``, they separate columns.
    encoding, skip_lines, max_length
        As for `read_conll`.

    Returns
    -------
    X : list of lists
        The words, or tuples of columns.
    y : list of lists of str
    """
    choice = Choice(-1)
    with reading(path, encoding, skip_lines) as lines:
        grid = TaggedFile(lines, Style.of(separator, None, None, choice))
        return read_grid(grid, choice, max_length)


def read_parallel(
    path: File,
    label_file: File | None = None,
    *,
    separator: str | None = None,
    encoding: str = "utf-8",
    skip_lines: int = 0,
    max_length: int | None = None,
) -> Dataset:
    """Read a sentence on each line, with its tags after a tab or on the same line of another file.

    Spaces separate the words, and the tags. ``BOS`` and ``EOS`` around a sentence, as in ATIS, are dropped with
    their tags, of which the last is the sentence's intent; no tab need follow ``EOS``. A cell may also hold
    a list, such as ``['B-PER', 'O']``.

    Parameters
    ----------
    path : path or open file
        A name that ends in ``.gz`` is decompressed.
    label_file : path or open file, optional
        The tags, if `path` has only the words.
    separator : str, optional
        What stands between the words and the tags. By default a tab, or the comma or semicolon of CSV. Of
        more than two cells, the first two are read, or those that a header calls "text" and "labels" or so.
    encoding, skip_lines, max_length
        As for `read_conll`.

    Returns
    -------
    X : list of lists of str
    y : list of lists of str
    """
    choice = Choice(-1)
    with reading(path, encoding, skip_lines) as lines:
        style = Style.of(separator, None, None, choice)
        grid = ParallelFile(lines, style) if label_file is None else FilePair(lines, label_file, encoding)
        return read_grid(grid, choice, max_length)


def _filled(lines: Lines, style: Style) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        is_comment = is_metadata(line) if style.comments is None else line.startswith(style.comments)
        if not is_comment and (text := line.rstrip(" \t\r\n")):
            yield number, text


class TextFile(Grid):
    """Words without tags."""

    separator, width = " ", 1

    def __init__(self, lines: Lines, style: Style, split: Callable[[str], list[str]] = words_of) -> None:
        self.lines, self.style, self._split = lines, style._replace(comments=style.comments or ()), split

    def rows(self) -> Rows:
        for number, words in self._words():
            yield from ((number, row) for row in zip(words))
            yield number, None

    def sentences(self, choice: Choice, share: Interner) -> Iterator[Sentence]:
        """Words that are taken unchanged skip the work that `Grid` does for each row."""
        if share is not no_sharing or not self.resolve(choice).takes_text_as_it_is():
            return super().sentences(choice, share)
        return (
            Sentence(list(words), None, tuple(zip(words)), [number] * len(words))
            for number, words in self._words()
            if words
        )

    def row_texts(self, choice: Choice) -> Iterator[str] | None:
        if not self.resolve(choice).takes_text_as_it_is():
            return None
        return ("\n".join(words) + "\n" for _, words in self._words() if words)

    def _words(self) -> Iterator[tuple[int, list[str]]]:
        return ((number, self._split(text)) for number, text in _filled(self.lines, self.style))


class TaggedFile(Grid):
    def __init__(self, lines: Lines, style: Style) -> None:
        self.lines, self.style, texts = lines, style, sample_rows(lines)
        self.separator = style.separator or tag_separator(texts) or "/"
        bars = min((word.count("|") for text in texts for word in words_of(without_intent(text))), default=1)
        self.width = max(bars + 1, 2) if self.separator == "|" else 2

    def rows(self) -> Rows:
        for number, text in _filled(self.lines, self.style):
            for word in words_of(without_intent(text)):
                row = word.rsplit(self.separator, self.width - 1)
                if len(row) != self.width or "" in row:
                    hint = Hint("See separator and skip_lines.", "See --separator and --skip-lines.")
                    cause = f"{word[:50]!r} is not a word and a tag with {self.separator!r} between them."
                    raise self.lines.error(number, FormatError(cause, hint=hint))
                yield number, row
            yield number, None


class ParallelFile(Grid):
    width = 2

    def __init__(self, lines: Lines, style: Style) -> None:
        self.lines, self.style, texts = lines, style, sample_rows(lines)
        is_tabbed = any("\t" in text for text in texts) or are_framed(texts)
        self.separator = style.separator or ("\t" if is_tabbed else likeliest_delimiter(texts, ";,"))
        first = cells_of(texts[0], self.separator) if texts else []
        words = columns_with_role(first, "word") or columns_with_role(first, "sentence")
        words.sort(key=lambda column: first[column].lower() not in _NAMES_OF_WORDS)
        tags = columns_with_role(first, "names") or columns_with_role(first, "label")
        has_header = bool(words and tags) if style.header is None else style.header
        self._header = first if has_header else None
        self._words, self._tags = (words[0], tags[0]) if has_header and words and tags else (0, 1)
        if has_header and len(first) > 1:
            self.names = [first[self._words], first[self._tags]]

    def _usual_sentence(self, label: int | None) -> list[int]:
        """Here a column called "sentence" holds the words."""
        return []

    def rows(self) -> Rows:
        for number, text in _filled(self.lines, self.style):
            cells = (self.separator == "\t" and framed_cells(text)) or cells_of(text, self.separator)
            if len(cells) <= max(self._words, self._tags):
                hint = Hint(
                    "If they are in another file, pass label_file; see also separator and skip_lines.",
                    "If they are in another file, give --label-file; see also --separator and --skip-lines.",
                )
                cause = f"{text[:50]!r} has no tags after a {self.separator!r}."
                raise self.lines.error(number, FormatError(cause, hint=hint))
            if cells != self._header:
                yield from _paired(self.lines, number, cells[self._words], cells[self._tags])


class FilePair(Grid):
    """The words in one file, and their tags on the same lines of another."""

    separator, width = " ", 2

    def __init__(self, lines: Lines, label_file: File, encoding: str) -> None:
        self.lines, self._label_file, self._encoding = lines, label_file, encoding

    def _tag_lines(self) -> Iterator[tuple[int, str]]:
        # This is a generator of its own, so that a failure to decode the words is not blamed on this file.
        with reading(self._label_file, self._encoding) as lines:
            yield from lines

    def rows(self) -> Rows:
        name = name_of(self._label_file)
        for (number, words), (tag_line, tags) in zip_longest(
            self.lines, self._tag_lines(), fillvalue=(0, "")
        ):
            where = f" in line {tag_line or number} of {name}"
            yield from _paired(self.lines, number or tag_line, words, tags, where)


def _paired(lines: Lines, number: int, sentence: str, labelling: str, where: str = "") -> Rows:
    listed = list_in(labelling)
    words, tags = (listed and list_in(sentence)) or words_of(sentence), listed or words_of(labelling)
    if len(words) != len(tags):
        cause = f"there are {plural(len(words), 'word')}, but {plural(len(tags), 'tag')}{where}."
        raise lines.error(number, FormatError(cause))
    if words[:1] == ["BOS"] and words[-1] == "EOS":
        words, tags = words[1:-1], tags[1:-1]
    yield from ((number, row) for row in zip(words, tags, strict=True))
    yield number, None


def open_text(lines: Lines, style: Style, options: ReadOptions) -> Grid:
    tokenizer = options.tokenizer or options.trained_tokenizer

    def split(text: str) -> list[str]:
        own = tokenizer(text) if callable(tokenizer) else tokenizer
        return Words(text, own) if own else words_of(text)

    return TextFile(lines, style, split if tokenizer else words_of)


def open_parallel(lines: Lines, style: Style, options: ReadOptions) -> Grid:
    return (
        FilePair(lines, options.label_file, options.encoding)
        if options.label_file
        else ParallelFile(lines, style)
    )
