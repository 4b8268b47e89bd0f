# The structured SVM's dual, by block-coordinate pairwise Frank-Wolfe (Osokin et al., 2016).
#
# Each sequence shares a mass of C * weight among some paths, at first all on the true one, and
#
#     weights = rates * sum of mass * (features of the truth - features of the path)
#     dual    = sum of mass * cost of the path - sum of weights^2 / rates / 2
#
# A visit moves mass from the sequence's lowest path to the best of all paths, costs included, as far as raises
# the dual most. Only the paths that have mass are kept: no vector of weights for any sequence.
#
# Shapes. A Corner is one path, (length,) labels, with its mass. `costs` is (n_labels, n_labels), by true label.
# Names. PathLearner, list_difference and take_step come from corrections.pxi.

from libc.stdlib cimport free, malloc
from libc.string cimport memcmp

cdef struct Corner:  # followed in memory by its path
    Corner* following
    double mass


cdef inline int32_t* path_of(Corner* corner) noexcept nogil:
    return <int32_t*> (corner + 1)


@cython.final
cdef class FrankWolfe(PathLearner):
    cdef double C
    cdef Corner** corners  # a list for each sequence; empty until its first mistake
    cdef Py_ssize_t n_lists
    cdef readonly double total_cost  # the first term of the dual
    cdef readonly bint out_of_memory

    def __init__(self, layout, sequences, weights, lags, rates, double C):
        PathLearner.__init__(self, layout, sequences, weights, lags, rates)
        self.corners = <Corner**> malloc(self.examples.n_sequences * sizeof(Corner*))
        if self.corners == NULL:
            raise MemoryError("The SVM's lists of paths are too large for the memory left.")
        self.C, self.n_lists = C, self.examples.n_sequences
        memset(self.corners, 0, self.n_lists * sizeof(Corner*))

    def __dealloc__(self):
        cdef Py_ssize_t s
        for s in range(self.n_lists):
            while self.corners[s]:
                drop_corner(&self.corners[s])
        free(self.corners)

    cdef double loss_of_lattice(self, Py_ssize_t s) noexcept nogil:
        return lead_over_truth(self, self.best) if isfinite(viterbi(self.lattice, self.best)) else NAN

    cdef double learn(self, Py_ssize_t s) noexcept nogil:
        cdef double weight = self.examples.sample_weight[s]
        self.score(s, &self.weights[0])
        cdef double hinge = self.loss_of_lattice(s)
        if hinge > 0 and self.corners[s] == NULL:
            self.add_mass(s, true_path(self), self.C * weight)
        if self.corners[s] and isfinite(hinge):
            self.move_mass(s, hinge)
        return weight * hinge

    cdef void move_mass(self, Py_ssize_t s, double hinge) noexcept nogil:
        cdef Corner** link = &self.corners[s]
        cdef Corner** lowest = link
        cdef double lead, least = INFINITY, gain, mass
        while link[0]:
            lead = lead_over_truth(self, path_of(link[0]))
            if lead < least:
                least, lowest = lead, link
            link = &link[0].following
        if not hinge > least:
            return
        list_difference(self, s, path_of(lowest[0]), self.best)
        gain = gain_of_unit_step(self)
        mass = (hinge - least) / gain if hinge - least < gain * lowest[0].mass else lowest[0].mass
        take_step(self, mass)
        self.total_cost += mass * (self.cost_of(self.best) - self.cost_of(path_of(lowest[0])))
        lowest[0].mass -= mass
        if lowest[0].mass <= 0:
            drop_corner(lowest)
        self.add_mass(s, self.best, mass)

    cdef void add_mass(self, Py_ssize_t s, const int32_t* path, double mass) noexcept nogil:
        cdef size_t n_bytes = self.lattice.length * sizeof(int32_t)
        cdef Corner* corner = self.corners[s]
        while corner and memcmp(path_of(corner), path, n_bytes):
            corner = corner.following
        if corner == NULL:
            corner = <Corner*> malloc(sizeof(Corner) + n_bytes)
            if corner == NULL:
                self.out_of_memory = True
                return
            memcpy(path_of(corner), path, n_bytes)
            corner.following, corner.mass = self.corners[s], 0
            self.corners[s] = corner
        corner.mass += mass

    cdef double cost_of(self, const int32_t* path) noexcept nogil:
        cdef const int32_t* truth = true_path(self)
        cdef Py_ssize_t t
        cdef double cost = 0
        for t in range(self.lattice.length):
            cost += self.examples.costs[truth[t], path[t]]
        return cost


cdef void drop_corner(Corner** link) noexcept nogil:
    cdef Corner* corner = link[0]
    link[0] = corner.following
    free(corner)
