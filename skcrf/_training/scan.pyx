"""The passes over a corpus that come before training: counting features, sorting them and grouping them.

Some features keep occurring together, such as a word with its prefixes, suffixes and shape. The weights of such
a group can be summed once in a pass, and each of its tokens then adds one row.

A feature implies another if every token with the first has the second. To see that cheaply, each feature has
one of 256 bits, a token has the bits of its features, and a feature's `implied` are the bits that all its tokens
have. A shared bit can only suggest a useless group, never a wrong one, as groups list their members exactly.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from skcrf._core.vocabulary cimport Vocabulary, find_or_add_name, hash_name, prefetch

import numpy as np

from skcrf._core.rows import Rows


def observed_pairs(rows, const int32_t[::1] keys, int64_t n_columns, int64_t n_keys):
    """The sorted, distinct column * n_keys + keys[row] of all entries. Rows with the key -1 are skipped."""
    cdef const int64_t[::1] indptr = rows.indptr
    cdef const int32_t[::1] indices = rows.indices
    cdef uint8_t[::1] seen = np.zeros(n_columns * n_keys // 8 + 1, dtype=np.uint8)
    cdef int64_t row, entry, pair, bit, count = 0
    with nogil:
        for row in range(keys.shape[0]):
            if keys[row] >= 0:
                for entry in range(indptr[row], indptr[row + 1]):
                    pair = indices[entry] * n_keys + keys[row]
                    count += not seen[pair >> 3] >> (pair & 7) & 1
                    seen[pair >> 3] |= 1 << (pair & 7)
    result = np.empty(count + 1, dtype=np.int64)
    cdef int64_t[::1] pairs = result
    with nogil:
        count = 0
        for entry in range(seen.shape[0]):
            if seen[entry]:
                for bit in range(8):
                    pairs[count] = entry * 8 + bit
                    count += seen[entry] >> bit & 1
    return result[:count]


def column_moments(rows, Py_ssize_t n_columns):
    """For each column, how many of its values are not zero and the sum of their squares."""
    cdef const int32_t[::1] indices = rows.indices
    cdef const double[::1] values = rows.values
    result = np.zeros((n_columns, 2))
    cdef double[:, ::1] moments = result
    cdef Py_ssize_t entry
    cdef double value = 1
    with nogil:
        for entry in range(indices.shape[0]):
            if values is not None:
                value = values[entry]
            moments[indices[entry], 0] += fabs(value) > 0
            moments[indices[entry], 1] += value * value
    return result[:, 0], result[:, 1]


def last_by_column(rows, const int64_t[::1] offsets, const uint16_t[::1] by_sequence, Py_ssize_t n_columns):
    """For each column, the value in `by_sequence` of the last sequence in which it occurs."""
    cdef const int64_t[::1] indptr = rows.indptr
    cdef const int32_t[::1] indices = rows.indices
    result = np.zeros(n_columns, dtype=np.uint16)
    cdef uint16_t[::1] by_column = result
    cdef int64_t s, entry
    with nogil:
        for s in range(by_sequence.shape[0]):
            for entry in range(indptr[offsets[s]], indptr[offsets[s + 1]]):
                by_column[indices[entry]] = by_sequence[s]
    return result


def split_entries(
    rows, const int64_t[::1] offsets, const int64_t[::1] order, const int32_t[:, ::1] locations,
    const int32_t[::1] labels, int width,
):
    """Sort the features of each token into whole rows of weights and single weights, and drop zeros.

    locations[feature] is (its row, -1) or (its first single weight, how many it has); `labels` holds the label
    of each single weight, and `width` is that of a row. Returns the rows of each token, the singles of
    each sequence, and the cell of the sequence's lattice that each single goes to.
    The sequences come out in the given `order`.
    """
    cdef const int64_t[::1] indptr = rows.indptr
    cdef const int32_t[::1] indices = rows.indices
    cdef const double[::1] values = rows.values
    cdef int64_t rank, s, token, entry, n_tokens = 0, n_rows = 0, n_singles = 0
    cdef int32_t k, first, count
    cdef bint valued_rows = False, valued_singles = False
    cdef double value = 1
    with nogil:
        for entry in range(indices.shape[0]):
            if values is not None:
                value = values[entry]
            count = locations[indices[entry], 1] if value != 0 else 0
            n_rows += count < 0
            n_singles += max(count, 0)
            valued_rows |= (count < 0) & (value != 1)
            valued_singles |= (count > 0) & (value != 1)

    by_token = allocate(indptr.shape[0] - 1, n_rows, valued_rows)
    by_sequence = allocate(offsets.shape[0] - 1, n_singles, valued_singles)
    all_cells = np.empty(n_singles, dtype=np.uint32)
    cdef int64_t[::1] token_ends = by_token.indptr[1:], sequence_ends = by_sequence.indptr[1:]
    cdef int32_t[::1] row_ids = by_token.indices, single_ids = by_sequence.indices
    cdef double[::1] row_values = by_token.values, single_values = by_sequence.values
    cdef uint32_t[::1] cells = all_cells
    with nogil:
        n_rows = n_singles = 0
        for rank in range(order.shape[0]):
            s = order[rank]
            for token in range(offsets[s], offsets[s + 1]):
                for entry in range(indptr[token], indptr[token + 1]):
                    if values is not None:
                        value = values[entry]
                        if value == 0:
                            continue
                    first, count = locations[indices[entry], 0], locations[indices[entry], 1]
                    if count < 0:
                        row_ids[n_rows] = first
                        if valued_rows:
                            row_values[n_rows] = value
                        n_rows += 1
                        continue
                    for k in range(first, first + count):
                        single_ids[n_singles] = k
                        cells[n_singles] = (token - offsets[s]) * width + labels[k]
                        if valued_singles:
                            single_values[n_singles] = value
                        n_singles += 1
                token_ends[n_tokens] = n_rows
                n_tokens += 1
            sequence_ends[rank] = n_singles
    return by_token, by_sequence, all_cells


cdef allocate(int64_t n_rows, int64_t n_entries, bint valued):
    values = np.empty(n_entries) if valued else None
    return Rows(np.zeros(n_rows + 1, dtype=np.int64), np.empty(n_entries, dtype=np.int32), values)


cdef enum:
    MIN_COUNT = 4  # a rarer feature leads no group, and joins none
    UPKEEP = 6  # a row's cost in entries; lower values make groups of rare words, whose rows fall out of the cache
    MAX_FEATURES = 128  # of one token; any more stay as they are

cdef float NO_LEADER = 1e9


cdef struct Candidate:
    int32_t feature, place  # its place among the frequent features
    float price


cdef inline uint8_t bit_of(int32_t feature) noexcept:
    return <uint32_t> feature * 2654435761U >> 24


cdef inline bint has_bit(const uint64_t* bits, uint8_t bit) noexcept:
    return bits[bit >> 6] >> (bit & 63) & 1


def find_groups(rows, counts):
    """Return the tokens with groups in place of their members, and the members of each group.

    Groups are numbered on from the last feature. `counts` says how often each feature occurs. Only values of 1
    are grouped.
    """
    is_frequent = counts >= MIN_COUNT
    places = np.where(is_frequent, np.cumsum(is_frequent) - 1, -1).astype(np.int32)
    implied = find_implied(rows, places, is_frequent.sum())
    bits_in_byte = np.array([byte.bit_count() for byte in range(256)], dtype=np.uint8)
    sizes = bits_in_byte[implied.view(np.uint8)].sum(axis=1, dtype=np.float32)
    # The cost to a token for each feature covered: its share of one entry, and of the upkeep of the group's row.
    prices = 1 / np.maximum(sizes, 1) + UPKEEP / counts[is_frequent]
    prices = np.where(sizes > 1, prices, NO_LEADER).astype(np.float32)
    return Grouper(rows, places, implied, prices).run()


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
cdef class Grouper:
    """At each token, the cheapest feature left forms a group with those that it implies, until no feature can."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices, places
    cdef const double[::1] values
    cdef const uint64_t[:, ::1] implied
    cdef const float[::1] prices
    cdef Vocabulary groups  # each is named by the bytes of its members
    cdef int32_t[::1] new_indices
    cdef double[::1] new_values
    cdef int64_t n_entries

    def __init__(self, rows, places, implied, prices):
        self.indptr, self.indices, self.values = rows
        self.places, self.implied, self.prices, self.groups = places, implied, prices, Vocabulary()
        self.groups.index()

    def run(self):
        indptr, indices = np.zeros(len(self.indptr), dtype=np.int64), np.empty(len(self.indices), dtype=np.int32)
        values = None if self.values is None else np.empty(len(indices))
        self.new_indices, self.new_values = indices, values
        cdef int64_t[::1] ends = indptr[1:]
        cdef int64_t token
        for token in range(ends.shape[0]):
            self.add_token(token)
            ends[token] = self.n_entries
        text, bounds = self.groups.to_arrays()
        tokens = Rows(indptr, indices[:self.n_entries], None if values is None else values[:self.n_entries])
        return tokens, Rows(bounds // 4, text.view(np.int32))

    cdef int add_token(self, int64_t token) except -1:
        cdef Candidate left[MAX_FEATURES]
        cdef int32_t members[MAX_FEATURES]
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
            elif place < 0 or n_left == MAX_FEATURES:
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
        return self.places.shape[0] + find_or_add_name(self.groups, name, 4 * count, hash_name(name, 4 * count))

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


def keep_groups(tokens, members, const int32_t[::1] new_numbers, Py_ssize_t n_features, int64_t size):
    """The tokens with each group renumbered, or replaced by its members if its new number is -1.

    `size` is the number of entries that this leaves.
    """
    cdef const int64_t[::1] indptr = tokens.indptr, bounds = members.indptr
    cdef const int32_t[::1] indices = tokens.indices, features = members.indices
    cdef const double[::1] values = tokens.values
    result = Rows(np.zeros_like(indptr), np.empty(size, dtype=np.int32), None if values is None else np.ones(size))
    cdef int64_t[::1] ends = result.indptr[1:]
    cdef int32_t[::1] new_indices = result.indices
    cdef double[::1] new_values = result.values
    cdef int64_t token, entry, k, group, count = 0
    with nogil:
        for token in range(ends.shape[0]):
            for entry in range(indptr[token], indptr[token + 1]):
                group = indices[entry] - n_features
                if group >= 0 and new_numbers[group] < 0:
                    for k in range(bounds[group], bounds[group + 1]):
                        new_indices[count] = features[k]
                        count += 1
                    continue
                new_indices[count] = indices[entry] if group < 0 else n_features + new_numbers[group]
                if values is not None:
                    new_values[count] = values[entry]
                count += 1
            ends[token] = count
    return result
