cimport cython
from libc.stdint cimport int32_t, uint32_t

from skcrf._utils.buffer cimport Buffer, claim
from skcrf._core.vocabulary cimport Vocabulary

# What may stand where a column belongs.
cdef enum:
    ABSENT = -1
    UNKNOWN = -2  # not looked up yet
    COMPOUND = -3  # several features, or one with a value
    FIRST_PROMISE = -4  # and downwards: the answer to a request that is not settled yet

# The first texts of every list of values.
cdef enum:
    FALSE_TEXT = 0
    TRUE_TEXT = 1
    NUMBER_TEXT = 2


@cython.final
cdef class ColumnFinder:
    cdef Vocabulary vocabulary
    cdef uint32_t n_hashed
    cdef bint growing
    cdef Buffer patterns, literal_bounds, literals
    cdef Buffer names, requests, promised_places

    cpdef Py_ssize_t add_pattern(self, tuple literals, bint native) except -1
    cdef int32_t ask(self, Py_ssize_t pattern, Vocabulary spellings, const int32_t* texts) except? UNKNOWN
    cdef int settle(self) except -1


cdef inline int store(ColumnFinder finder, int32_t* place, int32_t column) except -1:
    """Write a column; or a promise, which the next `settle` replaces. The place must last until then."""
    place[0] = column
    if column <= FIRST_PROMISE:
        (<int32_t**> claim(finder.promised_places, sizeof(place)))[0] = place
    return 0
