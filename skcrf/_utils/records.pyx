"""Columns to lists of named tuples. Results can hold millions, which Python builds several times as slowly."""

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from cpython.type cimport PyType_GenericAlloc
from libc.stdint cimport int64_t

cimport cython

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)


@cython.boundscheck(True)
def lists_of_records(type record not None, list columns not None, const int64_t[:] offsets):
    """For each run of rows, a list with a `record` for each row. `columns` has a list for each of its fields.

    The garbage collector is told to pass them by: they are in no cycle, and it would take longer than this does.
    """
    if not issubclass(record, tuple):
        raise TypeError(f"{record.__name__} is not a kind of tuple.")
    cdef Py_ssize_t run, row, field, first
    cdef list lists = [], column
    for run in range(offsets.shape[0] - 1):
        first = offsets[run]
        records = PyList_New(offsets[run + 1] - first)
        PyObject_GC_UnTrack(<void*> records)
        for row in range(first, offsets[run + 1]):
            made = PyType_GenericAlloc(record, len(columns))
            PyObject_GC_UnTrack(<void*> made)
            for field in range(len(columns)):
                column = columns[field]
                value = column[row]
                Py_INCREF(value)  # SET_ITEM takes a reference over
                PyTuple_SET_ITEM(made, field, value)
            Py_INCREF(made)
            PyList_SET_ITEM(records, row - first, made)
        lists.append(records)
    return lists
