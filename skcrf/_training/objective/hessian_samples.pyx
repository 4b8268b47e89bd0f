"""A sparse estimate of the loss's Hessian, from the CompetingLabels of _core/kernels/likelihood.pxi.

The Hessian is the covariance of the features of paths. Each competing label gives one Hessian sample: a row with the
change in each feature if that label replaced the likeliest one at its token, times the root of the label's variance.
The estimate is rows.T @ rows. It ignores changes of several tokens at once, and dense features, so it is only good
enough to choose directions.

A "place" is the position of a weight in the flat vector. It may occur twice in a row.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from skcrf._core.rows import Rows


@cython.final
cdef class FeatureWeights:
    """The tokens' state or edge features, and the keys (labels, or pairs of them) that each has a weight for."""

    cdef const int64_t[::1] indptr, key_bounds
    cdef const int32_t[::1] features, keys
    cdef const double[::1] values
    cdef Py_ssize_t first_place

    def __init__(self, rows, support, Py_ssize_t first_place):
        self.indptr, self.features, self.values = rows
        self.key_bounds, self.keys, self.first_place = support.indptr, support.indices, first_place

    cdef inline int64_t place_of(self, int32_t feature, int64_t key) noexcept nogil:
        """The place of the feature's weight for this key, or -1 if it has none."""
        cdef int64_t at = self.key_bounds[feature], count = self.key_bounds[feature + 1] - at, half
        if count == 0:
            return -1
        while count > 1:
            half = count >> 1
            at += half * (self.keys[at + half] <= key)
            count -= half
        return self.first_place + at if self.keys[at] == key else -1


@cython.final
cdef class SampleWriter:
    """`likeliest` has a label for each token of the matrix."""

    cdef FeatureWeights state, edge
    cdef const int32_t[:, ::1] pair_places  # a table of Transitions; -1 where there is no weight
    cdef const int32_t[::1] likeliest
    cdef const uint8_t[::1] is_first  # for each token, and one more
    cdef Py_ssize_t n_labels, count
    cdef int32_t[::1] places
    cdef float[::1] changes

    def __init__(self, matrix, support, likeliest):
        exists, bounds = support.transitions.table, support.bounds
        self.n_labels, self.likeliest = support.n_labels, likeliest
        self.state = FeatureWeights(matrix._sparse, support.state, 0)
        if matrix._edge is not None:
            self.edge = FeatureWeights(matrix._edge, support.edge, bounds[2])
        pair_places, is_first = np.full(exists.shape, -1, dtype=np.int32), np.zeros(len(likeliest) + 1, dtype=np.uint8)
        pair_places[exists], is_first[matrix._offsets] = np.arange(bounds[3], bounds[4]), 1
        self.pair_places, self.is_first = pair_places, is_first

    def rows(self, const int64_t[::1] tokens, const int32_t[::1] labels, const double[::1] variances):
        """A row for each competing label, with values in single precision."""
        cdef Py_ssize_t k, token, room = 1
        for k in range(tokens.shape[0]):
            token = tokens[k]
            room += 4 + 2 * (self.state.indptr[token + 1] - self.state.indptr[token])
            if self.edge is not None:
                room += 2 * (self.edge.indptr[token + 2 - self.is_first[token + 1]] - self.edge.indptr[token])
        indptr = np.zeros(tokens.shape[0] + 1, dtype=np.int64)
        places, changes = np.empty(room, dtype=np.int32), np.empty(room, dtype=np.float32)
        cdef int64_t[::1] bounds = indptr
        self.places, self.changes, self.count = places, changes, 0
        with nogil:
            for k in range(tokens.shape[0]):
                self.add_sample(tokens[k], labels[k], sqrt(variances[k]))
                bounds[k + 1] = self.count
        return Rows(indptr, places[:self.count], changes[:self.count])

    cdef void add_sample(self, int64_t token, int32_t label, float scale) noexcept nogil:
        cdef int64_t best = self.likeliest[token], n = self.n_labels, other
        self.add_features(self.state, token, label, best, scale)
        other = n if self.is_first[token] else self.likeliest[token - 1]
        self.add_pair(self.pair_places[other, label], self.pair_places[other, best], scale)
        if self.edge is not None and not self.is_first[token]:
            self.add_features(self.edge, token, other * n + label, other * n + best, scale)
        if self.is_first[token + 1]:
            self.add_pair(self.pair_places[n + 1, label], self.pair_places[n + 1, best], scale)
            return
        other = self.likeliest[token + 1]
        self.add_pair(self.pair_places[label, other], self.pair_places[best, other], scale)
        if self.edge is not None:
            self.add_features(self.edge, token + 1, label * n + other, best * n + other, scale)

    cdef void add_features(
        self, FeatureWeights block, int64_t token, int64_t gained, int64_t lost, float scale
    ) noexcept nogil:
        cdef int64_t entry
        cdef int32_t feature
        cdef float change
        for entry in range(block.indptr[token], block.indptr[token + 1]):
            feature, change = block.features[entry], scale if block.values is None else scale * block.values[entry]
            self.add_pair(block.place_of(feature, gained), block.place_of(feature, lost), change)

    cdef inline void add_pair(self, int64_t gained, int64_t lost, float change) noexcept nogil:
        self.places[self.count], self.changes[self.count] = gained, change
        self.count += gained >= 0
        self.places[self.count], self.changes[self.count] = lost, -change
        self.count += lost >= 0


@cython.final
cdef class SplitHessian:
    """Products with the parts of rows.T @ rows, for some chosen weights and the rest. It rearranges the rows.

    `numbers` gives each weight's position among the chosen, or -1. A vector of the rest is a whole flat vector.
    """

    cdef const int64_t[::1] indptr
    cdef int64_t[::1] middles  # a row's entries before its middle are of chosen weights, numbered among those
    cdef int32_t[::1] places
    cdef float[::1] changes

    def __init__(self, rows, const int32_t[::1] numbers):
        cdef int64_t row, entry, middle
        cdef int32_t place
        self.indptr, self.places, self.changes = rows
        self.middles = np.empty(len(rows.indptr) - 1, dtype=np.int64)
        with nogil:
            for row in range(self.middles.shape[0]):
                middle = self.indptr[row]
                for entry in range(middle, self.indptr[row + 1]):
                    place = self.places[entry]
                    self.changes[entry], self.changes[middle] = self.changes[middle], self.changes[entry]
                    self.places[entry] = self.places[middle]
                    self.places[middle] = numbers[place] if numbers[place] >= 0 else place
                    middle += numbers[place] >= 0
                self.middles[row] = middle

    def add_chosen_block(self, double[:, ::1] block):
        """Add half of the chosen weights' block, so that add_mirror_image makes it whole."""
        cdef int64_t row, a, b, middle
        cdef const int32_t* places = &self.places[0]
        cdef const float* changes = &self.changes[0]
        cdef double* cells
        cdef double change
        with nogil:
            for row in range(self.middles.shape[0]):
                middle = self.middles[row]
                for a in range(self.indptr[row], middle):
                    cells, change = &block[places[a], 0], changes[a]
                    cells[places[a]] += change * change / 2
                    for b in range(a + 1, middle):
                        cells[places[b]] += change * changes[b]

    def add_to_rest(self, const float[::1] chosen, float[::1] rest):
        cdef int64_t row
        with nogil:
            for row in range(self.middles.shape[0]):
                self.spread(
                    self.middles[row], self.indptr[row + 1], self.dot(self.indptr[row], self.middles[row], chosen), rest
                )

    def add_to_chosen(self, const float[::1] rest, float[::1] chosen):
        cdef int64_t row
        with nogil:
            for row in range(self.middles.shape[0]):
                self.spread(
                    self.indptr[row], self.middles[row], self.dot(self.middles[row], self.indptr[row + 1], rest), chosen
                )

    cdef inline float dot(self, int64_t first, int64_t stop, const float[::1] vector) noexcept nogil:
        cdef int64_t entry
        cdef float total = 0
        for entry in range(first, stop):
            total += self.changes[entry] * vector[self.places[entry]]
        return total

    cdef inline void spread(self, int64_t first, int64_t stop, float amount, float[::1] vector) noexcept nogil:
        cdef int64_t entry
        for entry in range(first, stop):
            vector[self.places[entry]] += amount * self.changes[entry]


def add_mirror_image(double[:, ::1] square):
    """square += square.T, without the copy that NumPy would make."""
    cdef Py_ssize_t i, j
    for i in range(square.shape[0]):
        for j in range(i + 1):
            square[i, j] = square[j, i] = square[i, j] + square[j, i]
