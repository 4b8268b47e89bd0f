"""The readers' loops over every token."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_Substring

cimport cython


def words_of(str text not None):
    """What stands between spaces, tabs and line breaks."""
    cdef list words = []
    cdef Py_ssize_t start = 0, end = 0
    cdef Py_UCS4 character
    for character in text:
        if character in " \t\r\n":
            if start < end:
                words.append(PyUnicode_Substring(text, start, end))
            start = end + 1
        end += 1
    if start < end:
        words.append(PyUnicode_Substring(text, start, end))
    return words


def without_known_rows(lines, known, list entries not None):
    """The numbered lines, and then a blank one. But if the dict `known` has a tuple for a line, that joins `entries`."""
    cdef PyObject* entry
    number = 0
    for number, line in lines:
        entry = PyDict_GetItemWithError(known, line)
        if entry != NULL and type(<object> entry) is tuple:
            entries.append(<object> entry)
        else:
            yield number, line
    yield number + 1, "\n"


@cython.boundscheck(True)
def items_at(list entries not None, Py_ssize_t position):
    """One item of each tuple, in a list that has no spare room."""
    cdef Py_ssize_t i
    items = PyList_New(len(entries))
    for i in range(len(entries)):
        item = (<tuple?> entries[i])[position]
        Py_INCREF(item)  # PyList_SET_ITEM takes a reference over
        PyList_SET_ITEM(items, i, item)
    return items
