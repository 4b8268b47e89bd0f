"""Adding up and ranking the contributions of many tokens. There are dozens for each, so this is compiled."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

import numpy as np

cdef struct Part:
    double value
    int64_t title


cdef int larger_first(const void* first, const void* second) noexcept nogil:
    cdef Part a = (<const Part*> first)[0], b = (<const Part*> second)[0]
    if fabs(a.value) == fabs(b.value):
        return -1 if a.title < b.title else 1
    return -1 if fabs(a.value) > fabs(b.value) else 1


def numbered(const int64_t[::1] codes):
    """As np.unique with return_inverse, but several times as fast where codes recur."""
    cdef int bits = (2 * len(codes) + 1).bit_length()
    cdef int32_t[::1] slots = np.full(1 << bits, -1, dtype=np.int32)
    found, numbers = np.empty(len(codes), dtype=np.int64), np.empty(len(codes), dtype=np.int64)
    cdef int64_t[::1] distinct = found, places = numbers
    cdef Py_ssize_t i, n_distinct = 0
    cdef size_t slot
    for i in range(codes.shape[0]):
        slot = <uint64_t> codes[i] * 0x9E3779B97F4A7C15ULL >> 64 - bits
        while slots[slot] >= 0 and distinct[slots[slot]] != codes[i]:
            slot = (slot + 1) & (slots.shape[0] - 1)
        if slots[slot] < 0:
            slots[slot], distinct[n_distinct] = n_distinct, codes[i]
            n_distinct += 1
        places[i] = slots[slot]
    in_order, ranks = np.unique(found[:n_distinct], return_inverse=True)
    return in_order, ranks[numbers]


def ranked(const int64_t[::1] offsets, const int64_t[::1] titles, const double[::1] values, Py_ssize_t n_titles):
    """In each run, add up the values of one title, drop zeros and put the largest first. Returns the new three."""
    cdef double[::1] totals = np.zeros(n_titles)
    cdef char[::1] room = np.empty((len(values) + 1) * sizeof(Part), dtype=np.int8)
    cdef Part* parts = <Part*> &room[0]
    bounds = np.zeros(len(offsets), dtype=np.int64)
    cdef int64_t[::1] new_offsets = bounds
    cdef Py_ssize_t run, i, n_parts = 0
    for run in range(offsets.shape[0] - 1):
        for i in range(offsets[run], offsets[run + 1]):
            totals[titles[i]] += values[i]
        for i in range(offsets[run], offsets[run + 1]):
            parts[n_parts], totals[titles[i]] = Part(totals[titles[i]], titles[i]), 0
            n_parts += parts[n_parts].value != 0
        qsort(parts + new_offsets[run], n_parts - new_offsets[run], sizeof(Part), larger_first)
        new_offsets[run + 1] = n_parts
    kept = np.frombuffer(room, [("value", np.float64), ("title", np.int64)], n_parts)
    return bounds, kept["title"], kept["value"]
