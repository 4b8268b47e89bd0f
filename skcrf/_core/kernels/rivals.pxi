# A sample of the places where the model is in doubt, from which _training/core.py estimates a Hessian.
#
# A "rival" is a label other than the likeliest of its token, and its variance is p (1 - p) times the sequence's
# weight. All rivals with a variance over `bar` are kept. Each other one is kept with the chance variance / bar, and
# then counts as `bar`. The bar rises whenever the room is full. Chance is a fixed number for each token, so
# the sample repeats.
#
# Shapes. `marginals` is (length, width).
# Source. Duffield, Lund and Thorup (2007), Priority sampling for estimation of arbitrary subset sums.


cdef inline double chance_of(int64_t token) noexcept nogil:
    """Evenly spread over (0, 1]: multiples of the golden ratio."""
    return (<uint32_t> (<uint32_t> token * 2654435769U + 2**30) + 1.0) / 4294967296.0


@cython.final
cdef class Rivals:
    """Fewer than `room` rivals of the batch that starts at the token `offset`. `likeliest` receives its labels."""

    cdef int32_t[::1] likeliest, labels
    cdef int64_t[::1] tokens
    cdef double[::1] variances
    cdef Py_ssize_t n_labels, width, offset, count, room
    cdef double bar

    def __init__(self, layout, likeliest, Py_ssize_t offset, Py_ssize_t room):
        self.n_labels, self.width, self.likeliest, self.room = layout.n_labels, layout.width, likeliest, room
        self.tokens, self.labels = np.empty(room, dtype=np.int64), np.empty(room, dtype=np.int32)
        self.variances, self.offset, self.bar = np.empty(room), offset, 1e-4

    def sample(self):
        """The token, the label and the variance that each rival counts with."""
        n = self.count
        return np.array(self.tokens[:n]), np.array(self.labels[:n]), np.maximum(self.variances[:n], self.bar)

    cdef void add(self, int64_t first_token, const real* marginals, Py_ssize_t length, double weight) noexcept nogil:
        """`first_token` counts from the start of the batch."""
        cdef int64_t token
        cdef int32_t j, best
        cdef real top
        cdef double variance
        for token in range(self.offset + first_token, self.offset + first_token + length):
            top, best = max_of_row(marginals, self.width), 0
            while best + 1 < self.n_labels and marginals[best] != top:
                best += 1
            self.likeliest[token] = best
            if weight * (1 - top) > self.bar * chance_of(token):
                for j in range(<int32_t> self.n_labels):
                    variance = weight * marginals[j] * (1 - marginals[j])
                    if variance > self.bar * chance_of(token) and j != best:
                        self.keep(token, j, variance)
            marginals += self.width

    cdef inline void keep(self, int64_t token, int32_t label, double variance) noexcept nogil:
        self.tokens[self.count], self.labels[self.count], self.variances[self.count] = token, label, variance
        self.count += 1
        if self.count == self.room:
            while 8 * self.count > 7 * self.room:
                self.raise_bar()

    cdef void raise_bar(self) noexcept nogil:
        cdef Py_ssize_t k, count = 0
        self.bar *= 1.25
        for k in range(self.count):
            self.tokens[count], self.labels[count] = self.tokens[k], self.labels[k]
            self.variances[count] = self.variances[k]
            count += self.variances[k] > self.bar * chance_of(self.tokens[k])
        self.count = count
