"""Find the groups of features that keep occurring together, such as a word with its prefixes, suffixes and shape.

The weights of such a "bundle" can be summed once in a pass, and each of its tokens then adds one row.

A feature implies another if every token with the first has the second. To see that cheaply, each feature has
one of 256 bits, a token has the bits of its features, and a feature's `implied` are the bits that all its tokens
have. A shared bit can only suggest a useless bundle, never a wrong one: bundles list their members exactly.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from skcrf._matrix.vocabulary cimport Vocabulary, find_or_add_name, hash_name, prefetch

import numpy as np

from skcrf._matrix.rows import Rows

cdef enum:
    LEAST_COUNT = 4  # a rarer feature leads no bundle, and joins none
    UPKEEP = 6  # by trial: lower values make bundles of rare words, whose rows fall out of the cache
    MOST_FEATURES = 128  # of one token; any more stay as they are

cdef float NO_LEADER = 1e9


cdef struct Candidate:
    int32_t feature, place  # its place among the frequent features
    float price


cdef inline uint8_t bit_of(int32_t feature) noexcept:
    return <uint32_t> feature * 2654435761U >> 24


cdef inline bint has_bit(const uint64_t* bits, uint8_t bit) noexcept:
    return bits[bit >> 6] >> (bit & 63) & 1


def find_bundles(rows, counts):
    """The tokens with a bundle's number, counted on from the last feature's, in place of its members; and the
    members of each bundle. `counts` says how often each feature occurs. Only values of 1 are bundled.
    """
    is_frequent = counts >= LEAST_COUNT
    places = np.where(is_frequent, np.cumsum(is_frequent) - 1, -1).astype(np.int32)
    implied = find_implied(rows, places, is_frequent.sum())
    bits_in_byte = np.array([byte.bit_count() for byte in range(256)], dtype=np.uint8)
    sizes = bits_in_byte[implied.view(np.uint8)].sum(axis=1, dtype=np.float32)
    # For each feature that it covers, a bundle costs a token one entry, and a share of the upkeep of its row.
    prices = 1 / np.maximum(sizes, 1) + UPKEEP / counts[is_frequent]
    prices = np.where(sizes > 1, prices, NO_LEADER).astype(np.float32)
    return Bundler(rows, places, implied, prices).run()


cdef find_implied(rows, const int32_t[::1] places, Py_ssize_t n_frequent):
    cdef const int64_t[::1] indptr = rows.indptr
    cdef const int32_t[::1] indices = rows.indices
    cdef const double[::1] values = rows.values
    result = np.full((n_frequent, 4), 2**64 - 1, dtype=np.uint64)
    cdef uint64_t[:, ::1] implied = result
    cdef uint64_t bits[4]
    cdef int64_t token, entry, k
    cdef int32_t place
    for token in range(indptr.shape[0] - 1):
        bits[0] = bits[1] = bits[2] = bits[3] = 0
        for entry in range(indptr[token], indptr[token + 1]):
            if values is None or values[entry] == 1:
                bits[bit_of(indices[entry]) >> 6] |= 1ULL << (bit_of(indices[entry]) & 63)
        for entry in range(indptr[token], indptr[token + 1]):
            place = places[indices[entry]]
            if place >= 0 and (values is None or values[entry] == 1):
                for k in range(4):
                    implied[place, k] &= bits[k]
    return result


@cython.final
cdef class Bundler:
    """For each token, lets the cheapest feature that is left gather those that it implies, until none can."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices, places
    cdef const double[::1] values
    cdef const uint64_t[:, ::1] implied
    cdef const float[::1] prices
    cdef Vocabulary bundles  # each is named by the bytes of its members
    cdef int32_t[::1] new_indices
    cdef double[::1] new_values
    cdef int64_t n_entries

    def __init__(self, rows, places, implied, prices):
        self.indptr, self.indices, self.values = rows
        self.places, self.implied, self.prices, self.bundles = places, implied, prices, Vocabulary()
        self.bundles.index()

    def run(self):
        indptr, indices = np.zeros(len(self.indptr), dtype=np.int64), np.empty(len(self.indices), dtype=np.int32)
        values = None if self.values is None else np.empty(len(indices))
        self.new_indices, self.new_values = indices, values
        cdef int64_t[::1] ends = indptr[1:]
        cdef int64_t token
        for token in range(ends.shape[0]):
            self.add_token(token)
            ends[token] = self.n_entries
        text, bounds = self.bundles.to_arrays()
        tokens = Rows(indptr, indices[:self.n_entries], None if values is None else values[:self.n_entries])
        return tokens, Rows(bounds // 4, text.view(np.int32))

    cdef int add_token(self, int64_t token) except -1:
        cdef Candidate left[MOST_FEATURES]
        cdef int32_t members[MOST_FEATURES]
        cdef int32_t feature, place
        cdef int64_t entry
        cdef Py_ssize_t k, n_left = 0, n_members, n_before, leader
        cdef const uint64_t* implied
        cdef bint joins
        for entry in range(self.indptr[token], self.indptr[token + 1]):
            feature = self.indices[entry]
            place = self.places[feature]
            if self.values is not None and self.values[entry] != 1:
                self.put(feature, self.values[entry])
            elif place < 0 or n_left == MOST_FEATURES:
                self.put(feature, 1)
            else:
                left[n_left] = Candidate(feature, place, self.prices[place])
                prefetch(&self.implied[place, 0])
                n_left += 1
        while n_left > 1:
            leader = cheapest(left, n_left)
            if left[leader].price == NO_LEADER:
                break
            implied, n_before, n_left, n_members = &self.implied[left[leader].place, 0], n_left, 0, 0
            for k in range(n_before):
                joins = has_bit(implied, bit_of(left[k].feature))
                members[n_members], left[n_left] = left[k].feature, left[k]
                n_members += joins
                n_left += not joins
            self.put(members[0] if n_members == 1 else self.number_of(members, n_members), 1)
        for k in range(n_left):
            self.put(left[k].feature, 1)
        return 0

    cdef inline int32_t number_of(self, const int32_t* members, Py_ssize_t count) except -1:
        cdef const char* name = <const char*> members
        return self.places.shape[0] + find_or_add_name(self.bundles, name, 4 * count, hash_name(name, 4 * count))

    cdef inline void put(self, int32_t feature, double value) noexcept:
        self.new_indices[self.n_entries] = feature
        if self.values is not None:
            self.new_values[self.n_entries] = value
        self.n_entries += value != 0


cdef inline Py_ssize_t cheapest(const Candidate* candidates, Py_ssize_t count) noexcept:
    cdef Py_ssize_t k, best = 0
    cdef float least = candidates[0].price
    for k in range(1, count):
        best = k if candidates[k].price < least else best
        least = min(least, candidates[k].price)
    return best


def dissolve(tokens, members, const int32_t[::1] new_numbers, Py_ssize_t n_features, int64_t size):
    """The tokens with each bundle renumbered, or replaced by its members if its new number is -1.

    `size` is the number of entries that this leaves.
    """
    cdef const int64_t[::1] indptr = tokens.indptr, bounds = members.indptr
    cdef const int32_t[::1] indices = tokens.indices, features = members.indices
    cdef const double[::1] values = tokens.values
    result = Rows(np.zeros_like(indptr), np.empty(size, dtype=np.int32), None if values is None else np.ones(size))
    cdef int64_t[::1] ends = result.indptr[1:]
    cdef int32_t[::1] new_indices = result.indices
    cdef double[::1] new_values = result.values
    cdef int64_t token, entry, k, bundle, count = 0
    with nogil:
        for token in range(ends.shape[0]):
            for entry in range(indptr[token], indptr[token + 1]):
                bundle = indices[entry] - n_features
                if bundle >= 0 and new_numbers[bundle] < 0:
                    for k in range(bounds[bundle], bounds[bundle + 1]):
                        new_indices[count] = features[k]
                        count += 1
                    continue
                new_indices[count] = indices[entry] if bundle < 0 else n_features + new_numbers[bundle]
                if values is not None:
                    new_values[count] = values[entry]
                count += 1
            ends[token] = count
    return result
