# The state scores of tokens under a fitted model: its sparse features times their weights.
#
# A feature with many weights has a padded row, (width,), which is added as vectors. Any other has "singles":
# its few (label, weight) pairs, side by side. Looking a feature up mostly waits for memory. So the look-ups of
# many tokens are listed first, in a loop without branches that lets the waits overlap, and added afterwards.
#
# Shapes. `scores` is (length, width). SparseRows, Arena and gather_rows come from vector.pxi.

from skcrf._matrix.vocabulary cimport prefetch

cdef enum:
    NO_WEIGHTS = -1
    FIRST_SINGLE = -2
    MOST_SINGLES = 2_147_483_645
    ENTRIES_PER_BATCH = 512


cdef struct Single:
    double weight
    int32_t label
    int32_t has_next


cdef struct PendingSingle:
    double value
    int32_t single, token


@cython.final
cdef class StateWeights:
    """`state` has a row of (label, weight) per feature. Threads may share these."""

    cdef Arena arena
    cdef Py_ssize_t width
    # Where each feature's weights are. From 0 up: the number of its row. From FIRST_SINGLE down: its singles
    # start at singles[FIRST_SINGLE - home]. Else NO_WEIGHTS.
    cdef int32_t* homes
    cdef real* rows
    cdef Single* singles

    def __init__(self, SparseRows state not None, Py_ssize_t width):
        cdef Py_ssize_t feature, n_features = state.indptr.shape[0] - 1
        cdef int64_t k, first, stop, count, n_singles = 0
        cdef int32_t home, n_rows = 0
        self.arena, self.width = Arena(), width
        self.homes = <int32_t*> self.arena.take(n_features, sizeof(int32_t))
        for feature in range(n_features):
            count = state.indptr[feature + 1] - state.indptr[feature]
            if count > width // 8 + 1 or n_singles + count > MOST_SINGLES:
                self.homes[feature] = n_rows
                n_rows += 1
            else:
                self.homes[feature] = FIRST_SINGLE - n_singles if count else NO_WEIGHTS
                n_singles += count
        self.rows = self.arena.reals(n_rows * width)
        self.singles = <Single*> self.arena.take(n_singles, sizeof(Single))
        fill_row(self.rows, 0, n_rows * width)
        for feature in range(n_features):
            home, first, stop = self.homes[feature], state.indptr[feature], state.indptr[feature + 1]
            for k in range(first, stop):
                if home >= 0:
                    self.rows[home * width + state.ids[k]] = value_at(state, k)
                else:
                    self.singles[FIRST_SINGLE - home + k - first] = Single(
                        value_at(state, k), state.ids[k], k + 1 < stop
                    )


@cython.final
cdef class StateScores:
    """The weights and the features of the tokens from `first` to `stop`, with one thread's room to work."""

    cdef StateWeights weights
    cdef SparseRows features
    cdef Arena arena
    cdef int64_t* row_bounds
    cdef int32_t* row_ids
    cdef double* row_values
    cdef PendingSingle* pending

    def __init__(self, StateWeights weights not None, SparseRows features not None, Py_ssize_t first, Py_ssize_t stop):
        cdef Py_ssize_t room = ENTRIES_PER_BATCH + longest_run(features.indptr[first:stop + 1]) + 1
        self.weights, self.features, self.arena = weights, features, Arena()
        self.row_bounds = <int64_t*> self.arena.take(ENTRIES_PER_BATCH + 1, sizeof(int64_t))
        self.row_ids = <int32_t*> self.arena.take(room, sizeof(int32_t))
        self.row_values = <double*> self.arena.take(room, sizeof(double))
        self.pending = <PendingSingle*> self.arena.take(room, sizeof(PendingSingle))

    cdef void add_to(self, real* scores, Py_ssize_t first_token, Py_ssize_t length) noexcept nogil:
        cdef Py_ssize_t t = 0
        while t < length:
            t += self.add_batch(scores + t * self.weights.width, first_token + t, min(length - t, ENTRIES_PER_BATCH))

    cdef Py_ssize_t add_batch(self, real* scores, Py_ssize_t first_token, Py_ssize_t most) noexcept nogil:
        """Score the next tokens, and return how many."""
        cdef const int64_t* indptr = &self.features.indptr[first_token]
        cdef const int32_t* features = self.features.ids
        cdef const double* values = self.features.values
        cdef const int32_t* homes = self.weights.homes
        cdef int32_t* row_ids = self.row_ids
        cdef PendingSingle* pending = self.pending
        cdef int64_t entry, n_rows = 0, n_pending = 0
        cdef int32_t home, t = 0
        self.row_bounds[0] = 0
        while t < most and indptr[t] - indptr[0] < ENTRIES_PER_BATCH:
            for entry in range(indptr[t], indptr[t + 1]):
                home = homes[features[entry]]
                row_ids[n_rows] = home
                pending[n_pending] = PendingSingle(values[entry] if values else 1, FIRST_SINGLE - min(home, 0), t)
                if values:
                    self.row_values[n_rows] = values[entry]
                n_rows += home >= 0
                n_pending += home <= FIRST_SINGLE
            t += 1
            self.row_bounds[t] = n_rows
        gather_rows(
            scores, self.weights.rows, self.weights.width, self.row_bounds, row_ids,
            self.row_values if values else NULL, t, 0,
        )
        self.add_singles(scores, n_pending)
        return t

    cdef void add_singles(self, real* scores, int64_t n_pending) noexcept nogil:
        """Each round adds one weight of every feature that has any left."""
        cdef const Single* singles = self.weights.singles
        cdef PendingSingle* pending = self.pending
        cdef Py_ssize_t width = self.weights.width
        cdef int64_t i, n_left
        cdef PendingSingle each
        cdef Single single
        while n_pending:
            for i in range(n_pending):
                prefetch(singles + pending[i].single)
            n_left = 0
            for i in range(n_pending):
                each = pending[i]
                single = singles[each.single]
                scores[each.token * width + single.label] += each.value * single.weight
                pending[n_left] = PendingSingle(each.value, each.single + 1, each.token)
                n_left += single.has_next
            n_pending = n_left
