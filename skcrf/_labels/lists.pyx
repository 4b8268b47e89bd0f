"""Numbers of labels to lists of labels."""

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t

cimport cython


@cython.boundscheck(True)
def lists_of_labels(list labels not None, const int32_t[:] ids, const int64_t[:] offsets):
    """For each run of `ids`, a list of the labels with those numbers."""
    cdef Py_ssize_t s, t, first
    cdef list lists = []
    for s in range(offsets.shape[0] - 1):
        first = offsets[s]
        run = PyList_New(offsets[s + 1] - first)
        for t in range(first, offsets[s + 1]):
            label = labels[ids[t]]
            Py_INCREF(label)  # PyList_SET_ITEM takes a reference over
            PyList_SET_ITEM(run, t - first, label)
        lists.append(run)
    return lists
