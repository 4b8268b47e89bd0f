"""The loops of explanations.

For each token, the best labelling that gives it another label, and how the two differ next door.

Viterbi's forward pass, run from both ends, gives the best that each side can add to each label of a token.
Their sum is the score of the best labelling through that label (its max-marginal).

Shapes. `scores` is (n_tokens, n_labels). `moves` is (n_labels + 2, n_labels): a row from each label, then
starts, then ends. Sparse rows are `Rows` tuples, and the caller vouches for their indices.

Adding up and ranking the contributions of many tokens. There are dozens for each, so this is compiled.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

import numpy as np

@cython.final
cdef class Products:
    """Rows of features, with a row of (column, weight) for each feature."""

    cdef const int64_t[::1] indptr, weight_indptr
    cdef const int32_t[::1] features, columns
    cdef const double[::1] values, weights

    def __init__(self, rows, weights):
        self.indptr, self.features, self.values = rows.indptr, rows.indices, rows.all_values()
        self.weight_indptr, self.columns, self.weights = weights.indptr, weights.indices, weights.all_values()

    cdef void add_row(self, Py_ssize_t token, double* out) noexcept:
        cdef int64_t entry, k
        for entry in range(self.indptr[token], self.indptr[token + 1]):
            for k in range(self.weight_indptr[self.features[entry]], self.weight_indptr[self.features[entry] + 1]):
                out[self.columns[k]] += self.values[entry] * self.weights[k]

    def add_to(self, double[:, ::1] scores):
        cdef Py_ssize_t token
        for token in range(scores.shape[0]):
            self.add_row(token, &scores[token, 0])

    def differences(self, const int64_t[:, :] pairs):
        """For each entry, its value times the difference of its weights in its token's pair of columns."""
        result = np.zeros(self.features.shape[0])
        cdef double[::1] out = result
        cdef int64_t token, entry
        cdef double own, rival
        for token in range(pairs.shape[0]):
            for entry in range(self.indptr[token], self.indptr[token + 1]):
                own = self.weight_at(self.features[entry], pairs[token, 0])
                rival = self.weight_at(self.features[entry], pairs[token, 1])
                out[entry] = self.values[entry] * (own - rival)
        return result

    cdef inline double weight_at(self, int32_t feature, int64_t column) noexcept:
        cdef int64_t middle, low = self.weight_indptr[feature], high = self.weight_indptr[feature + 1]
        while low < high:
            middle = (low + high) // 2
            if self.columns[middle] == column:
                return self.weights[middle]
            low, high = (middle + 1, high) if self.columns[middle] < column else (low, middle)
        return 0


@cython.final
cdef class Side:
    """The best that the tokens to the left of each token can add, or those to its right."""

    cdef const double[:, ::1] scores, moves
    cdef Products edges
    cdef Py_ssize_t n_labels, towards
    cdef double[:, ::1] step  # from a label next door (row) to a label here (column)
    cdef double[:, ::1] with_edges
    cdef double[::1] next_door
    cdef readonly object totals  # (n_tokens, n_labels), the move to that side included
    cdef double[:, ::1] table

    def __init__(self, scores, moves, Products edges, const int64_t[::1] offsets, bint is_left):
        self.scores, self.moves, self.edges, self.n_labels = scores, moves, edges, scores.shape[1]
        self.towards = -1 if is_left else 1
        between = moves[:self.n_labels]
        self.step, self.with_edges = np.array(between if is_left else between.T, order="C"), np.array(between)
        self.next_door = np.empty(self.n_labels)
        self.table = self.totals = np.full(scores.shape, -np.inf)
        cdef Py_ssize_t s, t, first, stop
        for s in range(offsets.shape[0] - 1):
            first, stop = offsets[s], offsets[s + 1]
            if first < stop:
                self.table[first if is_left else stop - 1, :] = self.moves[self.n_labels + (not is_left), :]
            for t in range(1, stop - first):
                self.sweep_to(first + t if is_left else stop - 1 - t)

    def neighbours(self, const int64_t[::1] tokens, const int64_t[:, :] pairs, const int32_t[::1] path):
        """For two labels of each of these tokens: the best label next door, and the total less that move.

        In a tie, it is the label of `path`.
        """
        result = np.zeros((len(tokens), 2), dtype=np.int64), np.zeros((len(tokens), 2))
        cdef int64_t[:, ::1] labels = result[0]
        cdef double[:, ::1] beyond = result[1]
        cdef Py_ssize_t n, k, i, j, best
        for n in range(tokens.shape[0]):
            self.prepare(tokens[n])
            for k in range(2):
                j, best = pairs[tokens[n], k], path[tokens[n] + self.towards]
                for i in range(self.n_labels):
                    if self.next_door[i] + self.step[i, j] > self.next_door[best] + self.step[best, j]:
                        best = i
                labels[n, k], beyond[n, k] = best, self.next_door[best]
        return result

    cdef int sweep_to(self, Py_ssize_t t) except -1:
        cdef Py_ssize_t i, j, n_labels = self.n_labels
        cdef double* totals = &self.table[t, 0]
        cdef const double* step
        cdef double before
        self.prepare(t)
        for i in range(n_labels):
            before, step = self.next_door[i], &self.step[i, 0]
            for j in range(n_labels):
                totals[j] = max(totals[j], before + step[j])
        return PyErr_CheckSignals()

    cdef void prepare(self, Py_ssize_t t) noexcept:
        """Set `step` and `next_door`, which is lowered by a constant so that long sequences lose no precision."""
        cdef Py_ssize_t i, j, other = t + self.towards
        cdef double top = -INFINITY
        for i in range(self.n_labels):
            self.next_door[i] = self.table[other, i] + self.scores[other, i]
            top = max(top, self.next_door[i])
        for i in range(self.n_labels):
            self.next_door[i] -= top
        if self.edges is None:
            return
        for i in range(self.n_labels):
            for j in range(self.n_labels):
                self.with_edges[i, j] = self.moves[i, j]
        self.edges.add_row(max(t, other), &self.with_edges[0, 0])
        for i in range(self.n_labels):
            for j in range(self.n_labels):
                self.step[i, j] = self.with_edges[i, j] if self.towards < 0 else self.with_edges[j, i]


cdef struct Part:
    double value
    int64_t title


cdef int larger_first(const void* first, const void* second) noexcept nogil:
    cdef Part a = (<const Part*> first)[0], b = (<const Part*> second)[0]
    if fabs(a.value) == fabs(b.value):
        return -1 if a.title < b.title else 1
    return -1 if fabs(a.value) > fabs(b.value) else 1


def numbered(const int64_t[::1] codes):
    """As np.unique with return_inverse, but several times as fast where codes recur."""
    cdef int bits = (2 * len(codes) + 1).bit_length()
    cdef int32_t[::1] slots = np.full(1 << bits, -1, dtype=np.int32)
    found, numbers = np.empty(len(codes), dtype=np.int64), np.empty(len(codes), dtype=np.int64)
    cdef int64_t[::1] distinct = found, places = numbers
    cdef Py_ssize_t i, n_distinct = 0
    cdef size_t slot
    for i in range(codes.shape[0]):
        slot = <uint64_t> codes[i] * 0x9E3779B97F4A7C15ULL >> 64 - bits
        while slots[slot] >= 0 and distinct[slots[slot]] != codes[i]:
            slot = (slot + 1) & (slots.shape[0] - 1)
        if slots[slot] < 0:
            slots[slot], distinct[n_distinct] = n_distinct, codes[i]
            n_distinct += 1
        places[i] = slots[slot]
    in_order, ranks = np.unique(found[:n_distinct], return_inverse=True)
    return in_order, ranks[numbers]


def ranked(const int64_t[::1] offsets, const int64_t[::1] titles, const double[::1] values, Py_ssize_t n_titles):
    """In each run, add up the values of one title, drop zeros and put the largest first. Returns the new three."""
    cdef double[::1] totals = np.zeros(n_titles)
    cdef char[::1] room = np.empty((len(values) + 1) * sizeof(Part), dtype=np.int8)
    cdef Part* parts = <Part*> &room[0]
    bounds = np.zeros(len(offsets), dtype=np.int64)
    cdef int64_t[::1] new_offsets = bounds
    cdef Py_ssize_t run, i, n_parts = 0
    for run in range(offsets.shape[0] - 1):
        for i in range(offsets[run], offsets[run + 1]):
            totals[titles[i]] += values[i]
        for i in range(offsets[run], offsets[run + 1]):
            parts[n_parts], totals[titles[i]] = Part(totals[titles[i]], titles[i]), 0
            n_parts += parts[n_parts].value != 0
        qsort(parts + new_offsets[run], n_parts - new_offsets[run], sizeof(Part), larger_first)
        new_offsets[run + 1] = n_parts
    kept = np.frombuffer(room, [("value", np.float64), ("title", np.int64)], n_parts)
    return bounds, kept["title"], kept["value"]
