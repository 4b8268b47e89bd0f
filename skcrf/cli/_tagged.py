"""A tagged sequence as columns, CoNLL-U or a line of JSON."""

import json
import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._utils.types import Floats
from ..datasets._conllu import _FIELDS
from ..datasets._reading import FormatError, Sentence
from ..datasets._writing import tab_separated, values_of
from ._data_file import FileLayout
from ._layout import default_columns
from ._models import ModelFile

_LINES_AT_ONCE = 1000


class Tagged(NamedTuple):
    labels: list[Any]
    marginals: Floats  # None unless asked for, like the next
    nbest: list[tuple[list[Any], float]]


class Printer:
    def __init__(self, to: str, layout: FileLayout, model: ModelFile, options: Namespace) -> None:
        self.to, self.layout, self.options = to, layout, options
        self.classes = model.estimator.classes_.tolist()
        self.position = {label: position for position, label in enumerate(self.classes)}
        self.has_probabilities = hasattr(model.estimator, "predict_proba")
        if to != "jsonl":
            self._check_cells([str(label) for label in self.classes], "the labels")
        if to == "conllu":
            if layout.format != "conllu" or not model.trained or model.trained.label not in _FIELDS:
                raise ValueError(
                    "CoNLL-U output needs CoNLL-U input, and a model that skcrf train made from CoNLL-U."
                )
            if options.confidence or options.marginals or options.nbest:
                raise ValueError("CoNLL-U has no place for probabilities. Use --to conll or --to jsonl.")
            self.field = _FIELDS.index(model.trained.label)

    def text(self, number: int, sentence: Sentence, tagged: Tagged) -> Iterator[str]:
        tokens, _, rows = sentence
        if self.to == "jsonl":
            yield from self._json(self._record(tokens, rows, tagged), tagged)
            return
        if self.layout.format == "jsonl":
            rows = [self._check_cells(values_of(token), f"sequence {number}") for token in tokens]
        for rank, (labels, score) in enumerate(tagged.nbest or [(tagged.labels, 0.0)]):
            if tagged.nbest:
                yield f"# {rank} {math.exp(score) if self.has_probabilities else score:.6f}\n"
            lines = self._lines(rows, self._cells(labels, tagged))
            while part := "".join(islice(lines, _LINES_AT_ONCE)):
                yield part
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
            if is_conllu and not row[0].isdigit():  # a comment, a range or an empty node
                yield "\t".join(row) + "\n"
            elif self.to == "conllu":
                yield "\t".join([*row[: self.field], next(cells), *row[self.field + 1 :]]) + "\n"
            else:
                yield "\t".join(row) + "\t" + next(cells) + "\n"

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


def _as_json(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else str(label)


_dumps = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode
