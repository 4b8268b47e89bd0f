"""Adding up and ranking the contributions of many tokens. There are dozens for each, so this is compiled."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

import numpy as np

from skcrf._review.reports import Contribution

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)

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


def ranked(list kinds, list names, const int64_t[::1] offsets, const int64_t[::1] ids, const double[::1] values):
    """For each run of values: those of one title added up, without zeros, and the largest first.

    A title is a place in `kinds` and `names`, and `ids` has that of each value.
    """
    cdef double[::1] totals = np.zeros(len(names))
    cdef char[::1] room = np.empty((len(values) + 1) * sizeof(Part), dtype=np.int8)
    cdef Part* parts = <Part*> &room[0]
    cdef Py_ssize_t run, i, n_parts
    cdef list lists = [], made
    new_tuple, contribution = tuple.__new__, Contribution
    for run in range(offsets.shape[0] - 1):
        n_parts, made = 0, []
        for i in range(offsets[run], offsets[run + 1]):
            totals[ids[i]] += values[i]
        for i in range(offsets[run], offsets[run + 1]):
            parts[n_parts], totals[ids[i]] = Part(totals[ids[i]], ids[i]), 0
            n_parts += parts[n_parts].value != 0
        qsort(parts, n_parts, sizeof(Part), larger_first)
        for i in range(n_parts):
            item = new_tuple(contribution, (kinds[parts[i].title], names[parts[i].title], parts[i].value))
            PyObject_GC_UnTrack(<void*> item)
            made.append(item)
        # These are in no cycle, and the garbage collector would spend more time on them than this function does.
        PyObject_GC_UnTrack(<void*> made)
        lists.append(made)
    return lists
