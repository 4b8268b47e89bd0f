# The scaled forward-backward of _inference.pyx for LANES sequences at once, one in each lane of a vector.
#
# For one sequence, a step waits for the step before, pads its row, and reads the whole table of factors. Side by
# side, sequences share that reading and waste nothing, so training takes this path wherever it can. The floor and
# the check on underflow are the same. If any lane fails it, the caller solves all of them one by one.
#
# Edge features change the scores of a few "varying" pairs of labels from token to token. LaneSteps leaves those
# pairs out, and each step adds them from a column of its own.
#
# Shapes. A column is (width, LANES); see lanes.h. Sequences start together, and a lane is "live" until its own ends.
#     rows:           (LANES, longest, width)         the scores of each sequence, and afterwards its marginals
#     alpha, right:   a column for each step
#     varying:        (longest, n_varying, LANES)     scores of the step into a token, then factors, then marginals
# Names. FLOOR and MIN_OVERLAP come from _inference.pyx, and LaneSteps from lane_steps.pxi.

cdef enum:
    # Counting transitions ends with a sum across lanes for each pair, so it waits until it has this many steps,
    STEPS_PER_COUNT = 96
    # or columns of this many bytes.
    BYTES_PER_COUNT = 128 * 1024


@cython.final
cdef class LaneLattice:
    """One thread's tables for one group of sequences at a time."""

    cdef LaneSteps steps
    cdef Arena arena
    cdef Py_ssize_t n_labels, width, longest
    cdef Py_ssize_t lengths[LANES]  # the input, with `rows`, `weights` and `varying`; 0 for an unused lane
    cdef real weights[LANES]
    cdef double log_z[LANES]
    cdef real* rows
    # p(i at t - 1, j at t) * weight = alpha[t - 1][i] * factors[i][j] * right[t][j]. These two keep the steps
    # that are still to be counted, and the present group's come after them.
    cdef real* alpha
    cdef real* right
    cdef Py_ssize_t n_uncounted, most_uncounted
    cdef real* live  # these four have a vector for each token
    cdef real* sums  # of alpha
    cdef real* shifts  # taken from the scores
    cdef real* fixed_scales  # what the factors that do not vary are multiplied by
    cdef real* beta  # two columns
    cdef Py_ssize_t n_varying
    cdef Pair* varying_pairs
    cdef real* varying

    def __init__(self, LaneSteps steps, Py_ssize_t longest):
        cdef Py_ssize_t k, column = steps.stride
        self.steps, self.n_labels, self.width, self.longest = steps, steps.n_labels, steps.width, longest
        self.arena, self.n_varying = Arena(), steps.left_out.shape[0]
        self.most_uncounted = min(STEPS_PER_COUNT, BYTES_PER_COUNT // (column * <Py_ssize_t> sizeof(real)))
        self.rows, self.beta = self.arena.reals(longest * column), self.arena.reals(2 * column)
        self.alpha = self.arena.reals((self.most_uncounted + longest) * column)
        self.right = self.arena.reals((self.most_uncounted + longest) * column)
        self.live, self.sums = self.arena.reals(longest * LANES), self.arena.reals(longest * LANES)
        self.shifts, self.fixed_scales = self.arena.reals(longest * LANES), self.arena.reals(longest * LANES)
        self.varying = self.arena.reals(longest * self.n_varying * LANES)
        self.varying_pairs = <Pair*> self.arena.take(self.n_varying, sizeof(Pair))
        for k in range(self.n_varying):
            self.varying_pairs[k] = Pair(
                steps.left_out[k] // self.width * LANES, steps.left_out[k] % self.width * LANES, 0
            )
        fill_row(self.beta, 0, 2 * column)

    cdef inline real* rows_of(self, Py_ssize_t lane) noexcept nogil:
        return self.rows + lane * self.longest * self.width

    cdef bint solve(self, Py_ssize_t n) noexcept nogil:
        """Find log Z and the marginals of sequences of up to n tokens. False if a result is unproven."""
        cdef Py_ssize_t t, lane
        for lane in range(LANES):
            fill_row(self.rows_of(lane) + self.lengths[lane] * self.width, 0, (n - self.lengths[lane]) * self.width)
            for t in range(n):
                self.live[t * LANES + lane] = t < self.lengths[lane]
        self.forward(n)
        if not (self.backward(n) and self.find_log_z()):
            return False
        self.n_uncounted += n
        return True

    cdef void forward(self, Py_ssize_t n) noexcept nogil:
        """alpha[t] = (alpha[t - 1] @ factors) * e[t] / sum(alpha[t - 1]), with e kept in `right`."""
        cdef Py_ssize_t t, j, column = self.steps.stride, size = self.n_labels * LANES
        cdef real* alpha = self.alpha + self.n_uncounted * column
        cdef real* e = self.right + self.n_uncounted * column
        cdef vec top, value, total = splat(1), scale
        for t in range(n):
            rows_to_column(e, self.rows + t * self.width, self.longest * self.width, self.width)
            top = max_of_column(e, size)
            store(self.shifts + t * LANES, top)
            if t:
                self.steps.forward(alpha, alpha - column)
                if self.n_varying:
                    self.exponentiate_varying(t)
                    self.add_varying(alpha, alpha - column, t, True)
            else:
                fill_row(alpha, 1, size)
            scale, total = splat(1) / total, splat(0)
            for j from 0 <= j < size by LANES:
                store(e + j, exponential(load(e + j) - top))
            for j from 0 <= j < size by LANES:
                value = load(alpha + j) * (load(e + j) * scale) + splat(FLOOR)
                store(alpha + j, value)
                total += value
            store(self.sums + t * LANES, total)
            alpha += column
            e += column

    cdef bint backward(self, Py_ssize_t n) noexcept nogil:
        """beta[t] = factors @ b / sum(b), where b = beta[t + 1] * e[t + 1]; or 1 where a sequence ends."""
        cdef Py_ssize_t t, j, column = self.steps.stride, size = self.n_labels * LANES
        cdef real* beta = self.beta
        cdef real* b = self.beta + column
        cdef real* alpha
        cdef real* right
        cdef vec value, live, overlap, inverse, inverse_sum, share
        cdef vec one = splat(1), goes_on = splat(0), b_sum = one, shortfall = splat(0)
        fill_row(beta, 0, size)
        for t in range(n - 1, -1, -1):
            alpha, right = self.alpha + (self.n_uncounted + t) * column, self.right + (self.n_uncounted + t) * column
            if t + 1 < n:
                self.steps.backward(beta, b)
                if self.n_varying:
                    self.add_varying(beta, b, t + 1, False)
            inverse, overlap = goes_on / b_sum, splat(0)
            for j from 0 <= j < size by LANES:
                value = load(beta + j) * inverse + (one - goes_on)
                store(beta + j, value)
                overlap += value * load(alpha + j)
            live = load(self.live + t * LANES)
            shortfall = maximum(shortfall, live * splat(MIN_OVERLAP) - overlap)
            inverse, inverse_sum, b_sum = live / (overlap + splat(FLOOR)), one / load(self.sums + t * LANES), splat(0)
            share = inverse * load(self.weights) if t else splat(0)
            for j from 0 <= j < size by LANES:
                value = load(beta + j) * load(right + j)
                store(right + j, value * share)
                store(b + j, value + splat(FLOOR))
                b_sum += value + splat(FLOOR)
                store(beta + j, load(beta + j) * load(alpha + j) * inverse)
                store(alpha + j, load(alpha + j) * inverse_sum)
            column_to_rows(self.rows + t * self.width, self.longest * self.width, beta, self.width)
            if self.n_varying and t + 1 < n:
                self.find_varying_marginals(alpha, right + column, t + 1)
            goes_on = live
        return max_of_lanes(shortfall) <= 0

    cdef bint find_log_z(self) noexcept nogil:
        cdef Py_ssize_t t, lane
        cdef double log_z, product
        for lane in range(LANES):
            log_z, product = (self.lengths[lane] - 1) * self.steps.transitions.shift, 1
            for t in range(self.lengths[lane]):
                log_z += self.shifts[t * LANES + lane]
                product *= self.sums[t * LANES + lane]
                if not 1e-200 < product < 1e200:
                    log_z += log(product)
                    product = 1
            self.log_z[lane] = log_z + log(product)
            if not isfinite(self.log_z[lane]):
                return False
        return True

    cdef void exponentiate_varying(self, Py_ssize_t t) noexcept nogil:
        """Turn the scores into factors, and lower all the step's factors so far that none is above 1."""
        cdef Py_ssize_t k, size = self.n_varying * LANES
        cdef real* varying = self.varying + t * size
        cdef vec shift = splat(self.steps.transitions.shift), top = maximum(max_of_column(varying, size), shift)
        for k from 0 <= k < size by LANES:
            store(varying + k, exponential(load(varying + k) - top))
        store(self.fixed_scales + t * LANES, exponential(shift - top))
        store(self.shifts + t * LANES, load(self.shifts + t * LANES) + (top - shift))

    cdef inline void add_varying(self, real* out, const real* x, Py_ssize_t t, bint is_forward) noexcept nogil:
        cdef const real* varying = self.varying + t * self.n_varying * LANES
        cdef const Pair* pairs = self.varying_pairs
        cdef Py_ssize_t k, source, target
        multiply_lanes(out, load(self.fixed_scales + t * LANES), self.n_labels * LANES)
        for k in range(self.n_varying):
            source = pairs[k].before if is_forward else pairs[k].after
            target = pairs[k].after if is_forward else pairs[k].before
            store(out + target, load(out + target) + load(varying + k * LANES) * load(x + source))

    cdef void find_varying_marginals(self, const real* alpha, real* right, Py_ssize_t t) noexcept nogil:
        cdef real* varying = self.varying + t * self.n_varying * LANES
        cdef const Pair* pairs = self.varying_pairs
        cdef Py_ssize_t k
        for k in range(self.n_varying):
            store(varying, load(alpha + pairs[k].before) * load(varying) * load(right + pairs[k].after))
            varying += LANES
        multiply_lanes(right, load(self.fixed_scales + t * LANES), self.n_labels * LANES)

    cdef void count_transitions(self, double* counts) noexcept nogil:
        """Add the weighted marginals of the pairs that do not vary, for all steps since the last call."""
        if self.n_uncounted > 1:
            self.steps.count(counts, self.alpha, self.right + self.steps.stride, self.n_uncounted - 1, False)
        self.n_uncounted = 0

    cdef void count_variances(self, double* counts) noexcept nogil:
        """The same with p (1 - p) for each marginal p. Call it after every group."""
        cdef Py_ssize_t t, j, n = self.n_uncounted, column = self.steps.stride
        cdef vec inverse = splat(-1) / load(self.weights)
        self.count_transitions(counts)
        for t in range(n):
            for j from t * column <= j < t * column + self.n_labels * LANES by LANES:
                store(self.alpha + j, load(self.alpha + j) * load(self.alpha + j))
                store(self.right + j, load(self.right + j) * inverse * load(self.right + j))
        if n > 1:
            self.steps.count(counts, self.alpha, self.right + column, n - 1, True)


cdef inline vec max_of_column(const real* column, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec top = load(column)
    for j from LANES <= j < size by LANES:
        top = maximum(top, load(column + j))
    return top


cdef inline void multiply_lanes(real* column, vec scale, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < size by LANES:
        store(column + j, load(column + j) * scale)
