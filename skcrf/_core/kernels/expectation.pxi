# The E-step of Baum-Welch: how often a hidden Markov model expects each move and emission.
#
# Shapes. `moves` is (n_labels + 2, width) and `emissions` (n_symbols, width).
# Names. Decoder comes from decoding.pxi; solve and count_steps from _inference.pyx.
# Source. Rabiner (1989), A Tutorial on Hidden Markov Models, section III.C.


def add_expected_counts(
    Decoder decoder not None, const double[::1] sample_weight, real[:, ::1] moves, real[:, ::1] emissions
):
    """Return log Z of each sequence, and add its weighted counts to tables of padded rows.

    `moves` has a row for the moves from each label, then one for starts and one for ends. `emissions` has
    a row for each feature of the decoder.
    """
    cdef Lattice lattice = Lattice(decoder.weights.transitions, decoder.longest, None, True)
    cdef Py_ssize_t s, k, n_labels = lattice.n_labels, width = lattice.width
    cdef real* products = lattice.arena.reals(n_labels * width)
    cdef real* steps = &moves[0, 0]
    cdef unsigned mode
    result = np.zeros(decoder.n_sequences)
    cdef double[::1] totals = result
    with nogil:
        mode = flush_subnormals()
        fill_row(products, 0, n_labels * width)
        for s in range(decoder.n_sequences):
            if not decoder.prepare(lattice, s, &totals[s]):
                continue
            totals[s] = solve(lattice)
            if not isfinite(totals[s]):
                continue
            count_steps(lattice, sample_weight[s], products, steps)
            if sample_weight[s] != 1:
                scale_row(lattice.marginals, lattice.marginals, sample_weight[s], lattice.length * width)
            add_row(&moves[n_labels, 0], lattice.marginals, 1, width)
            add_row(&moves[n_labels + 1, 0], lattice.marginals + (lattice.length - 1) * width, 1, width)
            scatter_rows(
                &emissions[0, 0], lattice.marginals, width, &decoder.state.features.indptr[lattice.first_token],
                decoder.state.features.ids, NULL, lattice.length, 0,
            )
        for k in range(n_labels * width):
            steps[k] += products[k] * lattice.transitions.factors[k]
        restore_subnormals(mode)
    return result
