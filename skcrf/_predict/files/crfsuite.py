"""The bytes of a CRFsuite model, to and from a ChainModel.

A file is a header and five chunks: the weights, the labels, the attributes, and for each label and each
attribute the list of its weights. CRFsuite calls a feature an attribute, and a weight a feature.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import (
    ChainModel,
    ChainWeights,
    Columns,
    FeatureSpace,
    Labels,
    Rows,
    Transitions,
    Vocabulary,
    offsets_of,
)
from ..._utils import Hint, InputError, check_memory
from .string_table import read_strings, write_strings

MAGIC = b"lCRF"
# The parameters of a CRF that such a file implies. It records no others.
IMPLIED_PARAMETERS: dict[str, Any] = {"fit_boundaries": False, "all_possible_transitions": False}

_HEADER = struct.Struct("<4sI4s9I")  # magic, size, type, version, three counts, the places of the chunks
_CHUNK = struct.Struct("<4sII")  # mark, size, number of items
_WEIGHT = np.dtype([("is_transition", "<u4"), ("source", "<u4"), ("label", "<u4"), ("value", "<f8")])
_TYPE, _VERSION = b"FOMC", 100
_BYTES_PER_TRANSITION = 64
_LARGEST_WEIGHT = 1e100  # only damage gives more, and sums of it could overflow


def read_chain(content: bytes, name: str, encoding: str = "utf-8") -> ChainModel:
    """The model in the content of a file, or an error with the file's name."""
    try:
        return parse_model(content, encoding)
    except UnicodeError as error:
        hint = Hint(
            "It is damaged, or needs another encoding=.", "It is damaged, or needs another --encoding."
        )
        raise InputError(f"{name} has a name that is not {encoding} text ({error}).", hint=hint) from None
    except ValueError as error:
        advice = "For a model that skcrf.save wrote, use skcrf.load." if content.startswith(b"PK") else ""
        raise InputError(f"{name} is not a valid CRFsuite model: {error}.", hint=advice) from None


def parse_model(content: bytes, encoding: str = "utf-8") -> ChainModel:
    """A ValueError says what is wrong with the bytes, in words that follow a colon."""
    if not content.startswith(MAGIC):
        raise ValueError(f"it does not start with {MAGIC.decode()!r}" if content else "it is empty")
    if len(content) < _HEADER.size:
        raise ValueError("it is cut short")
    _, size, kind, version, _, n_labels, n_attributes, *places = _HEADER.unpack_from(content)
    if (kind, version) != (_TYPE, _VERSION):
        raise ValueError(f"it has type {kind!r} and version {version}, not {_TYPE!r} and {_VERSION}")
    if size > len(content):
        raise ValueError(f"it is cut short, at {len(content):,} of {size:,} bytes")
    data = memoryview(content)[:size]
    labels = Labels(read_strings(data[places[1] :], n_labels, encoding))
    if not n_labels or len(labels.index) < n_labels:
        raise ValueError("a label occurs twice" if n_labels else "it has no labels")
    attributes = read_strings(data[places[2] :], n_attributes, encoding)
    check_memory(_BYTES_PER_TRANSITION * n_labels**2, f"the transitions between {n_labels:,} labels")
    weights = _weights(_records(data[places[0] :]), n_attributes, n_labels)
    space = FeatureSpace(Columns.named(attributes))
    return ChainModel(labels, space, weights, Transitions.full(n_labels))


def parse_header(content: bytes) -> tuple[Any, ...]:
    """The fields of a valid file's header."""
    return _HEADER.unpack_from(content)


def _records(data: memoryview) -> NDArray[Any]:
    mark, size, count = _CHUNK.unpack_from(data) if len(data) >= _CHUNK.size else (b"", 0, 0)
    if mark != b"FEAT" or size != _CHUNK.size + count * _WEIGHT.itemsize or size > len(data):
        raise ValueError("the chunk of weights has a wrong header")
    return np.frombuffer(data, _WEIGHT, count, _CHUNK.size)


def _weights(records: NDArray[Any], n_attributes: int, n_labels: int) -> ChainWeights:
    kind, source, label, values = (records[field].copy() for field in _WEIGHT.names or ())
    wrong = (kind > 1) | (source >= np.where(kind, n_labels, n_attributes)) | (label >= n_labels)
    wrong |= ~(np.abs(values) < _LARGEST_WEIGHT)
    if wrong.any():
        raise ValueError(f"weight {wrong.argmax()} is out of range")
    # Transitions become further rows below the attributes.
    row = source + kind.astype(np.int64) * n_attributes
    keys = row * n_labels + label
    order = np.argsort(keys, kind="stable")  # quick for keys that are in order, as CRFsuite writes them
    if not np.diff(keys[order]).all():
        raise ValueError("a weight occurs twice")
    indptr = offsets_of(np.bincount(row, minlength=n_attributes + n_labels))
    rows = Rows(indptr, label[order].astype(np.int32), values[order])
    rows = rows if values.all() else rows.keep(rows.all_values() != 0)
    transitions = rows.between(n_attributes, n_attributes + n_labels).to_array(n_labels)
    return ChainWeights.of_sparse(
        rows.between(0, n_attributes), Transitions.of(transitions, *np.zeros((2, n_labels)))
    )


def format_model(labels: Vocabulary, attributes: Vocabulary, state: Rows, transitions: Rows) -> bytes:
    """`state` has a row of weights for each attribute, and `transitions` one for each label."""
    n_state = len(state.indices)
    records = np.zeros(n_state + len(transitions.indices), _WEIGHT)
    records["is_transition"][n_state:] = 1
    for part, rows in (records[:n_state], state), (records[n_state:], transitions):
        part["source"], part["label"], part["value"] = (
            rows.row_of_each_entry(),
            rows.indices,
            rows.all_values(),
        )
    n_bytes = 24 * len(records) + sum(40 * len(v) + len(v.to_arrays()[0]) for v in (labels, attributes))
    if n_bytes > 2**32 - 2**16:
        raise ValueError("A CRFsuite file holds at most 4 GB. Fit with c1 > 0 for fewer weights.")
    chunks = [
        _CHUNK.pack(b"FEAT", _CHUNK.size + records.nbytes, len(records)) + records.tobytes(),
        write_strings(labels),
        write_strings(attributes),
    ]
    chunks[-1] += bytes(-sum(map(len, chunks)) % 4)
    # CRFsuite leaves room for two more labels than there are.
    for mark, rows, first, n_spare in (b"LFRF", transitions, n_state, 2), (b"AFRF", state, 0, 0):
        chunks.append(_references(mark, rows, first, n_spare, _HEADER.size + sum(map(len, chunks))))
    *places, size = (_HEADER.size + offsets_of([len(chunk) for chunk in chunks])).tolist()
    counts = len(records), len(labels), len(attributes)
    return b"".join([_HEADER.pack(MAGIC, size, _TYPE, _VERSION, *counts, *places), *chunks])


def _references(mark: bytes, rows: Rows, first_weight: int, n_spare: int, place: int) -> bytes:
    """The place in the file of each row's list, then the lists: a count, and the numbers of the weights."""
    starts, n_rows = rows.indptr[:-1], len(rows.indptr) - 1
    lists = np.insert(first_weight + np.arange(len(rows.indices)), starts, np.diff(rows.indptr))
    places = place + _CHUNK.size + 4 * (n_rows + n_spare + starts + np.arange(n_rows))
    body = places.astype("<u4").tobytes() + bytes(4 * n_spare) + lists.astype("<u4").tobytes()
    return _CHUNK.pack(mark, _CHUNK.size + len(body), n_rows + n_spare) + body
