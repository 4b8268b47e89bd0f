# Bundles: groups of features that keep occurring together, found by _training/bundling.pyx.
#
# Each has a row past the end of the packed weights. Before a pass that row is set to the sum of its members'
# weights, and after it, the row of the gradient is added to each member's. Tokens add it like any other row.
#
# Shapes. `packed` is one packed vector with these rows, and `gradients` is one for each thread.
# Names. SparseRows, gather_rows and scatter_rows come from vector.pxi.


@cython.final
cdef class Bundles:
    """A run of bundles, whose rows start at `first`. Their members are split as a sequence's features are."""

    cdef SparseRows rows, singles
    cdef const uint32_t[::1] cells
    cdef Py_ssize_t first, count, width

    def __init__(self, rows, singles, cells, Py_ssize_t first, Py_ssize_t width):
        self.rows, self.singles, self.cells = SparseRows(rows), SparseRows(singles), cells
        self.first, self.count, self.width = first, len(rows.indptr) - 1, width

    def add_up(self, real[::1] packed):
        cdef real* weights = &packed[0]
        cdef real* sums = weights + self.first
        cdef const int32_t* positions = self.singles.ids
        cdef Py_ssize_t k
        with nogil:
            fill_row(sums, 0, self.count * self.width)
            gather_rows(sums, weights, self.width, &self.rows.indptr[0], self.rows.ids, NULL, self.count, 0)
            for k in range(self.cells.shape[0]):
                sums[self.cells[k]] += weights[positions[k]]

    def spread(self, real[:, ::1] gradients, Py_ssize_t own):
        """Add these bundles' rows of all the gradients to their members in gradients[own]."""
        cdef real* gradient = &gradients[own, 0]
        cdef real* amounts = gradient + self.first
        cdef const int32_t* positions = self.singles.ids
        cdef Py_ssize_t k
        with nogil:
            for k in range(gradients.shape[0]):
                if k != own:
                    add_row(amounts, &gradients[k, self.first], 1, self.count * self.width)
            scatter_rows(gradient, amounts, self.width, &self.rows.indptr[0], self.rows.ids, NULL, self.count, 0)
            for k in range(self.cells.shape[0]):
                gradient[positions[k]] += amounts[self.cells[k]]
