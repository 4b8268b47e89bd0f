"""Checks that a file was read as its owner meant, and cut into tokens as the training data was."""

import re
import shlex
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, filterfalse, islice, permutations
from typing import Any

from .._core import is_span_tag
from .._features.text.spans import Aligner
from .._utils import plural
from ._conllu import check_filled
from ._data_file import Annotated, DataFile
from ._formats import TABLES, FileLayout
from ._layout import Sample, are_measurements, holds_span_tags
from ._reading import Sentence, TextTokenizer, word_of
from ._scanning import words_of
from ._writing import values_of

_PLACES_SHOWN = 3
_MIN_TOKENS = 10  # in a smaller file, any pattern may be chance
_MAX_SEQUENCE_LENGTH = 100
_THREE_WORDS = re.compile(r"\S +\S+ +\S")
_KEYED_TAG = re.compile(r"(\w+)=[BI]-")
# A full stop counts only after a longer word, which is no abbreviation.
_ATTACHED = re.compile(r"\w\w[,;:!?)]+$|^\(\w\w|[^\W\d_]{5}\.$")
_ATTACHED_AT_THE_END = re.compile(r"\w\w[.,;:!?)]+$")
_PUNCTUATION = frozenset(".,;:!?()")
_UNSPACED = r"[\u0e00-\u0eff\u3000-\u9fff]{8}"  # Thai, Lao, Japanese and Chinese; slow to compile
_CHUNK_TAGS = frozenset(("B-NP", "I-NP"))
_MAY_BE_ATTACHED = re.compile(r"[.,;:!?)](?<=\w\w.)|\(\w")
_MIN_WORDS = 10
_SAMPLE_TOKENS = 10_000


class LabelCounts:
    """How often each label of a file occurs, and its first places."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.places: dict[Any, list[str]] = {}
        self._placed: set[Any] = set()

    def counting(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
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

    def non_span_labels(self) -> list[Any]:
        """The labels that are no span tags, if they are rare in a file whose other labels are."""
        odd = [label for label in self.counts if not is_span_tag(label)]
        is_typed = any(label[2:] for label in self.counts if is_span_tag(label))
        return odd if is_typed and sum(map(self.counts.__getitem__, odd)) <= 0.2 * self.counts.total() else []

    def warn_of_misspellings(self, name: str, noun: str) -> None:
        """Warn of rare labels that differ from a frequent one only in case, padding or Unicode form."""
        most: dict[str, int] = {}
        rare = []
        for label, count in self.counts.most_common():
            plain = unicodedata.normalize("NFKC", str(label)).strip().casefold()
            if most.setdefault(plain, count) >= 5 * count and count <= _PLACES_SHOWN:
                rare.append(label)
        if rare:
            warn(
                f"In {name}, some {noun} look like another spelling of a frequent one: {self.describe(rare)}."
            )

    def describe(self, labels: list[Any]) -> str:
        """The labels with their places, such as "'0' (line 7), 'o' (line 9, line 12)"."""
        shown = []
        for label in labels[:5]:
            more = ", ..." if self.counts[label] > _PLACES_SHOWN else ""
            shown.append(f"{label!r} ({', '.join(dict.fromkeys(self.places[label]))}{more})")
        return ", ".join(shown) + (f" and {len(labels) - 5} more" if labels[5:] else "")


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _most(tests: Sequence[object]) -> bool:
    return sum(map(bool, tests)) > len(tests) / 2


def check_training_file(
    source: DataFile,
    layout: FileLayout,
    first: list[Sentence],
    seen: LabelCounts,
    scheme: str | None,
    *,
    names_inputs: bool,
) -> None:
    """Refuse a reading that looks wrong, unless the options ask for it, and warn of stray labels.

    `first` are the file's first sequences. `names_inputs` says that the options or the templates name the inputs.
    """
    name, options = source.name, source.options
    own = shlex.quote(layout.name_of(layout.label))
    tokens = [token for sentence in first for token in sentence.tokens]
    labels = [each for sentence in first for each in sentence.labels or ()]
    odd = [] if scheme else seen.non_span_labels()
    if layout.format in TABLES and not options.columns:
        _check_rows_are_tokens(name, list(islice(chain.from_iterable(each.rows for each in first), 200)))
    may_have_header = layout.format in TABLES and options.header is None and not layout.header
    if may_have_header and labels[0] in odd and seen.counts[labels[0]] == 1:
        raise ValueError(
            f"In {name}, the first label fits no tag scheme: {seen.describe(labels[:1])}. If that row is a "
            "header or a title, give --header or --skip-lines, and otherwise --no-header."
        )
    if layout.format != "crfsuite" and tokens:
        columns = dict(zip(layout.columns, zip(*map(values_of, tokens), strict=True), strict=True))
        if not names_inputs:
            _check_inputs(name, layout, columns, labels)
        if not options.label and (fault := _fault_of_labels(layout, seen, tokens, labels)):
            raise ValueError(
                f"In {name}, the label column, {own}, {fault}. Choose another with --label, or give --label {own} "
                "to learn it all the same."
            )
        if layout.format in TABLES:
            _check_cells(source, layout, columns)
    if odd:
        warn(
            f"In {name}, some labels fit no tag scheme, so there will be no span scores: {seen.describe(odd)}."
        )
    else:
        seen.warn_of_misspellings(name, "labels")


def _check_rows_are_tokens(name: str, rows: list[Sequence[str]]) -> None:
    """In a table of spans, one column has sentences, and another has pieces that leave much of them out."""
    for texts, pieces in permutations(zip(*rows, strict=False), 2):
        pairs = list(zip(texts, pieces, strict=True))
        if sum(
            bool(piece and piece in text and _THREE_WORDS.search(text)) for text, piece in pairs
        ) >= 0.9 * len(pairs):
            whole = sum(len("".join(text.split())) for text in set(texts) - {texts[-1]})
            if sum(len(piece) for text, piece in pairs if text != texts[-1]) < 0.7 * whole:
                raise ValueError(
                    f"{name} has a row for each span, such as {pieces[0][:50]!r}, not for each token. With no "
                    "offsets, its spans cannot be placed. If columns hold them, give --keys "
                    "text=COLUMN,start=COLUMN,end=COLUMN,type=COLUMN. To read the rows as tokens, give --columns."
                )


def _fault_of_labels(
    layout: FileLayout, seen: LabelCounts, tokens: list[Any], labels: list[Any]
) -> str | None:
    n_labels, n_words = len(set(labels)), len(set(map(word_of, tokens)))
    if n_labels >= max(0.8 * n_words, _MIN_TOKENS) and n_words > 1 and not holds_span_tags(labels):
        return f"has {n_labels:,} labels for {plural(n_words, 'different word')}"
    [(usual, count)], total = seen.counts.most_common(1), seen.counts.total()
    # Spans may well be rare, if no other column could be the label.
    is_only_choice = (layout.width or 2) - len(layout.sentence or ()) == 2 and count < total
    if total >= _MIN_TOKENS and count >= 0.99 * total and not is_only_choice:
        return f"is nearly empty: {count:,} of {total:,} tokens have {usual!r}"
    return None


def _check_inputs(name: str, layout: FileLayout, columns: dict[Any, Any], labels: list[Any]) -> None:
    label, word = layout.name_of(layout.label), layout.name_of(layout.columns[0])
    has_spans = holds_span_tags(labels)
    for column, cells in columns.items():
        own = layout.name_of(column)
        if holds_span_tags(cells):
            if has_spans and not _CHUNK_TAGS.isdisjoint(cells) and _CHUNK_TAGS.isdisjoint(labels):
                continue  # a chunker can supply these for new text
            counts = " and ".join(f"{sum(cell != 'O' for cell in each):,}" for each in (cells, labels))
            detail = f" (of the first {len(labels):,} tokens, {counts} are not O)" if has_spans else ""
            raise ValueError(
                f"In {name}, the input column {own} holds span tags, and the label is column {label}{detail}. To "
                f"learn column {own}, give --label {shlex.quote(own)} --columns {shlex.quote(word)}. Otherwise "
                "name the inputs with --columns."
            )
        if has_spans and column != layout.columns[0] and _is_filled_in_spans(cells, labels):
            raise ValueError(
                f"In {name}, the input column {own} is filled just where there are spans, so it gives the label "
                f"away. To read only the words, give --columns {shlex.quote(word)}. If new text has that column "
                "too, name it there as well."
            )


def _is_filled_in_spans(cells: Sequence[object], labels: list[Any]) -> bool:
    """Whether the column is filled only inside spans, as one of annotators or of links is."""
    filled = [label for cell, label in zip(cells, labels, strict=True) if cell not in ("", "-", "_", "O")]
    n_outside = filled.count("O")
    return len(filled) >= 5 and n_outside < 0.05 * min(len(filled), labels.count("O"))


def _check_cells(source: DataFile, layout: FileLayout, columns: dict[Any, Any]) -> None:
    name, options = source.name, source.options
    for column, cells in columns.items():
        if column not in (layout.numeric or ()) and are_measurements(cells):
            own = shlex.quote(layout.name_of(column))
            source.note(
                f"Column {own} holds numbers, which are read as categories unless you give --numeric {own}."
            )
    words = [word for word in columns[layout.columns[0]] if isinstance(word, str)]
    if layout.separator is None and not options.columns and _most([" " in word.strip() for word in words]):
        raise ValueError(
            f"In {name}, most words hold a space, as {next(word for word in words if ' ' in word)[:50]!r} does. "
            "If spaces part columns too, give --separator whitespace; for a sentence on each line, --format "
            "parallel. If they are words, name their column with --columns."
        )
    is_quoted = any(quoted in words and bare not in words for quoted, bare in (('""""', '"'), ('","', ",")))
    if layout.format == "conll" and not options.format and is_quoted:
        raise ValueError(
            f"{name} has words in a spreadsheet's quotes. Give --format csv, or --format conll to keep them."
        )


def check_lengths(source: DataFile, lengths: Sequence[int]) -> None:
    name = source.name
    if len(lengths) == 1 and lengths[0] > _MAX_SEQUENCE_LENGTH:
        source.note(f"{name} is one sequence. If it has sentences, see --sentence and --max-length.")
    elif len(lengths) >= _MIN_TOKENS and max(lengths) == 1 and not source.options.columns:
        raise ValueError(
            f"Every sequence of {name} has one token. Is there a blank line or a new id after each row? If that "
            "is meant, name the inputs with --columns."
        )


def check_lines_as_tokens(source: DataFile, layout: FileLayout, classes: Set[str]) -> None:
    """Warn if the file may be lines of text, which pass for columns when they have equally many words."""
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
    is_expected = grid.width <= len(layout.columns) + 1 or (
        source.trained and source.trained.width == grid.width
    )
    if len(sample.columns[0]) <= 2 and not is_expected:
        raise ValueError(
            f"{source.name} has {grid.width} words on a line, which would be one token. {advice}"
        )
    warn(f"Each line of {source.name} is read as one token, with {grid.width} columns. {advice}")


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


def check_tokens(name: str, layout: FileLayout, tokens: list[Any], classes: Set[str]) -> None:
    """Warn if the first tokens that a model is to tag look like whole lines, or like labels."""
    if layout.format == "crfsuite" or not tokens:
        return
    if _most(
        [
            isinstance(word, str) and (_THREE_WORDS.search(word) or is_unspaced(word))
            for word in map(word_of, tokens)
        ]
    ):
        warn(
            f"Whole lines of {name} are read as tokens, such as {word_of(tokens[0])!r:.50}. --format text takes a "
            "sentence on each line, and splits it on spaces or by a --tokenizer."
        )
    # A file that lacks an input column but has labels is as wide as one that lacks only the labels.
    last = (layout.width or 0) - 1
    if last > 0 and last in layout.columns:
        position = layout.columns.index(last)
        if {values_of(token)[position] for token in tokens} <= classes:
            warn(f"The last column of {name} looks like labels, but the model reads it as an input.")


def check_span_types(name: str, data: Annotated) -> None:
    seen = LabelCounts()
    for record, spans in enumerate(data.spans):
        for kind in filter(None, (span[2] for span in spans)):
            seen.add(kind, f"record {record}")
    seen.warn_of_misspellings(name, "types")


def warn_of_adjustments(aligner: Aligner, data: Annotated, more: str = "") -> None:
    """Warn of the spans that did not fit the tokens, with the first case of each kind."""
    firsts = {each.reason: each for each in reversed(aligner.adjustments)}
    cases = [
        f"{str(each.text)[:50]!r} in record {each.record} ({reason})"
        for reason, each in sorted(firsts.items())
    ]
    if cases:
        summary = aligner.summary(sum(map(len, data.spans)))
        advice = f"See --tokenizer, --on-cut and --on-overlap. {more}".rstrip()
        warn(f"{summary} For example: {', '.join(cases)}. {advice}")


def check_labelled(y: list[Any], layout: FileLayout, name: str) -> None:
    if not any(y):
        raise ValueError(f"{name} has no tokens.")
    if layout.format == "conllu":
        check_filled(y, layout.label, name)


def why_no_spans(seen: LabelCounts, predicted: Iterable[Any] = ()) -> str:
    """Say why `are_span_tags` is false of these labels."""
    if odd := seen.non_span_labels():
        return f"some labels fit no tag scheme: {seen.describe(odd)}."
    if all(isinstance(label, int) for label in seen.counts):
        return "the labels are integers. --label-names O,B-PER,... names them."
    odd = [label for label in chain(seen.counts, predicted) if not is_span_tag(label)]
    if not odd:
        return "every label is O."
    if keyed := next(filter(None, (_KEYED_TAG.search(str(label)) for label in odd)), None):
        return f"the labels are whole fields, such as {keyed.string!r}. For one key, give --label misc:{keyed[1]}."
    owner = "the" if odd[0] in seen.counts else "the model's"
    return f"{owner} label {odd[0]!r} is no span tag. If each run of one label is a span, give --scheme io."


def token_style(words: Iterable[object]) -> str | None:
    """The tokenizer whose tokens these resemble, if that is plain."""
    distinct = {word for word in words if isinstance(word, str)}
    if len(distinct) < _MIN_WORDS:
        return None
    if sum(len(word) == 1 for word in distinct) >= 0.95 * len(distinct):
        return "characters"
    attached = sum(map(bool, map(_ATTACHED.search, filterfalse(str.isalnum, distinct)))) / len(distinct)
    return "words" if attached < 0.03 else "whitespace" if attached > 0.08 else None


def tokenizer_like(style: str | None) -> TextTokenizer:
    """What cuts raw text as the training tokens were cut."""
    return _words_unless_tokenized if style == "words" else "characters" if style == "characters" else None


def _words_unless_tokenized(text: str) -> str | None:
    """A text whose punctuation already stands apart keeps its tokens, such as "U.S." and "n't"."""
    if not _MAY_BE_ATTACHED.search(text):
        return None
    words = words_of(text)
    n_apart = sum(map(_PUNCTUATION.__contains__, words))
    kinds = (_kind_of(word, position == len(words)) for position, word in enumerate(words, 1))
    return "words" if not n_apart or sum(kind == "attached" for kind in kinds) > n_apart else None


class TokenizationCheck:
    """Looks at the first tokens of a text, and warns once if they are plainly unlike those of training."""

    def __init__(self, name: str, trained_style: str | None) -> None:
        self._name, self._style = name, trained_style
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self.is_done = False

    def see(self, sequences: Iterable[Sequence[str]]) -> None:
        if self.is_done:
            return
        for words in sequences:
            for position, word in enumerate(words[:_SAMPLE_TOKENS], 1):
                kind = _kind_of(word, position == len(words))
                self._counts[kind] += 1
                self._examples.setdefault(kind, word[:30])
        mismatch = self._mismatch()
        self.is_done = bool(mismatch) or self._counts.total() >= _SAMPLE_TOKENS
        if mismatch:
            warn(f"{self._name} is not cut into tokens as the training data was: {mismatch}")

    def _mismatch(self) -> str | None:
        counts, examples, total = self._counts, self._examples, self._counts.total()
        n_single = counts["character"] + counts["punctuation"]
        if self._style == "characters":
            if n_single >= 0.8 * total:
                return None
            return "the model learnt single characters. Give --tokenizer characters."
        if counts["unspaced"] > 0.2 * total:
            return f"{examples['unspaced']!r} is one token. Put spaces between its words first."
        if self._style and counts["character"] >= _MIN_WORDS and n_single >= 0.95 * total:
            return "each character is a token, but the model learnt words. Split the text on spaces."
        if self._style == "words" and counts["attached"] > counts["punctuation"]:
            return f"{examples['attached']!r} is one token, with its punctuation. Give --tokenizer words."
        if self._style == "whitespace" and counts["punctuation"] > 3 * counts["attached"] + 2:
            return "punctuation stands apart, but the model learnt it with its word. Give --tokenizer whitespace."
        return None


def is_unspaced(text: str) -> bool:
    """Whether the text has eight characters in a row of a script that has no spaces."""
    return not text.isascii() and re.search(_UNSPACED, text) is not None


def _kind_of(word: str, is_last: bool) -> str:
    if len(word) == 1:
        return "punctuation" if word in _PUNCTUATION else "character"
    if is_unspaced(word):
        return "unspaced"
    is_attached = _ATTACHED.search(word) or (is_last and _ATTACHED_AT_THE_END.search(word))
    return "attached" if is_attached else "word"
