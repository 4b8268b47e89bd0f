# The recursions over one sequence: forward-backward, in probabilities and in logs, and Viterbi.
#
# Shapes. A sequence has `length` tokens and the model `n_labels` labels. A row holds one value for each label,
# padded to `width`, a whole number of vectors. Tables are flat: row t of `alpha` starts at alpha + t * width.
#     per token:      (length, width)     scores, alpha, marginals
#     per transition: (n_labels, width)   from the row's label to the column's
#
# Names. This file is not a module of its own: _core/kernels/module_32.pxi includes it after _core/kernels/vector.pxi, and
# is built once for each instruction set and precision. From there come `real` (float or double), `vec` (LANES
# reals in a register), the helpers on rows such as `add_row`, `Arena` (memory) and `SparseRows`.
#
# Sources. Rabiner (1989), A Tutorial on Hidden Markov Models, for Viterbi and the scaled recursions; Sutton and
# McCallum (2012), An Introduction to Conditional Random Fields, section 4.1, for their form in a CRF.

# Training mostly runs the scaled recursions on several sequences at once: see _core/kernels/lanes.pxi.
#
# Scaled forward-backward adds FLOOR to every message, more than underflow can take away. Messages are
# then upper bounds, and the share of Z that the floor made up at a token is at most
# n_labels * FLOOR / (alpha . beta). So alpha . beta >= MIN_OVERLAP at every token proves the result;
# any other sequence is done again in log space.
cdef real FLOOR = 1e-23 if sizeof(real) == 4 else 1e-230
cdef real MIN_OVERLAP = 1e-13 if sizeof(real) == 4 else 1e-70
# Scaled marginals below this may be all floor, and are reported as 0.
cdef double NEGLIGIBLE = 1e-140
# Past this many bytes, two tables of factors overflow the first-level cache, and reading one is faster.
cdef size_t LARGE_TABLE = 2**15

cdef enum:
    MIN_LABELS_TO_BOUND = 14  # with fewer, Viterbi's bound costs more than it saves
    MAX_BEFORE_NARROW = 4

cdef bint always_log_space = False


def force_log_space(bint forced):
    """Let tests reach the log-space recursions with ordinary scores."""
    global always_log_space
    always_log_space = forced


@cython.final
cdef class TransitionTables:
    """The label × label scores, as padded rows. Threads may share one."""

    cdef Py_ssize_t n_labels, width
    cdef Arena arena
    cdef real* scores  # [from][to]; -inf if forbidden, and in the padding
    cdef real* scores_into  # [to][from]
    cdef real* factors  # exp(scores - shift)
    cdef real* factors_into
    cdef double shift
    cdef bint has_factors  # False where only Viterbi runs, which needs none
    # For Viterbi's bound: the least and the greatest score from each label, into any that is not narrow.
    cdef real* least_from
    cdef real* most_from
    # A "narrow" label may follow only a few, as I-PER may.
    cdef bint* is_narrow
    cdef int32_t* narrow_pairs  # (from, to), for each way into one
    cdef Py_ssize_t n_narrow_pairs
    # Edge feature f adds edge_weights[k] to scores[edge_cells.ids[k]], for each k in its row of edge_cells.
    cdef SparseRows edge_cells
    cdef const real* edge_weights

    def __init__(self, Py_ssize_t n_labels, Py_ssize_t width, bint has_factors=True):
        self.n_labels, self.width, self.arena = n_labels, width, Arena()
        self.scores, self.scores_into = self.arena.reals(n_labels * width), self.arena.reals(n_labels * width)
        self.factors, self.factors_into = self.arena.reals(n_labels * width), self.arena.reals(n_labels * width)
        self.has_factors = has_factors
        self.least_from, self.most_from = self.arena.reals(width), self.arena.reals(width)
        self.is_narrow = <bint*> self.arena.take(n_labels, sizeof(bint))
        self.narrow_pairs = <int32_t*> self.arena.take(2 * MAX_BEFORE_NARROW * n_labels, sizeof(int32_t))
        fill_row(self.scores, -INFINITY, n_labels * width)
        fill_row(self.scores_into, -INFINITY, n_labels * width)


cdef void derive_factors(TransitionTables transitions) noexcept nogil:
    """Bring the other tables in line with transitions.scores."""
    cdef Py_ssize_t i, j, width = transitions.width, size = transitions.n_labels * width
    for i in range(transitions.n_labels):
        for j in range(transitions.n_labels):
            transitions.scores_into[j * width + i] = transitions.scores[i * width + j]
    if transitions.n_labels >= MIN_LABELS_TO_BOUND:
        derive_bounds(transitions)
    if not transitions.has_factors:
        return
    transitions.shift = max_of_row(transitions.scores, size)
    if transitions.shift == -INFINITY:
        transitions.shift = 0
    exp_of_row(transitions.factors, transitions.scores, transitions.shift, size)
    exp_of_row(transitions.factors_into, transitions.scores_into, transitions.shift, size)


cdef void derive_bounds(TransitionTables transitions) noexcept nogil:
    cdef Py_ssize_t i, j, n_before, n_labels = transitions.n_labels, width = transitions.width
    cdef real* least = transitions.least_from
    cdef real* most = transitions.most_from
    cdef const real* into
    fill_row(least, INFINITY, width)
    fill_row(most, -INFINITY, width)
    transitions.n_narrow_pairs = 0
    for j in range(n_labels):
        into, n_before = transitions.scores_into + j * width, 0
        for i in range(n_labels):
            n_before += into[i] > -INFINITY
        transitions.is_narrow[j] = n_before <= MAX_BEFORE_NARROW
        if not transitions.is_narrow[j]:
            for i from 0 <= i < width by LANES:
                store(least + i, -maximum(-load(least + i), -load(into + i)))
                store(most + i, maximum(load(most + i), load(into + i)))
            continue
        for i in range(n_labels):
            if into[i] > -INFINITY:
                transitions.narrow_pairs[2 * transitions.n_narrow_pairs] = i
                transitions.narrow_pairs[2 * transitions.n_narrow_pairs + 1] = j
                transitions.n_narrow_pairs += 1
    for i in range(width):
        least[i] = min(least[i], most[i])  # -inf if all labels are narrow


@cython.final
cdef class Lattice:
    """One thread's tables for one sequence at a time. Each has a padded row per token."""

    cdef TransitionTables transitions
    cdef Arena arena
    cdef Py_ssize_t n_labels, width
    cdef Py_ssize_t length, first_token
    cdef SparseRows edges  # the edge features of each token, if the model has any
    cdef bint scaled  # which recursion solve() used
    cdef double shifted_log_z  # scaled: log Z if each table of scores had the maximum 0
    cdef real* scores  # the input: start and end scores included, -inf in the padding
    cdef real* alpha
    cdef real* marginals
    cdef real* right  # scaled: p(i at t - 1, j at t) = alpha[t - 1][i] * factors[i][j] * right[t][j]
    cdef real* norms  # one per token
    cdef real* pairs  # label × label
    cdef real* spare  # three rows
    cdef int32_t* sole_ways  # per token: the one label before it that Viterbi's bound left, or -1

    def __init__(self, TransitionTables transitions, Py_ssize_t longest, SparseRows edges, bint for_marginals):
        cdef Py_ssize_t size = longest * transitions.width
        self.transitions, self.n_labels, self.width = transitions, transitions.n_labels, transitions.width
        self.edges, self.arena = edges, Arena()
        self.scores, self.alpha = self.arena.reals(size), self.arena.reals(size)
        self.pairs, self.spare = self.arena.reals(self.n_labels * self.width), self.arena.reals(3 * self.width)
        self.sole_ways = <int32_t*> self.arena.take(longest, sizeof(int32_t))
        if for_marginals:
            self.marginals, self.right = self.arena.reals(size), self.arena.reals(size)
            self.norms = self.arena.reals(longest)


cdef inline const real* scores_of_step(Lattice lattice, Py_ssize_t t) noexcept nogil:
    """The [from][to] scores of the step into token t. With edge features they occupy lattice.pairs."""
    if lattice.edges is None:
        return lattice.transitions.scores
    cdef Py_ssize_t token = lattice.first_token + t
    cdef int64_t entry, k
    cdef const int64_t* bounds
    cdef int32_t feature
    cdef real value
    memcpy(lattice.pairs, lattice.transitions.scores, lattice.n_labels * lattice.width * sizeof(real))
    for entry in range(lattice.edges.indptr[token], lattice.edges.indptr[token + 1]):
        feature, value = lattice.edges.ids[entry], value_at(lattice.edges, entry)
        bounds = &lattice.transitions.edge_cells.indptr[feature]
        for k in range(bounds[0], bounds[1]):
            lattice.pairs[lattice.transitions.edge_cells.ids[k]] += value * lattice.transitions.edge_weights[k]
    return lattice.pairs


cdef inline const real* scores_into(Lattice lattice, Py_ssize_t t, Py_ssize_t label) noexcept nogil:
    """The row of scores from each label at t - 1 to `label` at t."""
    if lattice.edges is None:
        return lattice.transitions.scores_into + label * lattice.width
    cdef const real* step = scores_of_step(lattice, t)
    cdef Py_ssize_t i
    fill_row(lattice.spare, -INFINITY, lattice.width)
    for i in range(lattice.n_labels):
        lattice.spare[i] = step[i * lattice.width + label]
    return lattice.spare


cdef double solve(Lattice lattice) noexcept nogil:
    """Return log Z, which is -inf if there is no path.

    If lattice.scaled, all marginals are ready. Otherwise only the last token's are, and each call of
    pair_marginals(), from the last step to the first, adds those of one more.
    """
    cdef double log_z = NAN
    if lattice.edges is None and not always_log_space:
        log_z = scaled_forward_backward(lattice)
    lattice.scaled = isfinite(log_z)
    return log_z if lattice.scaled else log_forward(lattice)


cdef double scaled_forward_backward(Lattice lattice) noexcept nogil:
    """With e = exp(scores - their maximum) and M = transitions.factors:

        alpha[t] = (alpha[t - 1] @ M) * e[t] / sum(alpha[t - 1])
        beta[t]  = M @ b / sum(b),  where b = beta[t + 1] * e[t + 1]

    A step must wait for the one before it. Two things give the processor other work meanwhile: each step
    divides by the sum of the step before, not by its own, and both directions run in one loop.
    Returns log Z, or NaN if the check on underflow at the top of this file fails.
    """
    cdef Py_ssize_t t, u, j, n = lattice.length, n_labels = lattice.n_labels, width = lattice.width
    cdef real* e = lattice.right
    cdef real* alpha = lattice.alpha
    cdef real* beta = lattice.marginals
    cdef real* b = lattice.spare
    cdef const real* factors = lattice.transitions.factors
    cdef const real* factors_into = lattice.transitions.factors_into
    cdef double shifts = (n - 1) * lattice.transitions.shift, log_z = 0, product = 1
    cdef real top, alpha_sum, b_sum

    for t in range(n):
        top = max_of_row(lattice.scores + t * width, width)
        shifts += top
        for j from t * width <= j < (t + 1) * width by LANES:
            store(e + j, load(lattice.scores + j) - splat(top))
    for j from 0 <= j < n * width by LANES:
        store(e + j, exponential(load(e + j)))

    fill_row(beta + (n - 1) * width, 1, width)
    alpha_sum = weigh(alpha, beta + (n - 1) * width, e, 1, width)
    b_sum = weigh(b, beta + (n - 1) * width, e + (n - 1) * width, 1, width)
    for t in range(1, n):
        u = n - 1 - t
        product *= alpha_sum
        if not 1e-200 < product < 1e200:
            log_z += log(product)
            product = 1
        if n_labels * width * sizeof(real) > LARGE_TABLE:
            both_products(alpha + t * width, beta + u * width, alpha + (t - 1) * width, b, factors, n_labels, width)
        else:
            sum_product(alpha + t * width, alpha + (t - 1) * width, factors, n_labels, width)
            sum_product(beta + u * width, b, factors_into, n_labels, width)
        alpha_sum = weigh(alpha + t * width, alpha + t * width, e + t * width, 1 / alpha_sum, width)
        lattice.norms[u] = 1 / b_sum
        b_sum = weigh(b, beta + u * width, e + u * width, lattice.norms[u], width)
    lattice.norms[n - 1] = 1
    lattice.shifted_log_z = log_z + log(product * alpha_sum)
    return shifts + lattice.shifted_log_z if combine_messages(lattice) else NAN


cdef inline real weigh(real* out, const real* message, const real* e, real scale, Py_ssize_t width) noexcept nogil:
    """Set out = message * e * scale + FLOOR, and return its sum."""
    cdef Py_ssize_t j
    cdef vec row, total = splat(0), floor = splat(FLOOR)
    for j from 0 <= j < width by LANES:
        row = load(message + j) * (load(e + j) * splat(scale)) + floor
        store(out + j, row)
        total += row
    return sum_of_lanes(total)


cdef bint combine_messages(Lattice lattice) noexcept nogil:
    """Turn beta (still to be multiplied by its norm) into marginals, and e into `right`, in place."""
    cdef Py_ssize_t t, j, width = lattice.width
    cdef real* alpha = lattice.alpha
    cdef real* beta = lattice.marginals
    cdef real* e = lattice.right
    cdef real overlap, inverse = 0
    cdef vec total, norm, inverse_before
    for t in range(lattice.length):
        total, norm, inverse_before = splat(0), splat(lattice.norms[t]), splat(inverse)
        for j from t * width <= j < (t + 1) * width by LANES:
            store(e + j, load(beta + j) * norm * load(e + j) * inverse_before)
            store(beta + j, load(beta + j) * load(alpha + j))
            total += load(beta + j)
        overlap = sum_of_lanes(total)
        if not overlap * lattice.norms[t] >= MIN_OVERLAP:
            return False
        inverse = 1 / overlap
        scale_row(beta + t * width, beta + t * width, inverse, width)
    return True


cdef double log_forward(Lattice lattice) noexcept nogil:
    """alpha[t][j] = scores[t][j] + log sum_i exp(alpha[t - 1][i] + step[i][j]), less the row's maximum."""
    cdef Py_ssize_t t, j, width = lattice.width
    cdef real* alpha = lattice.alpha
    cdef real* tops = lattice.spare + width
    cdef real* sums = lattice.spare + 2 * width
    cdef double log_z = 0
    cdef real top, total
    for t in range(lattice.length):
        alpha = lattice.alpha + t * width
        memcpy(alpha, lattice.scores + t * width, width * sizeof(real))
        if t:
            exp_of_step(lattice, t, tops, sums)
            for j in range(lattice.n_labels):
                alpha[j] += tops[j] + log(sums[j])
        top = max_of_row(alpha, width)
        if not isfinite(top):
            return top
        log_z += top
        for j from 0 <= j < width by LANES:
            store(alpha + j, load(alpha + j) - splat(top))
    total = exp_of_row(sums, alpha, 0, width)
    if lattice.marginals:
        scale_row(lattice.marginals + (lattice.length - 1) * width, sums, 1 / total, width)
    return log_z + log(total)


cdef void exp_of_step(Lattice lattice, Py_ssize_t t, real* tops, real* sums) noexcept nogil:
    """Set pairs[i][j] = exp(alpha[t - 1][i] + step[i][j] - tops[j]), with its column maxima and sums."""
    cdef Py_ssize_t i, j, width = lattice.width
    cdef const real* before = lattice.alpha + (t - 1) * width
    cdef const real* step = scores_of_step(lattice, t)
    cdef vec top, total, term
    cdef vec lowest = splat(-3.4028234663852886e38 if sizeof(real) == 4 else -1.7976931348623157e308)
    max_sum(tops, before, step, lattice.n_labels, width)
    for j from 0 <= j < width by LANES:
        # An unreachable label has the maximum -inf, and -inf less -inf would be NaN.
        top, total = maximum(load(tops + j), lowest), splat(0)
        for i in range(lattice.n_labels):
            term = exponential(splat(before[i]) + load(step + i * width + j) - top)
            store(lattice.pairs + i * width + j, term)
            total += term
        store(sums + j, total)


cdef void pair_marginals(Lattice lattice, Py_ssize_t t) noexcept nogil:
    """Set lattice.pairs[i][j] = p(i at t - 1, j at t), after solve()."""
    cdef Py_ssize_t i, j, width = lattice.width
    cdef real* pairs = lattice.pairs
    cdef real* before = lattice.marginals + (t - 1) * width
    cdef real* shares = lattice.spare + 2 * width
    cdef vec total
    if lattice.scaled:
        for i in range(lattice.n_labels):
            for j from 0 <= j < width by LANES:
                total = splat(lattice.alpha[(t - 1) * width + i]) * load(lattice.right + t * width + j)
                store(pairs + i * width + j, total * load(lattice.transitions.factors + i * width + j))
        return
    # p(i, j) = p(j) p(i | j), where p(i | j) needs only alpha. This sums to 1 at any scale of scores.
    exp_of_step(lattice, t, lattice.spare + width, shares)
    for j from 0 <= j < width by LANES:
        store(shares + j, load(before + width + j) / maximum(load(shares + j), splat(1)))
    fill_row(before, 0, width)
    for i in range(lattice.n_labels):
        total = splat(0)
        for j from 0 <= j < width by LANES:
            store(pairs + i * width + j, load(pairs + i * width + j) * load(shares + j))
            total += load(pairs + i * width + j)
        before[i] = sum_of_lanes(total)


cdef double viterbi(Lattice lattice, int32_t* path) noexcept nogil:
    """Write the best path and return its score, which is -inf if there is no path.

        alpha[t][j] = scores[t][j] + max_i (alpha[t - 1][i] + step[i][j])

    No back pointers are kept: finding one argmax a token again is cheaper than storing them all.
    """
    cdef Py_ssize_t t, width = lattice.width, last = lattice.length - 1
    cdef real* alpha = lattice.alpha
    cdef bint is_bounded = lattice.edges is None and lattice.n_labels >= MIN_LABELS_TO_BOUND
    scale_row(alpha, lattice.scores, 1, width)
    for t in range(1, lattice.length):
        if is_bounded:
            lattice.sole_ways[t] = bounded_step(lattice.transitions, alpha + t * width, lattice.scores + t * width)
        else:
            lattice.sole_ways[t] = -1
            max_sum(alpha + t * width, alpha + (t - 1) * width, scores_of_step(lattice, t), lattice.n_labels, width)
            add_row(alpha + t * width, lattice.scores + t * width, 1, width)
    fill_row(lattice.spare, 0, width)
    path[last] = argmax_of_sum(lattice, alpha + last * width, lattice.spare)
    trace_back(lattice, path, last)
    return alpha[last * width + path[last]]


cdef inline int32_t bounded_step(TransitionTables transitions, real* alpha, const real* scores) noexcept nogil:
    """Fill a row of alpha from the row before it, reading only the labels that can be the best way into any.

    Every label that is not narrow is reached with at least bar = max_i (before[i] + least_from[i]). So a label
    with before[i] + most_from[i] under that bar wins nowhere. Returns the label that is left, if only one is; else -1.
    """
    cdef Py_ssize_t first, i, j, k, sole_way = -1, n_ways = 0, width = transitions.width
    cdef const real* before = alpha - width
    cdef const real* step = transitions.scores
    cdef real bar = max_of_sum(before, transitions.least_from, width)
    cdef uint64_t ways
    cdef vec so_far
    fill_row(alpha, -INFINITY, width)
    for first from 0 <= first < width by 64:
        ways = sums_at_least(before + first, transitions.most_from + first, bar, width - first)
        while ways:
            i = first + lowest_bit(ways)
            if i >= transitions.n_labels:  # the padding, under a bar of -inf
                break
            so_far, sole_way, n_ways, ways = splat(before[i]), i, n_ways + 1, ways & (ways - 1)
            for j from 0 <= j < width by LANES:
                store(alpha + j, maximum(load(alpha + j), so_far + load(step + i * width + j) + load(scores + j)))
    for k in range(transitions.n_narrow_pairs):
        i, j = transitions.narrow_pairs[2 * k], transitions.narrow_pairs[2 * k + 1]
        alpha[j] = max(alpha[j], before[i] + step[i * width + j] + scores[j])
    return sole_way if n_ways == 1 else -1


cdef void trace_back(Lattice lattice, int32_t* path, Py_ssize_t last) noexcept nogil:
    """Write the best labels before path[last], from the alpha of viterbi()."""
    cdef Py_ssize_t t
    for t in range(last, 0, -1):
        if lattice.sole_ways[t] >= 0 and not lattice.transitions.is_narrow[path[t]]:
            path[t - 1] = lattice.sole_ways[t]
        else:
            path[t - 1] = argmax_of_sum(
                lattice, lattice.alpha + (t - 1) * lattice.width, scores_into(lattice, t, path[t])
            )


cdef inline int32_t argmax_of_sum(Lattice lattice, const real* first, const real* second) noexcept nogil:
    """The lowest label at which the sum is greatest; always a valid label, even among NaN."""
    cdef Py_ssize_t j, width = lattice.width
    cdef real top = max_of_sum(first, second, width)
    cdef uint64_t best
    for j from 0 <= j < width by 64:
        best = sums_at_least(first + j, second + j, top, width - j)
        if best:
            return min(j + lowest_bit(best), lattice.n_labels - 1)
    return 0


cdef inline real max_of_sum(const real* first, const real* second, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec top = splat(-INFINITY)
    for j from 0 <= j < width by LANES:
        top = maximum(load(first + j) + load(second + j), top)
    return max_of_lanes(top)


cdef inline uint64_t sums_at_least(const real* first, const real* second, real bar, Py_ssize_t width) noexcept nogil:
    """Bit j says whether first[j] + second[j] >= bar, for up to 64 labels."""
    cdef Py_ssize_t j, stop = min(width, 64)
    cdef uint64_t bits = 0
    for j from 0 <= j < stop by LANES:
        bits |= lanes_at_least(load(first + j) + load(second + j), splat(bar)) << j
    return bits


cdef double path_score(Lattice lattice, const int32_t* path) noexcept nogil:
    cdef Py_ssize_t t
    cdef double score = lattice.scores[path[0]]
    for t in range(1, lattice.length):
        score += lattice.scores[t * lattice.width + path[t]]
        score += scores_of_step(lattice, t)[path[t - 1] * lattice.width + path[t]]
    return score


cdef void count_steps(Lattice lattice, real weight, real* products, real* steps) noexcept nogil:
    """After solve(), add to `steps`, or to `products`, which are still to be multiplied by the factors."""
    cdef Py_ssize_t t, width = lattice.width
    if lattice.scaled:
        add_outer_products(
            products, lattice.alpha, lattice.right + width, weight, lattice.length - 1, lattice.n_labels, width
        )
        return
    for t in range(lattice.length - 1, 0, -1):
        pair_marginals(lattice, t)
        add_row(steps, lattice.pairs, weight, lattice.n_labels * width)
