"""A tagged sequence as columns, CoNLL-U or a line of JSON."""

import csv
import io
import json
import math
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..datasets._conllu_fields import Fields
from ..datasets._reading import FormatError, Sentence
from ..datasets._writing import tab_separated, values_of
from ._data_file import TABLES, DataFile, FileLayout
from ._layout import default_columns
from ._models import ModelFile, Tagged

_LINES_AT_ONCE = 1000


class Printer:
    def __init__(
        self, to: str, source: DataFile, layout: FileLayout, model: ModelFile, options: Namespace
    ) -> None:
        self.to, self.layout, self.options = to, layout, options
        self.classes = model.classes
        self.position = {label: position for position, label in enumerate(self.classes)}
        self.has_probabilities = model.has_probabilities
        self.join: Callable[[Sequence[str]], str] = _tab_separated
        if to != "jsonl":
            self._check_cells([str(label) for label in self.classes], "the labels")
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
                names += [f"p({label})" for label in self.classes]
            yield self.join(names)

    def text(self, number: int, sentence: Sentence, tagged: Tagged) -> Iterator[str]:
        tokens, _, rows, _ = sentence
        if self.to == "jsonl":
            yield from self._json(self._record(tokens, rows, tagged), tagged)
            return
        if self.layout.format == "jsonl":
            rows = list(map(values_of, tokens))
        if self.to == "conll" and self.layout.format in ("jsonl", "csv"):
            rows = [self._check_cells(list(row), f"sequence {number}") for row in rows]
        for rank, (labels, score) in enumerate(tagged.nbest or [(tagged.labels, 0.0)]):
            if tagged.nbest:
                yield f"# {rank} {math.exp(score) if self.has_probabilities else score:.6f}\n"
            lines = self._lines(rows, self._cells(labels, tagged))
            while part := "".join(islice(lines, _LINES_AT_ONCE)):
                yield part
            if not (self.to == "csv" and self.layout.sentence):
                yield "\n"

    def _check_cells(self, cells: list[str], what: str) -> list[str]:
        try:
            tab_separated(cells, self.options.encoding)
        except FormatError as error:
            raise error.restate(f"Cannot write {what}: ") from None
        return cells

    def _confidences(self, labels: list[Any], tagged: Tagged) -> list[float]:
        return tagged.marginals[np.arange(len(labels)), [self.position[label] for label in labels]].tolist()

    def _cells(self, labels: list[Any], tagged: Tagged) -> Iterator[str]:
        """What follows the input on each token's line."""
        cells: Any = map(str, labels)
        if self.options.confidence:
            cells = map("{}\t{:.6f}".format, cells, self._confidences(labels, tagged))
        if self.options.marginals:
            tables = (
                "\t".join(map("{}/{:.6f}".format, self.classes, row.tolist())) for row in tagged.marginals
            )
            cells = map("{}\t{}".format, cells, tables)
        return cells

    def _lines(self, rows: list[Any], cells: Iterator[str]) -> Iterator[str]:
        is_conllu = self.layout.format == "conllu"
        for row in rows:
            if is_conllu and not self.fields.is_word(row):
                yield self.join(row)
            elif self.to == "conllu":
                yield self.join(self.with_label(row, next(cells)))
            else:
                yield self.join([*row, *next(cells).split("\t")])

    def _json(self, record: dict[str, Any], tagged: Tagged) -> Iterator[str]:
        if not self.options.marginals:
            yield _dumps(record) + "\n"
            return
        # A token at a time: as dicts, the marginals of a long sequence would not fit in memory.
        record.pop("marginals", None)
        yield _dumps(record)[:-1] + ', "marginals": ['
        names = list(map(str, self.classes))
        for token, row in enumerate(tagged.marginals):
            yield (", " if token else "") + _dumps(dict(zip(names, row.tolist(), strict=True)))
        yield "]}\n"

    def _record(self, tokens: list[Any], given: Any, tagged: Tagged) -> dict[str, Any]:
        if self.layout.format == "jsonl":
            record = given
        else:
            keys = default_columns("jsonl", len(self.layout.columns))
            record = dict(zip(keys, zip(*map(values_of, tokens), strict=True), strict=True))
        record["predicted"] = tagged.labels
        if self.options.confidence:
            record["confidence"] = self._confidences(tagged.labels, tagged)
        if self.options.nbest:
            record["nbest"] = [{"labels": labels, "score": score} for labels, score in tagged.nbest]
        return record


def _tab_separated(cells: Sequence[str]) -> str:
    return "\t".join(cells) + "\n"


def _csv_joiner(delimiter: str) -> Callable[[Sequence[str]], str]:
    # Between tabs, only quotes around every value tell a reader that this is no column file.
    quoting: Any = csv.QUOTE_ALL if delimiter == "\t" else csv.QUOTE_MINIMAL

    def join(cells: Sequence[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(
            cells
        )
        return line.getvalue()

    return join


def _as_json(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else str(label)


_dumps = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode
