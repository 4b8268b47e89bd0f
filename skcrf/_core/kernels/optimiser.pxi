# The vector work of the optimisers. Each call covers one range of the weights, so that threads can share it.
#
# Shapes. A point is (2, n_weights): the flat weights, then the gradient of the loss. A "stretch" is STRETCH
# consecutive weights. Each stretch of all the vectors of L-BFGS lies in one piece, so a sweep reads memory once.
# Names. `s` and `y` are a past step and its change of gradient; the helpers on rows come from vector.pxi.
# Sources. _training/lbfgs.py has those of L-BFGS. AdaGrad is from Duchi, Hazan and Singer (2011).

cdef enum:
    # So many weights of every vector fit the first-level cache together.
    STRETCH = 256


cdef inline real dot(const real* first, const real* second) noexcept nogil:
    """Over one stretch."""
    cdef Py_ssize_t j
    cdef vec a = splat(0), b = splat(0), c = splat(0), d = splat(0)
    for j from 0 <= j < STRETCH by 4 * LANES:
        a += load(first + j) * load(second + j)
        b += load(first + j + LANES) * load(second + j + LANES)
        c += load(first + j + 2 * LANES) * load(second + j + 2 * LANES)
        d += load(first + j + 3 * LANES) * load(second + j + 3 * LANES)
    return sum_of_lanes((a + b) + (c + d))


@cython.final
cdef class History:
    """The vectors of L-BFGS, cut into stretches and stored stretch by stretch. See _training/lbfgs.py.

    `first` and `last` count stretches, and `pairs` lists the slots in use, oldest first. `taken` is a flat
    vector of `padded_size`, and `places` are positions in one.
    """

    cdef Arena arena
    cdef real* data
    cdef Py_ssize_t size, memory
    cdef readonly Py_ssize_t n_stretches, padded_size
    cdef double c1, c2

    def __init__(self, Py_ssize_t size, Py_ssize_t memory, double c1, double c2):
        self.size, self.memory, self.c1, self.c2, self.arena = size, memory, c1, c2, Arena()
        self.n_stretches = (size + STRETCH - 1) // STRETCH
        self.padded_size = self.n_stretches * STRETCH
        self.data = self.arena.reals(self.n_stretches * (4 + 2 * memory) * STRETCH)
        memset(self.data, 0, self.n_stretches * (4 + 2 * memory) * STRETCH * sizeof(real))

    cdef inline real* descent(self, Py_ssize_t stretch) noexcept nogil:
        """The steepest descent of the whole objective."""
        return self.data + stretch * (4 + 2 * self.memory) * STRETCH

    cdef inline real* free(self, Py_ssize_t stretch) noexcept nogil:
        """0 where the L1 penalty holds a weight at zero, else 1."""
        return self.descent(stretch) + STRETCH

    cdef inline real* scale(self, Py_ssize_t stretch) noexcept nogil:
        return self.descent(stretch) + 2 * STRETCH

    cdef inline real* direction(self, Py_ssize_t stretch) noexcept nogil:
        return self.descent(stretch) + 3 * STRETCH

    cdef inline real* s(self, Py_ssize_t stretch, Py_ssize_t slot) noexcept nogil:
        """A past change of the weights."""
        return self.descent(stretch) + (4 + slot) * STRETCH

    cdef inline real* y(self, Py_ssize_t stretch, Py_ssize_t slot) noexcept nogil:
        """The change of the gradient that went with it."""
        return self.s(stretch, self.memory + slot)

    def set_scale(self, const double[::1] scale):
        cdef Py_ssize_t i
        for i in range(self.size):
            self.scale(i // STRETCH)[i % STRETCH] = scale[i]

    def read(self, const int64_t[::1] places, const int64_t[::1] pairs):
        """Rows with some weights' values: whether they are free, their descent, and then y of each pair."""
        cdef Py_ssize_t i, k, stretch, at
        result = np.empty((2 + pairs.shape[0], places.shape[0]))
        cdef double[:, ::1] rows = result
        for k in range(places.shape[0]):
            stretch, at = places[k] // STRETCH, places[k] % STRETCH
            rows[0, k], rows[1, k] = self.free(stretch)[at], self.descent(stretch)[at]
            for i in range(pairs.shape[0]):
                rows[2 + i, k] = self.y(stretch, pairs[i])[at]
        return result

    def set_direction(self, const int64_t[::1] places, const double[::1] values):
        cdef Py_ssize_t k
        for k in range(places.shape[0]):
            self.direction(places[k] // STRETCH)[places[k] % STRETCH] = values[k]

    def get_direction(self, const int64_t[::1] places):
        cdef Py_ssize_t k
        result = np.empty(places.shape[0])
        cdef double[::1] values = result
        for k in range(places.shape[0]):
            values[k] = self.direction(places[k] // STRETCH)[places[k] % STRETCH]
        return result

    def move_to(
        self, Py_ssize_t first, Py_ssize_t last, const double[:, ::1] old, const double[:, ::1] new,
        const int64_t[::1] pairs,
    ):
        """Take in the point `new`, and unless `old` is None, the step to it as the newest pair.

        A point is its weights and the gradient of the loss. Returns sums over the free weights: at [i, j]
        s[i] . y[j] for i <= j, then a column of s[i] . descent.
        """
        cdef Py_ssize_t stretch, i, j, at, n, m = pairs.shape[0]
        cdef real masked[STRETCH]
        result = np.zeros((m, m + 1))
        cdef double[:, ::1] sums = result
        with nogil:
            for stretch in range(first, last):
                at = stretch * STRETCH
                n = min(self.size - at, STRETCH)
                self.find_descent(stretch, &new[0, at], &new[1, at], n)
                if old is not None:
                    subtract(self.s(stretch, pairs[m - 1]), &new[0, at], &old[0, at], n)
                    subtract(self.y(stretch, pairs[m - 1]), &new[1, at], &old[1, at], n)
                    add_row(self.y(stretch, pairs[m - 1]), self.s(stretch, pairs[m - 1]), 2 * self.c2, STRETCH)
                for j in range(m):
                    multiply(masked, self.y(stretch, pairs[j]), self.free(stretch))
                    for i in range(j + 1):
                        sums[i, j] += dot(self.s(stretch, pairs[i]), masked)
                    sums[j, m] += dot(self.s(stretch, pairs[j]), self.descent(stretch))
        return result

    cdef void find_descent(self, Py_ssize_t stretch, const double* x, const double* g, Py_ssize_t n) noexcept nogil:
        cdef real* descent = self.descent(stretch)
        cdef real* free = self.free(stretch)
        cdef double slope, pull, c1 = self.c1, c2 = self.c2
        cdef Py_ssize_t i
        for i in range(n):
            slope = g[i] + 2 * c2 * x[i]
            # At zero the penalty resists a move either way, and cancels up to c1 of the slope.
            pull = slope if slope < c1 else c1
            pull = pull if pull > -c1 else -c1
            pull = -c1 if x[i] > 0 else pull
            pull = c1 if x[i] < 0 else pull
            descent[i] = pull - slope
            free[i] = 1 if fabs(x[i]) + fabs(slope - pull) > 0 else 0

    def scaled_square(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t slot, const float[::1] taken):
        """With v = y - taken on the free weights, return v . scale * v."""
        cdef Py_ssize_t stretch, i
        cdef real plain[STRETCH]
        cdef real scaled[STRETCH]
        cdef const real* y
        cdef double total = 0
        with nogil:
            for stretch in range(first, last):
                y = self.y(stretch, slot)
                for i in range(STRETCH):
                    plain[i] = y[i] - taken[stretch * STRETCH + i]
                multiply(plain, plain, self.free(stretch))
                multiply(scaled, plain, self.scale(stretch))
                total += dot(plain, scaled)
        return total

    def subtract_ys(
        self, Py_ssize_t first, Py_ssize_t last, const int64_t[::1] pairs, const double[::1] shares, float[::1] taken
    ):
        """Set direction = scale * (descent - shares . y - taken), and copy it to `taken`.

        Returns y[i] . direction, then descent . direction.
        """
        cdef Py_ssize_t stretch, i, m = pairs.shape[0]
        cdef real* direction
        cdef const real* descent
        cdef float* flat
        result = np.zeros(m + 1)
        cdef double[::1] sums = result
        with nogil:
            for stretch in range(first, last):
                direction, descent, flat = self.direction(stretch), self.descent(stretch), &taken[stretch * STRETCH]
                for i in range(STRETCH):
                    direction[i] = descent[i] - flat[i]
                for i in range(m):
                    add_row(direction, self.y(stretch, pairs[i]), -shares[i], STRETCH)
                multiply(direction, direction, self.free(stretch))
                multiply(direction, direction, self.scale(stretch))
                for i in range(m):
                    sums[i] += dot(self.y(stretch, pairs[i]), direction)
                sums[m] += dot(descent, direction)
                for i in range(STRETCH):
                    flat[i] = direction[i]
        return result

    def add_ss(
        self, Py_ssize_t first, Py_ssize_t last, const int64_t[::1] pairs, const double[::1] shares, double factor
    ):
        """Set direction = factor * direction + shares . s, on the free weights."""
        cdef Py_ssize_t stretch, i
        cdef real* direction
        with nogil:
            for stretch in range(first, last):
                direction = self.direction(stretch)
                scale_row(direction, direction, factor, STRETCH)
                for i in range(pairs.shape[0]):
                    add_row(direction, self.s(stretch, pairs[i]), shares[i], STRETCH)
                multiply(direction, direction, self.free(stretch))

    def try_step(self, Py_ssize_t first, Py_ssize_t last, const double[::1] weights, double step, double[::1] trial):
        """Write the weights one step along the direction; return their penalty and the gain to first order.

        Under an L1 penalty a weight stops at zero, and leaves zero only downhill.
        """
        cdef Py_ssize_t stretch, i, at, n
        cdef const real* direction
        cdef const real* descent
        cdef const double* x
        cdef double* out
        cdef double moved, side, penalty = 0, gain = 0, c1 = self.c1, c2 = self.c2
        with nogil:
            for stretch in range(first, last):
                at = stretch * STRETCH
                n = min(self.size - at, STRETCH)
                direction, descent, x, out = self.direction(stretch), self.descent(stretch), &weights[at], &trial[at]
                for i in range(n):
                    moved, side = x[i] + step * direction[i], descent[i]
                    side = x[i] if x[i] != 0 else side
                    out[i] = moved if (moved * side > 0) | (c1 == 0) else 0
                for i in range(n):
                    penalty += fabs(out[i]) * (c1 + c2 * fabs(out[i]))
                    gain += descent[i] * (out[i] - x[i])
        return np.array([penalty, gain])


cdef inline void subtract(real* out, const double* first, const double* second, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = first[i] - second[i]


cdef inline void multiply(real* out, const real* first, const real* second) noexcept nogil:
    """Over one stretch."""
    cdef Py_ssize_t j
    for j from 0 <= j < STRETCH by LANES:
        store(out + j, load(first + j) * load(second + j))


def pack(const double[::1] flat, const int32_t[::1] slots, real[::1] packed):
    cdef Py_ssize_t i
    with nogil:
        for i in range(slots.shape[0]):
            packed[slots[i]] = flat[i]


def unpack_sum(const real[:, ::1] packed, const int32_t[::1] slots, double[::1] flat):
    """Set flat to the sum of the packed vectors, in their order."""
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(slots.shape[0]):
            flat[i] = packed[0, slots[i]]
        for k in range(1, packed.shape[0]):
            for i in range(slots.shape[0]):
                flat[i] += packed[k, slots[i]]


def adagrad_step(
    Py_ssize_t first, Py_ssize_t last, real[::1] weights, real[:, ::1] gradients, real[::1] squares,
    const real[::1] rates, real pace, real c1, real c2,
):
    """One proximal AdaGrad step along the sum of the gradients, which are left at zero."""
    cdef Py_ssize_t i, k
    cdef real* gradient = &gradients[0, 0]
    cdef real step, moved, pull, one = 1
    cdef unsigned mode
    with nogil:
        mode = flush_subnormals()
        for k in range(1, gradients.shape[0]):
            for i in range(first, last):
                gradient[i] += gradients[k, i]
                gradients[k, i] = 0
        for i in range(first, last):
            squares[i] += gradient[i] * gradient[i]
            step = pace * rates[i] / square_root(squares[i])
            moved = weights[i] - step * gradient[i]
            pull = moved if moved < step * c1 else step * c1
            pull = pull if pull > -step * c1 else -step * c1
            weights[i] = (moved - pull) / (one + step * (c2 + c2))
            gradient[i] = 0
        restore_subnormals(mode)
