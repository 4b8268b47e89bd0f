# One step of the recursions in lanes: a column times the table of transition factors, in the cheapest exact form.
#
# Dense: all n_labels^2 factors are read, once for all lanes.
# Sparse: where few pairs of labels have a weight, the others share the factor `plain`, so the table is
#
#     factors[i][j] = plain * in_rows[i] * in_columns[j] + correction[i][j]
#
# and a step costs n_labels + the corrections. A correction that took away nearly all of `plain` would leave only
# rounding error. A column with such a pair, a forbidden one included, is therefore not `in_columns`, and all its
# factors are listed in full.
#
# Shapes. A column is (n_labels, LANES); see lanes.h. `counts` is (n_labels, width).
# Names. TransitionTables comes from _inference.pyx, and Arena from vector.pxi.

cdef extern from "_core/kernels/lanes.h" nogil:
    void rows_to_column(real* column, const real* rows, Py_ssize_t stride, Py_ssize_t width)
    void column_to_rows(real* rows, Py_ssize_t stride, const real* column, Py_ssize_t width)
    void pack_panels(real* panels, const real* matrix, Py_ssize_t n, Py_ssize_t row_stride, Py_ssize_t stride)
    void multiply_column(real* out, const real* x, const real* panels, Py_ssize_t n)
    void sum_pair_products(
        real* out, Py_ssize_t width, const real* left, const real* right, Py_ssize_t stride, Py_ssize_t n_steps,
        Py_ssize_t n,
    )

# A corrected factor keeps at least this share of `plain`, which bounds the digits that it loses.
cdef real MIN_SHARE = 1.0 / 64 if sizeof(real) == 4 else 1.0 / 1024


cdef struct Pair:
    int32_t before, after  # each label times LANES: its place in a column
    real correction


@cython.final
cdef class LaneSteps:
    """The factors of `transitions`, but for the cells in `left_out`, which count as 0.

    `pairs` lists the (from, to) labels whose weights may differ from 0.
    """

    cdef TransitionTables transitions
    cdef Arena arena
    cdef Py_ssize_t n_labels, width
    cdef Py_ssize_t stride  # between the columns of two steps
    cdef const int32_t[:, ::1] pairs
    cdef const int32_t[::1] left_out
    cdef bint is_sparse
    cdef real* factors
    cdef real* forward_panels
    cdef real* backward_panels
    cdef real plain
    cdef real* in_rows  # 1 or 0
    cdef real* in_columns
    cdef Pair* listed
    cdef Py_ssize_t n_listed, most_listed
    cdef real* products  # room for a sum for each cell, or a vector for each listed pair

    def __init__(self, TransitionTables transitions, pairs, left_out):
        cdef Py_ssize_t n = transitions.n_labels, size = n * transitions.width
        self.transitions, self.n_labels, self.width = transitions, n, transitions.width
        self.pairs, self.left_out, self.arena = pairs, left_out, Arena()
        # With a power of two, a label's vectors of all steps would compete for one set of the cache.
        self.stride = (transitions.width + max(16 // LANES, 1)) * LANES
        # A listed pair costs about four times a cell of the dense table, and the plain part about one pair a label.
        self.most_listed = n * n // 4 - n if self.left_out.shape[0] == 0 else -1
        self.factors = self.arena.reals(size) if self.left_out.shape[0] else transitions.factors
        self.forward_panels, self.backward_panels = self.arena.reals(size), self.arena.reals(size)
        self.in_rows, self.in_columns = self.arena.reals(n), self.arena.reals(n)
        if self.pairs.shape[0] > self.most_listed:
            self.most_listed = -1
        self.listed = <Pair*> self.arena.take(self.most_listed + 1, sizeof(Pair))
        self.products = self.arena.reals(max(size, self.most_listed * LANES))

    cdef void load(self) noexcept nogil:
        """Take in the present factors, and choose the form."""
        cdef Py_ssize_t k
        self.is_sparse = self.most_listed >= 0 and self.list_corrections()
        if self.is_sparse:
            return
        if self.left_out.shape[0]:
            memcpy(self.factors, self.transitions.factors, self.n_labels * self.width * sizeof(real))
            for k in range(self.left_out.shape[0]):
                self.factors[self.left_out[k]] = 0
        pack_panels(self.forward_panels, self.factors, self.n_labels, self.width, 1)
        pack_panels(self.backward_panels, self.factors, self.n_labels, 1, self.width)

    cdef bint list_corrections(self) noexcept nogil:
        """False if there are too many for the sparse form to pay."""
        cdef Py_ssize_t i, j, k, n = self.n_labels
        if self.transitions.shift < 0:  # `plain` would be above 1
            return False
        self.plain = max_of_lanes(exponential(splat(-self.transitions.shift)))
        self.choose_plain_part()
        self.n_listed = 0
        for k in range(self.pairs.shape[0]):
            i, j = self.pairs[k, 0], self.pairs[k, 1]
            if self.in_rows[i] and self.in_columns[j]:
                self.add_pair(i, j, self.factors[i * self.width + j] - self.plain)
        for j in range(n):
            if not self.in_columns[j]:
                for i in range(n):
                    self.add_pair(i, j, self.factors[i * self.width + j])
        for i in range(n):
            if not self.in_rows[i]:
                for j in range(n):
                    if self.in_columns[j]:
                        self.add_pair(i, j, self.factors[i * self.width + j])
        return self.n_listed <= self.most_listed

    cdef void choose_plain_part(self) noexcept nogil:
        """Leave out the rows that are mostly forbidden, as inside a BIOES span, and then the unsafe columns."""
        cdef Py_ssize_t i, j, n_safe, n = self.n_labels
        cdef const real* row
        cdef real* in_columns = self.in_columns
        cdef real least = self.plain * MIN_SHARE
        for j in range(n):
            in_columns[j] = 1
        for i in range(n):
            row, n_safe = self.factors + i * self.width, 0
            for j in range(n):
                n_safe += row[j] >= least
            self.in_rows[i] = 4 * n_safe > n
            if self.in_rows[i] and n_safe < n:
                for j in range(n):
                    in_columns[j] = in_columns[j] if row[j] >= least else 0

    cdef inline void add_pair(self, Py_ssize_t i, Py_ssize_t j, real correction) noexcept nogil:
        # A pair whose factor has underflowed to 0 is left out, as its marginal is 0 too.
        if self.factors[i * self.width + j] > 0:
            self.listed[min(self.n_listed, self.most_listed)] = Pair(i * LANES, j * LANES, correction)
            self.n_listed += 1

    cdef void forward(self, real* out, const real* x) noexcept nogil:
        """out[j] = sum over i of x[i] * factors[i][j]"""
        cdef const Pair* pair = self.listed
        cdef const Pair* stop = pair + self.n_listed
        if not self.is_sparse:
            multiply_column(out, x, self.forward_panels, self.n_labels)
            return
        self.plain_part(out, self.in_columns, x, self.in_rows)
        while pair < stop:
            store(out + pair.after, load(out + pair.after) + splat(pair.correction) * load(x + pair.before))
            pair += 1

    cdef void backward(self, real* out, const real* x) noexcept nogil:
        """out[i] = sum over j of factors[i][j] * x[j]"""
        cdef const Pair* pair = self.listed
        cdef const Pair* stop = pair + self.n_listed
        if not self.is_sparse:
            multiply_column(out, x, self.backward_panels, self.n_labels)
            return
        self.plain_part(out, self.in_rows, x, self.in_columns)
        while pair < stop:
            store(out + pair.before, load(out + pair.before) + splat(pair.correction) * load(x + pair.after))
            pair += 1

    cdef inline void plain_part(self, real* out, const real* gets, const real* x, const real* gives) noexcept nogil:
        cdef Py_ssize_t i, n = self.n_labels
        cdef vec total = splat(0), other = splat(0)
        for i from 0 <= i < n - 1 by 2:
            total += splat(gives[i]) * load(x + i * LANES)
            other += splat(gives[i + 1]) * load(x + (i + 1) * LANES)
        if n % 2:
            total += splat(gives[n - 1]) * load(x + (n - 1) * LANES)
        total = (total + other) * splat(self.plain)
        for i in range(n):
            store(out + i * LANES, splat(gets[i]) * total)

    cdef void count(
        self, double* counts, const real* left, const real* right, Py_ssize_t n_steps, bint squared
    ) noexcept nogil:
        """Add left[t][i] * factors[i][j] * right[t][j] over the steps, at least for each pair that has a weight.

        If `squared`, the factors are.
        """
        cdef Py_ssize_t t, i, j, k, stride = self.stride
        cdef real* products = self.products
        cdef const real* factors = self.factors
        cdef const Pair* listed = self.listed
        cdef const real* before
        cdef const real* after
        cdef vec total
        if not self.is_sparse:
            sum_pair_products(products, self.width, left, right, stride, n_steps, self.n_labels)
            for i in range(self.n_labels):
                for k in range(i * self.width, i * self.width + self.n_labels):
                    counts[k] += <double> products[k] * factors[k] * (factors[k] if squared else 1)
            return
        fill_row(products, 0, self.n_listed * LANES)
        for t from 0 <= t < n_steps by 2:  # two steps at a time, to halve the sums that are read and written
            before, after = left + t * stride, right + t * stride
            for k in range(self.n_listed):
                i, j = listed[k].before, listed[k].after
                total = load(products + k * LANES) + load(before + i) * load(after + j)
                if t + 1 < n_steps:
                    total += load(before + stride + i) * load(after + stride + j)
                store(products + k * LANES, total)
        for k in range(self.n_listed):
            i = listed[k].before // LANES * self.width + listed[k].after // LANES
            counts[i] += <double> sum_of_lanes(load(products + k * LANES)) * factors[i] * (factors[i] if squared else 1)
