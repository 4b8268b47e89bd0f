"""Adding up and ranking the contributions of many tokens. There are dozens for each, so this is compiled."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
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


def ranked(list titles, const int64_t[::1] offsets, const int64_t[::1] ids, const double[::1] values):
    """For each run of values: those of one title added up, without zeros, and the largest first.

    A title is (kind, name), and `ids` has the number of each value's.
    """
    cdef double[::1] totals = np.zeros(len(titles))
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
            kind, name = <tuple> titles[parts[i].title]
            item = new_tuple(contribution, (kind, name, parts[i].value))
            PyObject_GC_UnTrack(<void*> item)  # it can be in no cycle, and millions would slow the collector down
            made.append(item)
        lists.append(made)
    return lists
