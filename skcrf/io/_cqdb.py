"""CQDB, the string table inside a CRFsuite model.

A table is a header, the places of 256 hash tables, a record (number, size, text, NUL) for each string, the
hash tables, and the place of each number's record. Places count from the start of the table.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from .._matrix import Vocabulary, offsets_of
from .._utils.types import Int64s

Words = NDArray[np.uint32]

_HEADER = struct.Struct("<4s5I")  # mark, size, flags, byte order, number of links, their place
_BYTE_ORDER = 0x62445371
_N_TABLES = 256
_FIRST_RECORD = _HEADER.size + 8 * _N_TABLES


def read_strings(data: memoryview, count: int, encoding: str) -> Vocabulary:
    """The first `count` strings of the table that `data` starts with."""
    if len(data) < _FIRST_RECORD:
        raise ValueError("a string table is cut short")
    mark, size, _, byte_order, n_links, links_at = _HEADER.unpack_from(data)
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
    header = _HEADER.pack(b"CQDB", links_at + 4 * count, 0, _BYTE_ORDER, count, links_at if count else 0)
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
