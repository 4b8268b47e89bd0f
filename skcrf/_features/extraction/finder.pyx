"""Feature names to columns, a batch at a time."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from skcrf._utils.buffer cimport Buffer, claim
from skcrf._matrix.vocabulary cimport Vocabulary, find_name, find_or_add_name, hash_name, prefetch


cdef struct Request:
    Py_ssize_t start, length
    uint32_t hash
    int32_t column


@cython.final
cdef class ColumnFinder:
    """Looks names up in `vocabulary`, and adds them if it is `growing`; or hashes them to `n_hashed`.

    A look-up waits for memory three times: for the slot, the bounds and the text. So `ask` only promises
    a column, and `settle` does each of those waits for all requests at once.
    """

    def __init__(self, Vocabulary vocabulary, uint32_t n_hashed, bint growing):
        if vocabulary is None and n_hashed == 0:
            raise ValueError("Finding columns needs a vocabulary or a number of columns.")
        self.vocabulary, self.n_hashed, self.growing = vocabulary, n_hashed, growing
        self.names, self.requests, self.promised_places = Buffer(), Buffer(), Buffer()
        if vocabulary is not None:
            vocabulary.index()

    cdef int32_t ask(self, Py_ssize_t start) except? UNKNOWN:
        """The column, or a promise, of the name that has been written to `names` from `start` on."""
        cdef Py_ssize_t length = self.names.size - start
        cdef uint32_t hash = hash_name(self.names.data + start, length)
        if self.vocabulary is None:
            self.names.size = start
            return hash % self.n_hashed
        prefetch(self.vocabulary.slots + (hash & self.vocabulary.slot_mask))
        (<Request*> claim(self.requests, sizeof(Request)))[0] = Request(start, length, hash, ABSENT)
        return FIRST_PROMISE + 1 - <int32_t> (self.requests.size // sizeof(Request))

    cdef int settle(self) except -1:
        cdef Request* requests = <Request*> self.requests.data
        cdef int32_t** places = <int32_t**> self.promised_places.data
        cdef size_t i, n_requests = self.requests.size // sizeof(Request)
        cdef const char* name
        cdef Request* request
        if not n_requests:
            return 0
        fetch_ahead(self.vocabulary, requests, n_requests)
        for i in range(n_requests):
            request = requests + i
            name = self.names.data + request.start
            if self.growing:
                request.column = find_or_add_name(self.vocabulary, name, request.length, request.hash)
            elif request.column != ABSENT:
                request.column = find_name(self.vocabulary, name, request.length, request.hash)
        for i in range(self.promised_places.size // sizeof(places[0])):
            if places[i][0] <= FIRST_PROMISE:  # a place may have been written again
                places[i][0] = requests[FIRST_PROMISE - places[i][0]].column
        self.names.size = self.requests.size = self.promised_places.size = 0
        return 0


cdef inline void fetch_ahead(Vocabulary vocabulary, Request* requests, size_t n_requests) noexcept:
    """Give each request the first column with its hash, or ABSENT, and fetch that column's name."""
    cdef const int64_t* bounds = <const int64_t*> vocabulary.bounds.data
    cdef size_t i, place
    for i in range(n_requests):
        place = requests[i].hash & vocabulary.slot_mask
        while vocabulary.slots[place].column >= 0 and vocabulary.slots[place].hash != requests[i].hash:
            place = (place + 1) & vocabulary.slot_mask
        requests[i].column = vocabulary.slots[place].column
        prefetch(bounds + max(requests[i].column, 0))
    for i in range(n_requests):
        prefetch(vocabulary.text.data + bounds[max(requests[i].column, 0)])
