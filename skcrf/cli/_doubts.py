"""Warnings that a file may have been read in another way than its owner meant."""

import re
import shlex
import unicodedata
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from .._core import is_span_tag
from .._utils import plural
from ..datasets._reading import Sentence
from ..datasets._writing import values_of
from ._console import note
from ._data_file import TABLES, DataFile, FileLayout
from ._survey import Sample, are_measurements, holds_span_tags
from ._token_style import is_unspaced

_PLACES_SHOWN = 3
_FEWEST_TOKENS = 10  # in fewer, anything may be chance
_LONGEST_SEQUENCE = 100
_THREE_WORDS = re.compile(r"\S +\S+ +\S")


class LabelTally:
    """How often each label of a file occurs, and its first places."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.places: dict[Any, list[str]] = {}
        self._placed: set[Any] = set()

    def watching(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        for index, sentence in enumerate(sentences):
            labels = sentence.labels or []
            self.counts.update(labels)
            for token, label in enumerate(() if self._placed.issuperset(labels) else labels):
                if label not in self._placed:
                    places = self.places.setdefault(label, [])
                    places.append(f"line {sentence.lines[token]}" if sentence.lines else f"sequence {index}")
                    if len(places) == _PLACES_SHOWN:
                        self._placed.add(label)
            yield sentence

    def add(self, label: Any, place: str) -> None:
        self.counts[label] += 1
        if len(places := self.places.setdefault(label, [])) < _PLACES_SHOWN:
            places.append(place)

    def strays(self) -> list[Any]:
        """The few labels that are no span tags, where the others are."""
        odd = [label for label in self.counts if not is_span_tag(label)]
        is_typed = any(label[2:] for label in self.counts if is_span_tag(label))
        return odd if is_typed and sum(map(self.counts.__getitem__, odd)) <= 0.2 * self.counts.total() else []

    def misspellings(self) -> list[Any]:
        """Rare labels that differ from a frequent one only in case, padding or Unicode form."""
        most: dict[str, int] = {}
        rare = []
        for label, count in self.counts.most_common():
            plain = unicodedata.normalize("NFKC", str(label)).strip().casefold()
            if most.setdefault(plain, count) >= 5 * count and count <= _PLACES_SHOWN:
                rare.append(label)
        return rare

    def describe(self, labels: list[Any]) -> str:
        """Such as "'0' (line 7), 'o' (line 9, line 12)"."""
        shown = []
        for label in labels[:5]:
            more = ", ..." if self.counts[label] > _PLACES_SHOWN else ""
            shown.append(f"{label!r} ({', '.join(dict.fromkeys(self.places[label]))}{more})")
        return ", ".join(shown) + (f" and {len(labels) - 5} more" if labels[5:] else "")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _word(token: Any) -> Any:
    return token[0] if isinstance(token, tuple) else token


def _most(tests: Sequence[object]) -> bool:
    return sum(map(bool, tests)) > len(tests) / 2


def doubt_training_file(
    name: str, layout: FileLayout, first: list[Sentence], tally: LabelTally, options: Namespace
) -> None:
    """`first` are the file's first sequences."""
    label = f"the label column, {layout.name_of(layout.label)},"
    tokens = [token for sentence in first for token in sentence.tokens]
    labels = [each for sentence in first for each in sentence.labels or ()]
    if (strays := tally.strays()) and not options.scheme:
        is_top = layout.format in TABLES and tally.counts[labels[0]] == 1 and labels[0] in strays
        _warn(
            f"In {name}, some labels fit no tag scheme, so there will be no span scores: {tally.describe(strays)}."
            + (" If the first is a header or a title, give --header or --skip-lines." if is_top else "")
        )
    elif misspelt := tally.misspellings():
        _warn(
            f"In {name}, some labels look like another spelling of a frequent one: {tally.describe(misspelt)}."
        )
    if layout.format == "crfsuite" or not tokens:
        return
    n_labels, n_words = len(set(labels)), len(set(map(_word, tokens)))
    if n_labels >= max(0.8 * n_words, _FEWEST_TOKENS) and n_words > 1 and not options.label:
        _warn(
            f"In {name}, {label} has {n_labels:,} labels for {plural(n_words, 'different word')}. If it holds "
            f"the words, choose another, as with --label {layout.name_of(layout.columns[0])}."
        )
    [(usual, count)] = tally.counts.most_common(1)
    total = tally.counts.total()
    if total >= _FEWEST_TOKENS and count >= 0.99 * total:
        _warn(
            f"In {name}, {label} is nearly empty: {count:,} of {total:,} tokens have {usual!r}. See --label."
        )
    columns = dict(zip(layout.columns, zip(*map(values_of, tokens), strict=True), strict=True))
    if not options.columns:
        _doubt_inputs(name, layout, columns, labels)
    if layout.format in TABLES:
        _doubt_cells(name, layout, columns, options)


def _doubt_inputs(name: str, layout: FileLayout, columns: dict[Any, Any], labels: list[Any]) -> None:
    label, word = layout.name_of(layout.label), layout.name_of(layout.columns[0])
    has_spans = holds_span_tags(labels)
    for column, cells in columns.items():
        own = layout.name_of(column)
        if holds_span_tags(cells):
            counts = " and ".join(f"{sum(cell != 'O' for cell in each):,}" for each in (cells, labels))
            detail = f" (of the first {len(labels):,} tokens, {counts} are not O)" if has_spans else ""
            _warn(
                f"In {name}, the input column {own} holds span tags, and the label is column {label}{detail}. To "
                f"learn column {own}, give --label {shlex.quote(own)} --columns {shlex.quote(word)}. To keep it "
                "as an input, name it in --columns."
            )
        elif has_spans and column != layout.columns[0] and _is_filled_in_spans(cells, labels):
            _warn(
                f"In {name}, the input column {own} is filled just where there are spans, so it gives the label "
                f"away. To read only the words, give --columns {shlex.quote(word)}."
            )


def _is_filled_in_spans(cells: Sequence[object], labels: list[Any]) -> bool:
    """As a column of annotators or of links is."""
    filled = [label for cell, label in zip(cells, labels, strict=True) if cell not in ("", "-", "_", "O")]
    n_outside = filled.count("O")
    return len(filled) >= 5 and n_outside < 0.05 * min(len(filled), labels.count("O"))


def _doubt_cells(name: str, layout: FileLayout, columns: dict[Any, Any], options: Namespace) -> None:
    for column, cells in columns.items():
        if column not in (layout.numeric or ()) and are_measurements(cells):
            own = shlex.quote(layout.name_of(column))
            note(
                options,
                f"Column {own} holds numbers, which are read as categories unless you give --numeric {own}.",
            )
    words = [word for word in columns[layout.columns[0]] if isinstance(word, str)]
    if layout.separator is None and _most([" " in word.strip() for word in words]):
        _warn(
            f"In {name}, most words hold a space, as {next(word for word in words if ' ' in word)[:50]!r} does. "
            "If spaces part columns too, give --separator whitespace; for a sentence on each line, --format "
            "parallel."
        )
    if layout.format == "conll" and not options.format and {'""""', '","'} & set(words):
        _warn(f"{name} has words in a spreadsheet's quotes, which stay unless you give --format csv.")


def doubt_lengths(name: str, lengths: Sequence[int], options: Namespace) -> None:
    if len(lengths) == 1 and lengths[0] > _LONGEST_SEQUENCE:
        note(options, f"{name} is one sequence. If it has sentences, see --sentence and --max-length.")
    elif len(lengths) >= _FEWEST_TOKENS and max(lengths) == 1:
        _warn(f"Every sequence of {name} has one token. Is there a blank line or a new id after each row?")


def doubt_lines_as_tokens(
    source: DataFile, layout: FileLayout, trained: FileLayout | None, classes: Set[str]
) -> None:
    """Lines of text with equally many words pass for a column file, of which a model reads the first column."""
    grid = source.preview(layout.format, layout.style)
    if grid.separator not in (" ", "whitespace") or grid.width < 2 or grid.names:
        return
    sample = Sample(grid)
    unread = [cells for column, cells in enumerate(sample.columns) if column not in layout.columns]
    if any(_most([cell in classes for cell in cells]) and any(map(_has_letters, cells)) for cells in unread):
        return
    if not unread and any(len(rows) > 1 for rows in sample.blocks):
        return
    advice = "For a sentence on each line, give --format text; for a token on each, --format conll."
    is_expected = grid.width <= len(layout.columns) + 1 or (trained and trained.width == grid.width)
    if len(sample.columns[0]) <= 2 and not is_expected:
        raise ValueError(
            f"{source.name} has {grid.width} words on a line, which would be one token. {advice}"
        )
    _warn(f"Each line of {source.name} is read as one token, with {grid.width} columns. {advice}")


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def doubt_tokens(name: str, layout: FileLayout, tokens: list[Any], classes: Set[str]) -> None:
    """Of the first tokens that a model is to tag."""
    if layout.format == "crfsuite" or not tokens:
        return
    if _most(
        [
            isinstance(word, str) and (_THREE_WORDS.search(word) or is_unspaced(word))
            for word in map(_word, tokens)
        ]
    ):
        _warn(
            f"Whole lines of {name} are read as tokens, such as {_word(tokens[0])!r:.50}. --format text takes a "
            "sentence on each line, and splits it on spaces or by a --tokenizer."
        )
    # A file that lacks an input column but has labels is as wide as one that lacks only the labels.
    last = (layout.width or 0) - 1
    if last > 0 and last in layout.columns:
        position = layout.columns.index(last)
        if {values_of(token)[position] for token in tokens} <= classes:
            _warn(f"The last column of {name} looks like labels, but the model reads it as an input.")
