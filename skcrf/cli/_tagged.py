"""The output of ``skcrf tag``: tokens with their labels, or texts with the spans found in them."""

import csv
import html
import io
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._features.text.spans import TextSpan
from .._utils import printable
from .._utils.types import Floats, Int32s
from ..datasets._conllu import Fields
from ..datasets._data_file import STANDARD, DataFile, TextRecord
from ..datasets._formats import TABLES, TOOLS, FileLayout, default_columns
from ..datasets._reading import FormatError, ReadOptions, Sentence
from ..datasets._scanning import added_cells, column_text
from ..datasets._span_writers import doccano_lines, json_line
from ..datasets._table import without_formula
from ..datasets._writing import tab_separated, values_of, write_text
from ._console import Console
from ._models import ModelFile, Tagged
from ._options import ToolNames, destination

Batch = tuple[list[TextRecord], list[list[TextSpan]]]

SPAN_OUTPUTS = ("spans", "highlight", "html", "redacted", *TOOLS)

_LINES_AT_ONCE = 1000


class TagOptions(NamedTuple):
    model: str
    file: str
    output: str
    to: str | None
    confidence: bool
    marginals: bool
    nbest: int | None
    threshold: float | None
    replacement: str | None
    least_certain: int | None
    batch_size: int | None
    n_jobs: int | None
    encoder_set: list[tuple[str, str]]
    tool: ToolNames
    reading: ReadOptions
    console: Console


def write_parts(output: str, parts: Iterator[str], encoding: str) -> None:
    """An empty part flushes standard output. A file appears only when it is whole."""

    def flushing() -> Iterator[str]:
        for part in parts:
            yield part
            if not part and output == STANDARD:
                sys.stdout.buffer.flush()

    write_text(destination(output), flushing(), encoding)


class Printer:
    def __init__(
        self, to: str, source: DataFile, layout: FileLayout, model: ModelFile, options: TagOptions
    ) -> None:
        self.to, self.layout, self.options = to, layout, options
        self.labels, self.names = model.labels, list(map(str, model.classes))
        self.has_probabilities = model.has_probabilities
        self.join: Callable[[Sequence[str]], str] = _tab_separated
        if to != "jsonl":
            self._check_cells(self.names, "the labels")
        if layout.format == "conllu":
            self.fields = Fields.of(source.lines)
        if to == "csv":
            if options.nbest or layout.format == "conllu":
                raise ValueError(
                    "CSV has no place for --nbest or CoNLL-U's comments. Use --to conll or --to jsonl."
                )
            is_csv = layout.format == "csv"
            self.join = _csv_joiner(source.preview("csv", layout.style).separator if is_csv else ",")
        if to == "conllu":
            if layout.format != "conllu" or not model.trained or model.trained.format != "conllu":
                raise ValueError(
                    "CoNLL-U output needs CoNLL-U input, and a model that skcrf train made from CoNLL-U."
                )
            if options.confidence or options.marginals or options.nbest:
                raise ValueError("CoNLL-U has no place for probabilities. Use --to conll or --to jsonl.")
            self.with_label = self.fields.label_writer(model.trained.label)

    def header(self) -> Iterator[str]:
        """The input's header, if it has one, with the names of the new columns."""
        if self.layout.header and self.layout.format in TABLES and self.to != "jsonl":
            names = [*self.layout.header, "predicted"]
            if self.options.confidence:
                names.append("confidence")
            if self.options.marginals:
                names += [f"p({name})" for name in self.names]
            yield self.join(names)

    @property
    def takes_row_texts(self) -> bool:
        return self.to == "conll" and not self.options.nbest

    def text_of_rows(self, row_texts: list[str], tagged: Tagged) -> Iterator[str]:
        """The same output as `text`, made faster from row texts."""
        return column_text(row_texts, self._cells(tagged.ids, tagged.marginals))

    def text(self, first: int, sentences: list[Sentence], tagged: Tagged) -> Iterator[str]:
        """The output for a batch. `first` is the number of its first sequence in the file."""
        return (
            self._json_lines(sentences, tagged)
            if self.to == "jsonl"
            else self._blocks(first, sentences, tagged)
        )

    def _blocks(self, first: int, sentences: list[Sentence], tagged: Tagged) -> Iterator[str]:
        for index, (sentence, tokens) in enumerate(zip(sentences, tagged.slices(), strict=True)):
            rows = list(map(values_of, sentence.tokens)) if self.layout.format == "jsonl" else sentence.rows
            if self.to == "conll" and self.layout.format in ("jsonl", "csv"):
                rows = [self._check_cells(list(row), f"sequence {first + index}") for row in rows]
            marginals = None if tagged.marginals is None else tagged.marginals[tokens]
            if not tagged.nbest:
                yield from self._block(rows, self._cells(tagged.ids[tokens], marginals))
                continue
            for rank, (labels, score) in enumerate(tagged.nbest[index]):
                yield f"# {rank} {math.exp(score) if self.has_probabilities else score:.6f}\n"
                ids = np.array([self.labels.index[label] for label in labels], dtype=np.int32)
                yield from self._block(rows, self._cells(ids, marginals))

    def _block(self, rows: list[Any], cells: Iterator[str]) -> Iterator[str]:
        lines = self._lines(rows, cells)
        while part := "".join(islice(lines, _LINES_AT_ONCE)):
            yield part
        if not (self.to == "csv" and self.layout.sentence):
            yield "\n"

    def _check_cells(self, cells: list[str], what: str) -> list[str]:
        try:
            tab_separated(cells, self.options.reading.encoding)
        except FormatError as error:
            raise error.restate(f"Cannot write {what}: ") from None
        return cells

    def _confidences(self, ids: Int32s, marginals: Floats | None) -> Floats | None:
        return (
            marginals[np.arange(len(ids)), ids] if marginals is not None and self.options.confidence else None
        )

    def _cells(self, ids: Int32s, marginals: Floats | None) -> Iterator[str]:
        """What follows the input on each token's line."""
        shown = marginals if self.options.marginals else None
        return added_cells(self.names, ids, self._confidences(ids, marginals), shown)

    def _lines(self, rows: list[Any], cells: Iterator[str]) -> Iterator[str]:
        is_conllu = self.layout.format == "conllu"
        for row in rows:
            if is_conllu and not self.fields.is_word(row):
                yield self.join(row)
            elif self.to == "conllu":
                yield self.join(self.with_label(row, next(cells)))
            else:
                yield self.join([*row, *next(cells).split("\t")])

    def _json_lines(self, sentences: list[Sentence], tagged: Tagged) -> Iterator[str]:
        predicted = self.labels.decode(tagged.ids, tagged.offsets)
        confidences = self._confidences(tagged.ids, tagged.marginals)
        for index, tokens in enumerate(tagged.slices()):
            record = self._record(sentences[index])
            record["predicted"] = predicted[index]
            if confidences is not None:
                record["confidence"] = confidences[tokens].tolist()
            if tagged.nbest:
                record["nbest"] = [
                    {"labels": labels, "score": score} for labels, score in tagged.nbest[index]
                ]
            if tagged.marginals is not None and self.options.marginals:
                yield from self._with_marginals(record, tagged.marginals[tokens])
            else:
                yield _dumps(record) + "\n"

    def _with_marginals(self, record: dict[str, Any], marginals: Floats) -> Iterator[str]:
        """Write a token at a time, since a long sequence's marginals would not fit in memory as dicts."""
        record.pop("marginals", None)
        yield _dumps(record)[:-1] + ', "marginals": ['
        for token, row in enumerate(marginals):
            yield (", " if token else "") + _dumps(dict(zip(self.names, row.tolist(), strict=True)))
        yield "]}\n"

    def _record(self, sentence: Sentence) -> dict[str, Any]:
        """The input as a JSON object."""
        if self.layout.format == "jsonl":
            return sentence.rows
        keys = default_columns("jsonl", len(self.layout.columns))
        columns = zip(*sentence.tokens, strict=True) if len(keys) > 1 else [sentence.tokens]
        return dict(zip(keys, columns, strict=True))


def _tab_separated(cells: Sequence[str]) -> str:
    return "\t".join(cells) + "\n"


def _csv_joiner(delimiter: str) -> Callable[[Sequence[str]], str]:
    # Between tabs, only quotes around every value tell a reader that this is no column file.
    quoting: Any = csv.QUOTE_ALL if delimiter == "\t" else csv.QUOTE_MINIMAL

    def join(cells: Sequence[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(
            map(without_formula, cells)
        )
        return line.getvalue()

    return join


def _as_json(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else str(label)


_dumps = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode


def is_for_terminal(output: str) -> bool:
    return output == STANDARD and sys.stdout.isatty()


def write_found(batches: Iterable[Batch], to: str, types: list[str], title: str, options: TagOptions) -> None:
    if to in TOOLS and to != "doccano":  # whose lines can be written as they come
        found: list[Any] = [each for batch in batches for each in _for_tools(batch)]
        texts, spans, fields = ([each[part] for each in found] for part in range(3))
        options.tool.write(texts, spans, options.output, to, fields)
    else:
        write_parts(options.output, _parts(batches, to, types, title, options), "utf-8")


def _for_tools(batch: Batch) -> list[tuple[str, list[TextSpan], dict[str, Any]]]:
    pairs = zip(*batch, strict=True)
    return [(record.text, spans, record.other_keys) for record, spans in pairs if record.text.strip()]


def _parts(
    batches: Iterable[Batch], to: str, types: list[str], title: str, options: TagOptions
) -> Iterator[str]:
    from .._predict.highlighting import PAGE_END, PAGE_START, highlight_part  # slow, and tokens need none

    has_color = is_for_terminal(options.output) and not os.environ.get("NO_COLOR")
    if to == "html":
        yield PAGE_START.format(title=html.escape(printable(title)), style="")
    for batch in batches:
        if to == "spans":
            for record, spans in zip(*batch, strict=True):
                yield json_line(record.fields | {"spans": [span._asdict() for span in spans]}) + "\n"
        elif to == "doccano":
            yield from doccano_lines(_for_tools(batch), "", "")
        else:
            shown = highlight_part([record.text for record in batch[0]], batch[1], types)
            yield (shown.to_html() if to == "html" else shown.to_text(has_color)) + "\n"
        yield ""
    if to == "html":
        yield PAGE_END
