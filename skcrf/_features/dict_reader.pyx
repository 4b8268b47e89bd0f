"""Walk feature dicts into sparse rows, making no Python object on the way."""

cimport cython
from cpython.dict cimport PyDict_CheckExact, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_Check
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memmove

from skcrf._utils.buffer cimport Buffer, claim, put_bytes, put_double, put_int32, put_int64, put_text
from skcrf._core.vocabulary cimport Vocabulary, find_name, find_or_add_name, hash_name, prefetch

import numbers
from collections.abc import Mapping, Set
from decimal import Decimal

import numpy as np

from skcrf._core.rows import Rows
from skcrf._utils import PLACE, InputError, InputTypeError, as_native, describe, is_foreign, is_missing

cdef enum:
    MAX_NESTING = 100
    # Names are queued, so that the hash slots of many can be prefetched together.
    QUEUE_LENGTH = 64

cdef object NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)


cdef struct QueuedName:
    Py_ssize_t start, length  # of the name; the length is -1 at the end of a token
    double value
    uint32_t hash


@cython.final
cdef class DictReader:
    """Reads sequences of tokens, each a dict of features or a list of feature names.

    A name is looked up in `vocabulary`, and added if it is `growing`. Without a vocabulary it is hashed
    to one of `n_hashed` columns. Dense vectors are gathered in `vectors`, as key: (tokens, arrays).
    """

    cdef Vocabulary vocabulary
    cdef uint32_t n_hashed
    cdef bint growing, keep_zeros, all_ones
    cdef Buffer names, queue, offsets, indptr, indices, values
    cdef public Py_ssize_t sequence  # the number of the next one, for messages
    cdef Py_ssize_t token, n_tokens
    cdef readonly dict vectors

    def __init__(self, Vocabulary vocabulary, uint32_t n_hashed, bint growing, bint keep_zeros):
        if vocabulary is None and n_hashed == 0:
            raise ValueError("A reader needs a vocabulary or a number of columns.")
        self.vocabulary, self.n_hashed, self.growing, self.keep_zeros = vocabulary, n_hashed, growing, keep_zeros
        self.names, self.queue, self.offsets = Buffer(), Buffer(), Buffer()
        self.indptr, self.indices, self.values = Buffer(), Buffer(), Buffer()
        self.all_ones, self.vectors = True, {}
        put_int64(self.offsets, 0)
        put_int64(self.indptr, 0)
        if vocabulary is not None:
            vocabulary.index()

    def read(self, sequence):
        """Append one sequence."""
        self.token = 0
        for token in sequence:
            if PyDict_CheckExact(token):
                self.read_dict(token, 0, 0, 0)
            else:
                self.read_other_token(token)
            (<QueuedName*> claim(self.queue, sizeof(QueuedName)))[0] = QueuedName(0, -1, 0, 0)
            if self.queue.size >= <Py_ssize_t> (QUEUE_LENGTH * sizeof(QueuedName)):
                self.flush_queue()
            self.token += 1
            self.n_tokens += 1
        put_int64(self.offsets, self.n_tokens)
        self.sequence += 1

    def finish(self):
        """The offsets of the sequences, and the sparse row of each token."""
        self.flush_queue()
        values = None if self.all_ones else self.values.release(np.float64)
        rows = Rows(self.indptr.release(np.int64), self.indices.release(np.int32), values)
        return self.offsets.release(np.int64), rows

    cdef int read_other_token(self, token) except -1:
        if isinstance(token, Mapping):
            return self.read_dict(dict(token), 0, 0, 0)
        if isinstance(token, (list, Set)) or isinstance(token, np.ndarray) and token.ndim == 1:
            return self.read_names(token, 0, 0)
        if is_foreign(token):
            return self.read_other_token(as_native(token))
        raise self.error(
            InputTypeError,
            f"A token must be a dict of features or a list of feature names, but {PLACE} is {describe(token)}.",
            "For raw words or tuples of columns, put a TemplateVectorizer before the estimator. For a single "
            "sequence, pass [sequence].",
        )

    cdef int read_dict(self, object features, Py_ssize_t prefix, Py_ssize_t prefix_length, int depth) except -1:
        """Names start with the `prefix_length` bytes at `prefix` in `self.names`."""
        cdef Py_ssize_t start, position = 0
        cdef PyObject* key
        cdef PyObject* item
        while PyDict_Next(features, &position, &key, &item):
            value = <object> item
            if value is None or (value is False and not self.keep_zeros):
                continue
            start = self.begin_name(prefix, prefix_length)
            self.put_part(<object> key)
            if PyUnicode_Check(value):
                claim(self.names, 1)[0] = b":"
                put_text(self.names, value)
                self.enqueue(start, 1)
            elif value is True or value is False:
                self.enqueue(start, value is True)
            elif PyFloat_CheckExact(value):
                self.enqueue(start, PyFloat_AS_DOUBLE(value))
            else:
                self.read_other_value(value, start, depth)
        return 0

    cdef int read_other_value(self, value, Py_ssize_t start, int depth) except -1:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, int) or isinstance(value, NUMBER_TYPES):
            try:
                return self.enqueue(start, float(value))
            except OverflowError:
                return self.enqueue(start, np.inf)
        if isinstance(value, (list, tuple, np.ndarray)) and len(value) and not isinstance(value[0], (str, bytes)):
            return self.read_vector(value, start)
        if not isinstance(value, (str, bytes, Mapping, list, tuple, Set, np.ndarray)):
            if is_foreign(value):
                value = as_native(value)
                return 0 if value is None else self.read_other_value(value, start, depth)
            raise self.error(
                InputError if is_missing(value) else InputTypeError,
                f"The feature {self.name_from(start)!r} at {PLACE} is {describe(value)}.",
                "A value must be a string, a number, None, a dict, or a list of strings or of numbers.",
            )
        claim(self.names, 1)[0] = b":"
        if isinstance(value, (str, bytes)):
            self.put_part(value)
            return self.enqueue(start, 1)
        if not isinstance(value, Mapping):
            return self.read_names(value, start, self.names.size - start)
        if depth == MAX_NESTING:
            raise self.error(InputError, f"The dicts at {PLACE} are nested more than {MAX_NESTING} deep.")
        return self.read_dict(dict(value), start, self.names.size - start, depth + 1)

    cdef int read_names(self, names, Py_ssize_t prefix, Py_ssize_t prefix_length) except -1:
        cdef Py_ssize_t start
        # A set's order changes from run to run, and would change the order of the columns with it.
        for name in sorted(names, key=repr) if type(names) is not list and isinstance(names, Set) else names:
            start = self.begin_name(prefix, prefix_length)
            self.put_part(name)
            self.enqueue(start, 1)
        return 0

    cdef int read_vector(self, value, Py_ssize_t start) except -1:
        key = self.name_from(start)
        try:
            vector = np.asarray(as_native(value))
        except ValueError:
            vector = None
        if vector is None or vector.ndim != 1 or vector.dtype.kind not in "biuf":
            rule = "A list must be flat, and hold only strings or only numbers."
            raise self.error(InputTypeError, f"The feature {key!r} at {PLACE} is {describe(value)}.", rule)
        tokens, arrays = self.vectors.setdefault(key, ([], []))
        if arrays and len(vector) != len(arrays[0]):
            cause = f"The vector {key!r} has {len(vector)} values at {PLACE}, but {len(arrays[0])} before."
            raise self.error(InputError, cause)
        tokens.append(self.n_tokens)
        arrays.append(vector.copy())  # a generator may fill the same array again
        return 0

    cdef inline Py_ssize_t begin_name(self, Py_ssize_t prefix, Py_ssize_t prefix_length) except -1:
        cdef char* copy
        if prefix_length:
            copy = claim(self.names, prefix_length)
            memmove(copy, self.names.data + prefix, prefix_length)
        return self.names.size - prefix_length

    cdef inline int put_part(self, part) except -1:
        if PyUnicode_Check(part):
            return put_text(self.names, part)
        if not isinstance(part, bytes):
            cause = f"A feature name must be a string, but one at {PLACE} is {describe(part)}."
            raise self.error(InputTypeError, cause)
        try:
            part.decode()
        except UnicodeDecodeError:
            cause = f"The bytes {part!r} at {PLACE} are not UTF-8."
            raise self.error(InputError, cause, "Decode them first.") from None
        return put_bytes(self.names, <bytes> part, len(part))

    cdef inline int enqueue(self, Py_ssize_t start, double value) except -1:
        """Queue the name that runs from `start` to the end of `self.names`."""
        if value != 1 and not isfinite(value):
            cause = f"Feature values must be finite, not NaN or infinite, but {self.name_from(start)!r} is {value}"
            raise self.error(InputError, f"{cause} at {PLACE}.")
        (<QueuedName*> claim(self.queue, sizeof(QueuedName)))[0] = QueuedName(start, self.names.size - start, value, 0)
        return 0

    cdef int flush_queue(self) except -1:
        cdef QueuedName* entry
        cdef const char* name
        cdef int32_t column
        cdef size_t i, n_queued = self.queue.size // sizeof(QueuedName)
        for i in range(n_queued):
            entry = <QueuedName*> self.queue.data + i
            entry.hash = hash_name(self.names.data + entry.start, max(entry.length, 0))
            if self.vocabulary is not None:
                prefetch(self.vocabulary.slots + (entry.hash & self.vocabulary.slot_mask))
        for i in range(n_queued):
            entry = <QueuedName*> self.queue.data + i
            if entry.length < 0:
                put_int64(self.indptr, self.indices.size // 4)
                continue
            name = self.names.data + entry.start
            if self.vocabulary is None:
                column = entry.hash % self.n_hashed
            elif self.growing:
                column = find_or_add_name(self.vocabulary, name, entry.length, entry.hash)
            else:
                column = find_name(self.vocabulary, name, entry.length, entry.hash)
            if column >= 0:
                self.put_entry(column, entry.value)
        self.queue.size = self.names.size = 0
        return 0

    cdef inline int put_entry(self, int32_t column, double value) except -1:
        if self.all_ones and value != 1:
            self.all_ones = False
            while self.values.size < 2 * self.indices.size:
                put_double(self.values, 1)
        if not self.all_ones:
            put_double(self.values, value)
        return put_int32(self.indices, column)

    cdef str name_from(self, Py_ssize_t start):
        return self.names.data[start:self.names.size].decode("utf-8", "surrogatepass")

    cdef object error(self, kind, str cause, str hint=""):
        return kind(cause, self.sequence, self.token, hint=hint)
