cimport cython
from libc.stdint cimport int32_t, uint64_t

from skcrf._utils.buffer cimport Buffer
from skcrf._features.extraction.finder cimport ABSENT
from skcrf._core.vocabulary cimport Vocabulary


# A value is the number of one of Values.texts, or ABSENT, or below that a place in Values.compounds.
cdef struct Compound:  # several texts, or a number
    double number
    int32_t count
    int32_t texts[1]  # runs on for `count`


@cython.final
cdef class Values:
    cdef Vocabulary texts
    cdef Buffer compounds, spelling
    cdef bint are_unique

    cdef int clear(self) except -1
    cdef Py_ssize_t n_bytes(self) noexcept
    cdef int32_t add(self, object value, bint escaped) except? -1
    cdef int32_t add_text(self, str text, bint escaped) except -1
    cdef Compound* add_compound(self, Py_ssize_t count, double number) except NULL


cdef inline Compound* compound_of(Values values, int32_t value) noexcept:
    return <Compound*> (values.compounds.data + 8 * <Py_ssize_t> (ABSENT - 1 - value))


cdef enum:
    SHORT_WORD_BITS = 14
    # What is remembered of words is forgotten at about this size, so that an endless stream can be read.
    MAX_CACHE_BYTES = 64 << 20


cdef struct ShortWord:
    uint64_t head, tail  # up to 16 characters of one byte each
    int32_t length, word  # a length of 0 while unused


cdef class Source:
    cdef Values values
    cdef bint native
    cdef object padding
    cdef Py_ssize_t reach
    # Node 0 is the cell; node i + 1 is steps[i] of node parents[i].
    cdef list steps, parents, results
    cdef list encoded_nodes  # for each place in a record, (node, its Values); None where it holds a column
    cdef dict kept
    cdef Py_ssize_t width
    cdef Vocabulary texts  # the cells that are strings
    cdef dict others  # cell: word
    cdef Buffer word_of_text, short_words, records, margins, words
    cdef list spare_records
    cdef Py_ssize_t n_words, n_spare_used, length

    cdef int clear(self) except -1
    cdef Py_ssize_t n_bytes(self) except -1
    cdef int read(self, tuple tokens, Py_ssize_t sequence) except -1
    cdef int keep_spare_records(self) except -1
    cdef int read_cells(self, tuple tokens, Py_ssize_t sequence, int32_t* words) except -1
    cdef int32_t word_of(self, object cell) except -1
    cdef int32_t word_of_str(self, object cell) except -1
    cdef int32_t word_of_any_str(self, object cell) except -1
    cdef int32_t new_record(self) except -1
    cdef int fill_record(self, int32_t word, object cell) except -1
    cpdef list results_of(self, int node)


@cython.final
cdef class GapSource(Source):
    cdef public bytes gaps
    cdef unsigned char least
