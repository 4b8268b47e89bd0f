"""The bytes of a CRFsuite model, to and from a ChainModel.

A table is a header, the places of 256 hash tables, a record (number, size, text, NUL) for each string, the
hash tables, and the place of each number's record. Places count from the start of the table.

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
from ..._utils.types import Int64s

Words = NDArray[np.uint32]

_CQDB_HEADER = struct.Struct("<4s5I")  # mark, size, flags, byte order, number of links, their place
_BYTE_ORDER = 0x62445371
_N_TABLES = 256
_FIRST_RECORD = _CQDB_HEADER.size + 8 * _N_TABLES


def read_strings(data: memoryview, count: int, encoding: str) -> Vocabulary:
    """The first `count` strings of the table that `data` starts with."""
    if len(data) < _FIRST_RECORD:
        raise ValueError("a string table is cut short")
    mark, size, _, byte_order, n_links, links_at = _CQDB_HEADER.unpack_from(data)
    if mark != b"CQDB" or byte_order != _BYTE_ORDER or size > len(data):
        raise ValueError("a string table has a wrong header")
    if not count:
        return Vocabulary()
    if n_links < count or links_at + 4 * count > size:
        raise ValueError(f"a string table does not hold its {count:,} strings")
    table = np.frombuffer(data, np.uint8, size)
    starts = np.frombuffer(data, "<u4", count, links_at).astype(np.int64) + 8
    if starts.max() >= size:
        raise ValueError("a string lies outside its table")
    numbers, sizes = table[starts[:, None] + np.arange(-8, 0)].view("<u4").astype(np.int64).T
    ends = starts + sizes - 1
    if (numbers != np.arange(count)).any() or sizes.min() < 1 or ends.max() >= size or sizes.sum() > size:
        raise ValueError("the record of a string is wrong")
    text = b"".join(
        [data[start:end] for start, end in zip(starts.tolist(), (ends + 1).tolist(), strict=True)]
    )
    if table[ends].any() or text.count(0) != count:
        raise ValueError("a string does not end where its record says")
    return Vocabulary(text.decode(encoding).split("\0")[:-1])


def write_strings(strings: Vocabulary) -> bytes:
    """A table of different strings, none of which holds a NUL."""
    text, bounds = strings.to_arrays()
    content, count = text.tobytes(), len(strings)
    keys = [
        content[start:end] + b"\0"
        for start, end in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    ]
    sizes = np.diff(bounds) + 1
    places = _FIRST_RECORD + offsets_of(sizes + 8)
    records = b"".join([struct.pack("<II", number, len(key)) + key for number, key in enumerate(keys)])
    buckets, tables = _hash_tables(_hashes(keys, sizes), places[:-1])
    lengths = np.diff(tables)
    directory = np.column_stack([np.where(lengths, places[-1] + 8 * tables[:-1], 0), lengths])
    links_at = int(places[-1]) + 8 * len(buckets)
    header = _CQDB_HEADER.pack(b"CQDB", links_at + 4 * count, 0, _BYTE_ORDER, count, links_at if count else 0)
    return b"".join([header, as_words(directory), records, as_words(buckets), as_words(places[:-1])])


def as_words(numbers: NDArray[np.integer]) -> bytes:
    return numbers.astype("<u4").tobytes()


def _hash_tables(hashes: Words, places: Int64s) -> tuple[Int64s, Int64s]:
    """The (hash, place) buckets of all tables, and where each table starts. Each is half full."""
    table = (hashes % _N_TABLES).astype(np.int64)
    bounds = offsets_of(2 * np.bincount(table, minlength=_N_TABLES))
    first, length, probe = bounds[table], np.diff(bounds)[table], (hashes >> 8).astype(np.int64)
    buckets = np.zeros((bounds[-1], 2), dtype=np.int64)
    waiting = np.arange(len(hashes))
    while len(waiting):  # linear probing, one step for all keys at a time
        slots = first[waiting] + probe[waiting] % length[waiting]
        free = np.flatnonzero(buckets[slots, 1] == 0)
        taken, winners = np.unique(slots[free], return_index=True)
        placed = waiting[free[winners]]
        buckets[taken] = np.column_stack([hashes[placed], places[placed]])
        waiting = np.delete(waiting, free[winners])
        probe[waiting] += 1
    return buckets, bounds


def _hashes(keys: list[bytes], sizes: Int64s) -> Words:
    """Bob Jenkins's lookup3 hash of each key, for all keys with the same number of 12-byte blocks at once."""
    hashes, n_blocks = np.zeros(len(keys), dtype=np.uint32), (sizes + 11) // 12
    for length in np.unique(n_blocks).tolist():
        chosen = np.flatnonzero(n_blocks == length)
        padded = b"".join([keys[key].ljust(12 * length, b"\0") for key in chosen.tolist()])
        blocks = np.frombuffer(padded, "<u4").reshape(len(chosen), length, 3).transpose(1, 2, 0)
        state = np.tile((sizes[chosen] + 0xDEADBEEF).astype(np.uint32), (3, 1))
        for block in blocks[:-1]:
            state += block
            _mix(*state)
        state += blocks[-1]
        _finish(*state)
        hashes[chosen] = state[2]
    return hashes


def _rotated(words: Words, bits: int) -> Words:
    return words << np.uint32(bits) | words >> np.uint32(32 - bits)


def _mix(a: Words, b: Words, c: Words) -> None:
    for bits in 4, 6, 8, 16, 19, 4:
        a -= c
        a ^= _rotated(c, bits)
        c += b
        a, b, c = b, c, a


def _finish(a: Words, b: Words, c: Words) -> None:
    for bits in 14, 11, 25, 16, 4, 14, 24:
        c ^= b
        c -= _rotated(b, bits)
        a, b, c = b, c, a


MAGIC = b"lCRF"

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
    kind, source, label, value = (records[field] for field in _WEIGHT.names or ())
    wrong = (kind > 1) | (source >= np.where(kind, n_labels, n_attributes)) | (label >= n_labels)
    wrong |= ~(np.abs(value) < _LARGEST_WEIGHT)
    if wrong.any():
        raise ValueError(f"weight {wrong.argmax()} is out of range")
    # Transitions become further rows below the attributes.
    keys = (source.astype(np.int64) + np.where(kind, n_attributes, 0)) * n_labels + label
    keys, order = np.unique(keys, return_index=True)
    if len(keys) < len(records):
        raise ValueError("a weight occurs twice")
    values = value[order].astype(np.float64)
    rows = Rows.from_keys(keys, n_attributes + n_labels, n_labels)._replace(values=values).keep(values != 0)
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
    body = as_words(places) + bytes(4 * n_spare) + as_words(lists)
    return _CHUNK.pack(mark, _CHUNK.size + len(body), n_rows + n_spare) + body
