cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from skcrf._utils.buffer cimport Buffer

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define skcrf_prefetch(address) __builtin_prefetch(address)
    #else
    #define skcrf_prefetch(address) ((void) 0)
    #endif
    """
    void prefetch "skcrf_prefetch"(const void* address) noexcept nogil


cdef struct Slot:
    uint32_t hash
    int32_t column  # -1 while the slot is free


@cython.final
cdef class Vocabulary:
    cdef Buffer text  # the names end to end, as UTF-8
    cdef Buffer bounds  # int64: name i is text[bounds[i]:bounds[i + 1]]
    cdef Py_ssize_t size
    cdef Slot* slots  # open addressing; NULL until index() is called
    cdef size_t slot_mask

    cdef int index(self) except -1
    cdef int rebuild_index(self) except -1
    cdef int32_t append(self, const char* name, Py_ssize_t length, uint32_t hash) except -1
    cdef int32_t append_without_index(self, const char* name, Py_ssize_t length) except -1


cdef inline uint32_t hash_name(const char* name, Py_ssize_t length) noexcept nogil:
    """Saved models with hashed features depend on these values: never change them."""
    cdef uint64_t word = 0, state = <uint64_t> length * 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t i = 0
    if length < 8:
        for i in range(length):
            word |= <uint64_t> <unsigned char> name[i] << 8 * i
    else:
        while i + 8 < length:
            memcpy(&word, name + i, 8)
            state = (state ^ word) * 0xBF58476D1CE4E5B9ULL
            state ^= state >> 29
            i += 8
        memcpy(&word, name + length - 8, 8)
    state = (state ^ word) * 0xBF58476D1CE4E5B9ULL
    return <uint32_t> ((state ^ state >> 29) * 0x94D049BB133111EBULL >> 32)


cdef inline bint has_name(Vocabulary vocabulary, int32_t column, const char* name, Py_ssize_t length) noexcept nogil:
    """Names are short, so this beats a call of memcmp."""
    cdef const int64_t* bounds = <const int64_t*> vocabulary.bounds.data + column
    cdef const char* own = vocabulary.text.data + bounds[0]
    cdef uint64_t differences = 0
    cdef Py_ssize_t i = 0
    if bounds[1] - bounds[0] != length:
        return False
    if length < 8:
        for i in range(length):
            differences |= own[i] ^ name[i]
        return not differences
    while i + 8 < length:
        differences |= eight_bytes(own + i) ^ eight_bytes(name + i)
        i += 8
    return not differences | eight_bytes(own + length - 8) ^ eight_bytes(name + length - 8)


cdef inline uint64_t eight_bytes(const char* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline int32_t find_name(
    Vocabulary vocabulary, const char* name, Py_ssize_t length, uint32_t hash
) noexcept nogil:
    """The column of a name, or -1. Call vocabulary.index() first."""
    cdef size_t place = hash & vocabulary.slot_mask
    cdef int32_t column
    while True:
        column = vocabulary.slots[place].column
        if column < 0 or (vocabulary.slots[place].hash == hash and has_name(vocabulary, column, name, length)):
            return column
        place = (place + 1) & vocabulary.slot_mask


cdef inline int32_t find_or_add_name(
    Vocabulary vocabulary, const char* name, Py_ssize_t length, uint32_t hash
) except -1:
    """Only for a vocabulary that nothing else holds yet: extend a copy() of any other."""
    cdef int32_t column = find_name(vocabulary, name, length, hash)
    return column if column >= 0 else vocabulary.append(name, length, hash)
