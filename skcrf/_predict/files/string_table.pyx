"""CRFsuite's tables of strings (CQDB), to and from a Vocabulary.

A table is a header, the places of 256 hash tables, a record (number, size, text, NUL) for each string, the
hash tables, and the place of each number's record. Places count from the start of the table.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memchr, memcpy

from skcrf._core.vocabulary cimport Vocabulary

import codecs
import struct

import numpy as np

from skcrf._core.rows import offsets_of

cdef enum:
    BYTE_ORDER_MARK = 0x62445371
    N_TABLES = 256
    FIRST_RECORD = 24 + 8 * N_TABLES

cdef object HEADER = struct.Struct("<4s5I")  # mark, size, flags, byte order, number of links, their place


def read_strings(const unsigned char[::1] data not None, int64_t count, str encoding):
    """The first `count` strings of the table that `data` starts with."""
    cdef int64_t number, start, length, size, links_at
    if data.shape[0] < FIRST_RECORD:
        raise ValueError("a string table is cut short")
    mark, size, _, byte_order, n_links, links_at = HEADER.unpack_from(data)
    if mark != b"CQDB" or byte_order != BYTE_ORDER_MARK or size > data.shape[0]:
        raise ValueError("a string table has a wrong header")
    if count and (n_links < count or links_at + 4 * count > size):
        raise ValueError(f"a string table does not hold its {count:,} strings")
    cdef const char* table = <const char*> &data[0]
    cdef bint is_utf8 = codecs.lookup(encoding).name == "utf-8"
    cdef Vocabulary strings = Vocabulary()
    cdef int64_t n_left = size  # records that overlap could add up to far more than the file
    cdef bytes recoded
    for number in range(count):
        start = word_at(table + links_at + 4 * number) + <int64_t> 8
        if start >= size:
            raise ValueError("a string lies outside its table")
        length = word_at(table + start - 4) - <int64_t> 1
        n_left -= length + 1
        if word_at(table + start - 8) != number or length < 0 or start + length >= size or n_left < 0:
            raise ValueError("the record of a string is wrong")
        if memchr(table + start, 0, length + 1) != table + start + length:
            raise ValueError("a string does not end where its record says")
        # UTF-8 is checked all at once, below. That would miss a string that starts within a character.
        if is_utf8 and table[start] & 0xC0 != 0x80:
            strings.append_without_index(table + start, length)
        else:
            recoded = (<bytes> table[start:start + length]).decode(encoding).encode()
            strings.append_without_index(recoded, len(recoded))
    strings.text.data[:strings.text.size].decode("utf-8")
    return strings


def write_strings(Vocabulary strings not None):
    """A table of different strings, none of which holds a NUL."""
    cdef const int64_t* bounds = <const int64_t*> strings.bounds.data
    cdef int64_t number, length, bucket, count = strings.size
    records = bytearray(strings.text.size + 9 * count)
    cdef char* record = records
    hash_array = np.empty(count, dtype=np.uint32)
    cdef uint32_t[::1] hashes = hash_array
    cdef uint32_t[::1] places = np.empty(count, dtype=np.uint32)
    cdef uint32_t[2] fields
    for number in range(count):
        length = bounds[number + 1] - bounds[number]
        fields[0], fields[1], places[number] = number, length + 1, FIRST_RECORD + bounds[number] + 9 * number
        memcpy(record, fields, 8)
        memcpy(record + 8, strings.text.data + bounds[number], length)
        hashes[number] = lookup3(record + 8, length + 1)
        record += length + 9

    # Each hash table has twice as many (hash, place) buckets as strings, and is probed linearly.
    lengths = 2 * np.bincount(hash_array % N_TABLES, minlength=N_TABLES)
    starts = offsets_of(lengths)
    cdef const int64_t[::1] tables = starts
    cdef uint32_t[::1] buckets = np.zeros(4 * count, dtype=np.uint32)
    cdef int64_t first
    for number in range(count):
        first = tables[hashes[number] % N_TABLES]
        length = tables[hashes[number] % N_TABLES + 1] - first
        bucket = (hashes[number] >> 8) % length
        while buckets[2 * (first + bucket) + 1]:
            bucket = (bucket + 1) % length
        buckets[2 * (first + bucket)], buckets[2 * (first + bucket) + 1] = hashes[number], places[number]

    tables_at = FIRST_RECORD + len(records)
    directory = np.column_stack([np.where(lengths, tables_at + 8 * starts[:N_TABLES], 0), lengths])
    links_at = tables_at + 16 * count
    header = HEADER.pack(b"CQDB", links_at + 4 * count, 0, BYTE_ORDER_MARK, count, links_at if count else 0)
    return b"".join([header, directory.astype("<u4").tobytes(), records, buckets, places])


cdef inline uint32_t word_at(const char* place) noexcept:
    cdef uint32_t word
    memcpy(&word, place, 4)
    return word


cdef uint32_t lookup3(const char* key, int64_t size) noexcept:
    """Bob Jenkins's hash of one byte or more, with the seed 0."""
    cdef int[6] mixing = [4, 6, 8, 16, 19, 4]
    cdef int[7] finishing = [14, 11, 25, 16, 4, 14, 24]
    cdef uint32_t[3] block
    cdef uint32_t a, b, c
    cdef int64_t i, start
    a = b = c = <uint32_t> size + 0xDEADBEEFU
    for start from 0 <= start < size by 12:
        block[0] = block[1] = block[2] = 0
        memcpy(block, key + start, min(size - start, 12))
        a, b, c = a + block[0], b + block[1], c + block[2]
        for i in range(6 if start + 12 < size else 0):
            a, b, c = b, c + b, (a - c) ^ rotated(c, mixing[i])
    for i in range(7):
        a, b, c = b, (c ^ b) - rotated(b, finishing[i]), a
    return b


cdef inline uint32_t rotated(uint32_t word, int bits) noexcept:
    return word << bits | word >> (32 - bits)
