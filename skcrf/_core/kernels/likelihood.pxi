# The CRF's loss on a sequence, log Z(all paths) - log Z(the paths that fit its labels), and its gradient:
# the expected features under the first set, less those under the second.
#
# State gradients are summed as differences per token, never as two large counts, so that single precision
# loses little. Transitions are counts, and are moved into doubles every few tokens.
#
# Shapes. `weights` and `gradient` are packed vectors, `dense` is (n_tokens, width), and counts of transitions
# are (n_labels, width).
# Names. Examples and score_sequence come from training.pxi; Rivals from rivals.pxi; solve and pair_marginals
# from _inference.pyx.
# Source. Lafferty, McCallum and Pereira (2001); for sets of labels, Tsuboi et al. (2008).

cdef enum:
    TOKENS_PER_FLUSH = 128


@cython.final
cdef class Likelihood:
    """One thread's running sums over some examples.

    Given `rivals`, it fills them, and sums p (1 - p) in place of the gradient, as if all feature values were 1:
    the Hessian's diagonal, but for the covariance between tokens.
    """

    cdef Examples examples
    cdef Lattice lattice
    cdef Rivals rivals
    cdef bint for_curvature
    cdef real* residuals
    cdef real* recent  # sums of alpha × right, still to be multiplied by the factors
    cdef Py_ssize_t n_recent
    cdef double* expected  # transition counts
    cdef double* observed  # on fully labelled sequences

    def __init__(self, Examples examples not None, Rivals rivals=None):
        cdef Py_ssize_t size = examples.n_labels * examples.width
        self.examples, self.lattice = examples, examples.new_lattice(True)
        self.rivals, self.for_curvature = rivals, rivals is not None
        self.residuals = self.lattice.arena.reals(examples.longest * examples.width)
        self.recent = self.lattice.arena.reals(size)
        self.expected = <double*> self.lattice.arena.take(2 * size, sizeof(double))
        self.observed = self.expected + size

    cdef void begin(self, const real* weights) noexcept nogil:
        cdef Py_ssize_t size = self.examples.n_labels * self.examples.width
        load_transitions(self.examples, self.lattice.transitions, weights)
        memset(self.expected, 0, 2 * size * sizeof(double))
        fill_row(self.recent, 0, size)
        self.n_recent = 0

    cdef double add_sequence(self, Py_ssize_t s, const real* weights, real* gradient, real* dense) noexcept nogil:
        """Return the weighted loss of a sequence with tokens, and add all but its transitions' gradient."""
        cdef double loss, weight = self.examples.sample_weight[s]
        cdef Py_ssize_t size
        score_sequence(self.examples, s, self.lattice, weights, dense)
        if self.for_curvature:
            self.add_variances(s, gradient, dense)
            return 0
        size = self.lattice.length * self.lattice.width
        loss = self.add_expected_steps(weight, gradient)
        scale_row(self.residuals, self.lattice.marginals, weight, size)
        if has_open_labels(self.examples, s):
            add_label_rows(self.examples, s, self.lattice.scores, self.examples.masks)
            loss -= self.add_expected_steps(-weight, gradient)
            add_row(self.residuals, self.lattice.marginals, -weight, size)
        else:
            loss -= self.subtract_path(weight, gradient)
        add_state_features(self.examples, s, self.residuals, True, gradient)
        if dense:
            memcpy(dense, self.residuals, size * sizeof(real))
        return weight * loss

    cdef void add_variances(self, Py_ssize_t s, real* total, real* dense) noexcept nogil:
        cdef Py_ssize_t t, width = self.lattice.width, size = self.lattice.n_labels * width
        cdef real weight = self.examples.sample_weight[s]
        cdef real* pairs = self.lattice.pairs
        if not isfinite(solve(self.lattice)):
            return
        for t in range(self.lattice.length - 1, 0, -1):
            pair_marginals(self.lattice, t)
            variance_of_row(pairs, pairs, weight, size)
            add_row(total + self.examples.transitions_at, pairs, 1, size)
            if self.lattice.edges is not None:
                add_edge_features(self.examples, self.lattice.first_token + t, pairs, 1, False, total)
        self.rivals.add(self.examples.origins[s], self.lattice.marginals, self.lattice.length, weight)
        variance_of_row(self.residuals, self.lattice.marginals, weight, self.lattice.length * width)
        add_state_features(self.examples, s, self.residuals, False, total)
        if dense:
            memcpy(dense, self.residuals, self.lattice.length * width * sizeof(real))

    cdef double add_expected_steps(self, double weight, real* gradient) noexcept nogil:
        """Solve the lattice, count its expected transitions and edge features, and return log Z."""
        cdef double log_z = solve(self.lattice)
        cdef Py_ssize_t t, k, n, width = self.lattice.width
        if not isfinite(log_z):
            fill_row(self.lattice.marginals, 0, self.lattice.length * width)
            return NAN
        if self.lattice.scaled:
            for t from 1 <= t < self.lattice.length by TOKENS_PER_FLUSH:
                n = min(self.lattice.length - t, TOKENS_PER_FLUSH)
                add_outer_products(
                    self.recent, self.lattice.alpha + (t - 1) * width, self.lattice.right + t * width,
                    weight, n, self.lattice.n_labels, width,
                )
                self.n_recent += n
                if self.n_recent >= TOKENS_PER_FLUSH:
                    self.flush()
            return log_z
        for t in range(self.lattice.length - 1, 0, -1):
            pair_marginals(self.lattice, t)
            for k in range(self.lattice.n_labels * width):
                self.expected[k] += weight * self.lattice.pairs[k]
            if self.lattice.edges is not None:
                add_edge_features(
                    self.examples, self.lattice.first_token + t, self.lattice.pairs, weight, True, gradient
                )
        return log_z

    cdef double subtract_path(self, double weight, real* gradient) noexcept nogil:
        """Count the features of the true labels, and return their score."""
        cdef const int32_t* path = &self.examples.labels[self.lattice.first_token]
        cdef Py_ssize_t t, cell, width = self.lattice.width
        cdef double score = path_score(self.lattice, path)
        for t in range(self.lattice.length):
            self.residuals[t * width + path[t]] -= <real> weight
        if self.lattice.edges is not None:
            fill_row(self.lattice.pairs, 0, self.lattice.n_labels * width)
        for t in range(1, self.lattice.length):
            cell = path[t - 1] * width + path[t]
            if self.lattice.scaled:
                self.observed[cell] += weight
            else:
                self.expected[cell] -= weight
            if self.lattice.edges is not None:
                self.lattice.pairs[cell] = 1
                add_edge_features(
                    self.examples, self.lattice.first_token + t, self.lattice.pairs, -weight, True, gradient
                )
                self.lattice.pairs[cell] = 0
        return score

    cdef void flush(self) noexcept nogil:
        cdef Py_ssize_t k, size = self.lattice.n_labels * self.lattice.width
        cdef const real* factors = self.lattice.transitions.factors
        cdef real* recent = self.recent
        cdef double* expected = self.expected
        for k in range(size):
            expected[k] += <double> recent[k] * factors[k]
        fill_row(recent, 0, size)
        self.n_recent = 0

    cdef double finish(self, real* gradient) noexcept nogil:
        """Add the transitions' gradient, and return a correction to the summed loss.

        Z used rounded factors. Scoring the true labels with the same ones cancels an error that would
        otherwise repeat at every token.
        """
        cdef Py_ssize_t k
        cdef double correction = 0, factor, exact
        self.flush()
        for k in range(self.lattice.n_labels * self.lattice.width):
            gradient[self.examples.transitions_at + k] += self.expected[k] - self.observed[k]
            factor = self.lattice.transitions.factors[k]
            if sizeof(real) == 4 and self.observed[k] and factor:
                exact = self.lattice.transitions.scores[k] - self.lattice.transitions.shift
                correction += self.observed[k] * (exact - log(factor))
        return correction


cdef inline void variance_of_row(real* out, const real* p, real weight, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < size by LANES:
        store(out + j, splat(weight) * load(p + j) * maximum(splat(1) - load(p + j), splat(0)))
