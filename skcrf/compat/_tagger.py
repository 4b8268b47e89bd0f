"""python-crfsuite's tagger."""

import math
import os
import sys
from collections.abc import Iterable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._model import ChainModel, Lattices
from .._utils import as_sequence, atomic_write, describe, pickled_in
from .._utils.types import FilePath, Floats, Label, Token
from ..io._crfsuite_format import read_chain
from ._dump import ParsedDump, as_text, contents_of, header_of
from ._items import as_label, matrix_of


class CRFSuiteError(ValueError, RuntimeError):
    """A tagger was asked what it cannot answer. python-crfsuite raises one or the other of its bases."""


class _Sequence:
    """One sequence under a model. Each answer is worked out when it is first needed."""

    def __init__(self, model: ChainModel, xseq: Iterable[Token]) -> None:
        self.lattices = Lattices(model.decoding_weights, matrix_of([xseq], model))
        self.length = self.lattices.matrix.n_tokens

    @cached_property
    def marginals_and_log_z(self) -> tuple[Floats, Floats]:
        return self.lattices.marginals()


@pickled_in("skcrf.compat")
class Tagger:
    """Labels one sequence at a time with a CRFsuite model.

    Threads may share one for ``tag(xseq)``. `marginal`, `probability` and ``tag()`` refer to the last
    sequence that any thread gave it.
    """

    _opened: ChainModel | None = None
    _header: dict[str, str] | None = None
    _current: _Sequence | None = None

    @classmethod
    def _of(cls, model: ChainModel) -> "Tagger":
        tagger = cls()
        tagger._opened = model
        return tagger

    def open(self, name: FilePath) -> "closing[Tagger]":
        """Read a model file. In a ``with`` statement the result gives this tagger, and closes it after."""
        return self._open(Path(os.fsdecode(name)).read_bytes(), os.fsdecode(name))

    def open_inmemory(self, value: bytes) -> "closing[Tagger]":
        """As `open`, from the content of a file."""
        if not isinstance(value, (bytes, bytearray, memoryview)):
            raise TypeError(f"open_inmemory takes the bytes of a model, not {describe(value)}.")
        return self._open(bytes(value), "The data")

    def close(self) -> None:
        """Forget the model."""
        self._opened = self._header = self._current = None

    def labels(self) -> list[Any]:
        """The labels, in the model's order."""
        return list(self._model.labels.values)

    def set(self, xseq: Iterable[Token]) -> None:
        """Choose the sequence for `tag`, `marginal` and `probability`."""
        self._set(xseq)

    def tag(self, xseq: Iterable[Token] | None = None) -> list[Any]:
        """The most likely labels of `xseq`, which becomes the chosen sequence, or else of the chosen one."""
        sequence = self._sequence if xseq is None else self._set(xseq)
        return self._model.labels.decode_rows(sequence.lattices.viterbi()[0])

    def marginal(self, y: Label, pos: int) -> float:
        """The probability that token `pos` of the chosen sequence has the label `y`."""
        sequence = self._sequence
        if not 0 <= pos < sequence.length:
            raise CRFSuiteError(f"Position {pos} is out of range for a sequence of {sequence.length} tokens.")
        return sequence.marginals_and_log_z[0].item(pos, self._number_of(y))

    def probability(self, yseq: Iterable[Label]) -> float:
        """The probability that the chosen sequence has these labels."""
        sequence = self._sequence
        path = np.array([self._number_of(label) for label in as_sequence(yseq, 0, "y")], dtype=np.int32)
        if len(path) != sequence.length:
            raise CRFSuiteError(f"The lengths differ: {sequence.length} tokens, but {len(path)} labels.")
        return math.exp(min(sequence.lattices.path_scores(path)[0] - sequence.marginals_and_log_z[1][0], 0))

    def info(self) -> ParsedDump:
        """The model's contents, as the dicts `header`, `labels`, `attributes`, `transitions` and `state_features`."""
        return contents_of(self._model, dict(self._header or header_of(self._model)))

    def dump(self, filename: FilePath | None = None) -> None:
        """Write the model's contents as text, to a file in UTF-8 or else to standard output."""
        lines = as_text(self.info())
        if filename is None:
            sys.stdout.writelines(lines)
            return
        with atomic_write(filename) as file:
            file.writelines(line.encode(errors="backslashreplace") for line in lines)

    def _open(self, content: bytes, name: str) -> "closing[Tagger]":
        model = read_chain(content, name)
        self._opened, self._header, self._current = model, header_of(model, content), None
        return closing(self)

    def _set(self, xseq: Iterable[Token]) -> _Sequence:
        self._current = None  # after a refused sequence, no answer may come from the one before
        self._current = sequence = _Sequence(self._model, xseq)
        return sequence

    def _number_of(self, label: Label) -> int:
        index = self._model.labels.index
        if label not in index and (label := as_label(label)) not in index:
            raise CRFSuiteError(f"{label!r} is not a label of the model.")
        return index[label]

    @property
    def _model(self) -> ChainModel:
        if self._opened is None:
            raise CRFSuiteError("This Tagger has no model. Call open first.")
        return self._opened

    @property
    def _sequence(self) -> _Sequence:
        if self._current is None:
            raise CRFSuiteError("This Tagger has no sequence. Open a model, and call set or tag with one.")
        return self._current

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_current": None}
