cimport cython
from libc.stdint cimport int32_t, uint64_t

from skcrf._utils.buffer cimport Buffer
from skcrf._features.extraction.finder cimport ABSENT
from skcrf._matrix.vocabulary cimport Vocabulary

# A value is the number of one of Values.texts, or ABSENT, or below that a place in Values.bundles.
cdef enum:
    FALSE_TEXT = 0
    TRUE_TEXT = 1
    NUMBER_TEXT = 2


cdef struct Bundle:  # several texts, or a number
    double number
    int32_t count
    int32_t texts[1]  # runs on for `count`


@cython.final
cdef class Values:
    cdef Vocabulary texts
    cdef Buffer bundles, spelling

    cdef int clear(self) except -1
    cdef int32_t add(self, object value, bint escaped) except? -1
    cdef int32_t add_text(self, str text, bint escaped) except -1
    cdef Bundle* add_bundle(self, Py_ssize_t count, double number) except NULL


cdef inline Bundle* bundle_of(Values values, int32_t value) noexcept:
    return <Bundle*> (values.bundles.data + 8 * <Py_ssize_t> (ABSENT - 1 - value))


cdef enum:
    SHORT_WORD_BITS = 12


cdef struct ShortWord:
    uint64_t key  # up to 7 ASCII characters and their count; 0 while unused
    int32_t word


cdef class Source:
    cdef Values values
    cdef bint native
    cdef object padding
    cdef Py_ssize_t reach
    # Node 0 is the cell; node i + 1 is steps[i] of node parents[i].
    cdef list steps, parents, results
    cdef list encoded_nodes  # for each place in a record; None where it holds a column
    cdef dict kept
    cdef Py_ssize_t width
    cdef Vocabulary texts  # the cells that are strings
    cdef dict others  # cell: word
    cdef Buffer word_of_text, short_words, records, margins, words
    cdef list spare_records
    cdef Py_ssize_t n_words, n_spare_used, length

    cdef int clear(self) except -1
    cdef int read(self, tuple tokens, Py_ssize_t sequence) except -1
    cdef int read_cells(self, tuple tokens, Py_ssize_t sequence, int32_t* words) except -1
    cdef int32_t word_of(self, object cell) except -1
    cdef int32_t word_of_str(self, object cell) except -1
    cdef int32_t word_of_any_str(self, object cell) except -1
    cdef int32_t new_record(self) except -1
    cdef int fill_record(self, int32_t word, object cell) except -1
    cpdef list results_of(self, int node)
