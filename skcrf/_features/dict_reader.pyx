"""Walk feature dicts into sparse rows, making no Python object on the way."""

cimport cython
from cpython.dict cimport PyDict_CheckExact, PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_Check, PyUnicode_CheckExact, PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memmove

from skcrf._utils.buffer cimport Buffer, claim, put_bytes, put_double, put_int64, put_text
from skcrf._core.vocabulary cimport Name, Vocabulary, hash_name, prefetch

cdef extern from "Python.h":
    ctypedef struct PyASCIIObject:
        pass
    PyObject* Py_True
    PyObject* Py_False
    bint PyUnicode_IS_COMPACT_ASCII(object text)

import numbers
from collections.abc import Mapping, Set
from contextlib import contextmanager
from decimal import Decimal

import numpy as np

from skcrf._core.rows import Rows
from skcrf._utils import PLACE, InputError, InputTypeError, as_native, describe, is_foreign, is_missing

cdef enum:
    MAX_NESTING = 100
    # Names are queued and looked up together: so few that they stay in the cache, or enough to wake a thread for.
    SHORT_QUEUE = 512
    LONG_QUEUE = 16384
    SHORT_TEXT = 32  # bytes
    FETCH_AHEAD = 256  # bytes

cdef object INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64), FLOAT64 = np.dtype(np.float64)
cdef object frombuffer = np.frombuffer
cdef object NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)


@cython.final
cdef class LookupThread:
    """A thread that looks one queue of names up, without the GIL, while the reader fills the next.

    Executors take the GIL for each task, and the reader hardly ever lets go of it. So this waits on plain locks.
    """

    cdef Vocabulary vocabulary
    cdef Buffer names, queue
    cdef int32_t* columns  # where the results go; NULL ends the thread
    cdef cython.pythread_type_lock has_work, is_idle  # each is unlocked while its name is true

    def __init__(self, Vocabulary vocabulary):
        self.vocabulary, self.names, self.queue = vocabulary, Buffer(), Buffer()
        self.has_work.acquire()

    def run(self):
        cdef Py_ssize_t count
        with nogil:
            self.has_work.acquire()
            while self.columns != NULL:
                count = self.queue.size // sizeof(Name)
                self.vocabulary.find_many(self.names.data, <Name*> self.queue.data, count, self.columns, True)
                self.is_idle.release()
                self.has_work.acquire()
            self.is_idle.release()

    cdef void wait(self) noexcept:
        self.is_idle.acquire()
        self.is_idle.release()

    cdef void give(self, int32_t* columns) noexcept:
        self.is_idle.acquire()
        self.columns = columns
        self.has_work.release()


@cython.final
cdef class DictReader:
    """Reads sequences of tokens, each a dict of features or a list of feature names.

    A name is looked up in `vocabulary`, and added if it is `growing`. Without a vocabulary it is hashed
    to one of `n_hashed` columns. Dense vectors are gathered in `vectors`, as key: (tokens, arrays).
    With `takes_tuples` a tuple is a list of names too, as in python-crfsuite. Elsewhere it is a token's columns.
    """

    cdef Vocabulary vocabulary
    cdef uint32_t n_hashed
    cdef bint growing, keep_zeros, takes_tuples, all_ones
    cdef Buffer names, queue, offsets, indptr, indices, values  # `indptr` and `values` include the queued names
    cdef LookupThread helper
    cdef public Py_ssize_t sequence  # the number of the next one, for messages
    cdef readonly Py_ssize_t token  # how many tokens of the latest sequence were read
    cdef Py_ssize_t n_tokens, n_flushed_tokens
    cdef readonly dict vectors

    def __init__(
        self, Vocabulary vocabulary, uint32_t n_hashed, bint growing, bint keep_zeros, bint takes_tuples=False
    ):
        if vocabulary is None and n_hashed == 0:
            raise ValueError("A reader needs a vocabulary or a number of columns.")
        self.vocabulary, self.n_hashed, self.growing, self.keep_zeros = vocabulary, n_hashed, growing, keep_zeros
        self.names, self.queue, self.offsets = Buffer(), Buffer(), Buffer()
        self.indptr, self.indices, self.values = Buffer(), Buffer(), Buffer()
        self.takes_tuples, self.vectors = takes_tuples, {}
        self.start_rows()
        if vocabulary is not None:
            vocabulary.index()

    cpdef read(self, sequence):
        """Append one sequence."""
        cdef size_t most = sizeof(Name) * (SHORT_QUEUE if self.helper is None else LONG_QUEUE)
        self.token = 0
        for token in sequence:
            if PyDict_CheckExact(token):
                prefetch(<char*> <PyObject*> token + FETCH_AHEAD)
                self.read_dict(token, 0, 0, 0)
            elif type(token) is list or (self.takes_tuples and isinstance(token, tuple)):
                self.read_names(token, 0, 0)
            else:
                self.read_other_token(token)
            put_int64(self.indptr, self.n_entries())
            self.token += 1
            self.n_tokens += 1
            if <size_t> self.queue.size >= most:
                self.flush_queue()
                PyErr_CheckSignals()
        put_int64(self.offsets, self.n_tokens)
        self.sequence += 1

    @contextmanager
    def on_threads(self, n_threads):
        """With more than one, a second thread grows the vocabulary, in the same order. Nothing else may use it."""
        if n_threads < 2 or self.vocabulary is None or not self.growing:
            yield
            return
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        cdef LookupThread helper = LookupThread(self.vocabulary)
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(helper.run)
                self.helper = helper
                yield
            finally:
                self.helper = None
                helper.give(NULL)

    cpdef tuple finish(self):
        """The offsets of the sequences, and the sparse row of each token. The rows start again empty."""
        cdef Py_ssize_t n_ones = 0
        self.flush_queue()
        if self.helper is not None:
            self.helper.wait()
        while 8 * n_ones < self.values.size and (<double*> self.values.data)[n_ones] == 1:
            n_ones += 1
        values = None if 8 * n_ones == self.values.size else as_array(self.values, FLOAT64)
        rows = as_array(self.indptr, INT64), as_array(self.indices, INT32), values
        offsets = as_array(self.offsets, INT64)
        self.start_rows()
        return offsets, tuple.__new__(Rows, rows)

    cdef int start_rows(self) except -1:
        self.offsets.size = self.indptr.size = self.indices.size = self.values.size = 0
        self.all_ones, self.n_tokens, self.n_flushed_tokens = True, 0, 0
        put_int64(self.offsets, 0)
        return put_int64(self.indptr, 0)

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
        cdef Buffer names = self.names
        while PyDict_Next(features, &position, &key, &item):
            # Python puts objects of one size side by side, so those of the next tokens tend to follow.
            prefetch(<char*> key + FETCH_AHEAD)
            prefetch(<char*> item + FETCH_AHEAD)
            if not prefix_length and is_short_text(<object> key):
                if is_short_text(<object> item):
                    self.enqueue(put_short_name(names, key, item), 1)
                    continue
                if (item == Py_True) | (item == Py_False):  # one branch, since the value is hard to predict
                    if self.keep_zeros or item == Py_True:
                        self.enqueue(put_short_name(names, key, NULL), item == Py_True)
                    continue
            value = <object> item
            if value is None or (value is False and not self.keep_zeros):
                continue
            start = self.begin_name(prefix, prefix_length)
            self.put_part(<object> key)
            if PyUnicode_Check(value):
                claim(names, 1)[0] = b":"
                put_text(names, value)
                self.enqueue(start, 1)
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
            if not prefix_length and is_short_text(name):
                start = put_short_name(self.names, <PyObject*> name, NULL)
            else:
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
        return put_text(self.names, part) if PyUnicode_Check(part) else self.put_other_part(part)

    cdef int put_other_part(self, part) except -1:
        if not isinstance(part, bytes):
            if is_foreign(part):
                return self.put_part(as_native(part))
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
        if not self.all_ones or value != 1:
            if self.all_ones or not isfinite(value):
                self.check_value(start, value)
            put_double(self.values, value)
        (<Name*> claim(self.queue, sizeof(Name)))[0] = Name(start, self.names.size - start)
        return 0

    cdef int check_value(self, Py_ssize_t start, double value) except -1:
        """Refuse a value that is not finite. At the first that is not 1, write out the ones before it."""
        if not isfinite(value):
            cause = f"Feature values must be finite, not NaN or infinite, but {self.name_from(start)!r} is {value}"
            raise self.error(InputError, f"{cause} at {PLACE}.")
        while self.values.size < 8 * self.n_entries():
            put_double(self.values, 1)
        self.all_ones = False
        return 0

    cdef inline Py_ssize_t n_entries(self) noexcept:
        return self.indices.size // 4 + self.queue.size // sizeof(Name)

    cdef int flush_queue(self) except -1:
        cdef const Name* queue = <Name*> self.queue.data
        cdef Py_ssize_t i, count = self.queue.size // sizeof(Name)
        if self.helper is not None:
            self.helper.wait()  # before the memory that it writes to can move
        if self.growing and self.vocabulary is not None:
            self.vocabulary.reserve(count, self.names.size)
        # From here on nothing fails, so a reader that was interrupted can still finish.
        cdef int32_t* columns = <int32_t*> claim(self.indices, 4 * count)
        if self.vocabulary is None:
            for i in range(count):
                columns[i] = hash_name(self.names.data + queue[i].start, queue[i].length) % self.n_hashed
        elif self.helper is not None:
            self.names, self.helper.names = self.helper.names, self.names
            self.queue, self.helper.queue = self.helper.queue, self.queue
            self.helper.give(columns)
        else:
            self.vocabulary.find_many(self.names.data, queue, count, columns, self.growing)
            if not self.growing:
                self.drop_unknown()
        self.queue.size = self.names.size = 0
        return 0

    cdef void drop_unknown(self) noexcept:
        """Remove the entries without a column from the tokens that were read since the last call."""
        cdef int64_t* indptr = <int64_t*> self.indptr.data
        cdef int32_t* columns = <int32_t*> self.indices.data
        cdef double* values = NULL if self.all_ones else <double*> self.values.data
        cdef int64_t token, entry = indptr[self.n_flushed_tokens], n_kept = entry
        for token in range(self.n_flushed_tokens + 1, self.n_tokens + 1):
            while entry < indptr[token]:
                columns[n_kept] = columns[entry]
                if values:
                    values[n_kept] = values[entry]
                n_kept += columns[entry] >= 0
                entry += 1
            indptr[token] = n_kept
        self.indices.size, self.values.size = 4 * n_kept, 8 * n_kept if values else 0
        self.n_flushed_tokens = self.n_tokens

    cdef str name_from(self, Py_ssize_t start):
        return self.names.data[start:self.names.size].decode("utf-8", "surrogatepass")

    cdef object error(self, kind, str cause, str hint=""):
        return kind(cause, self.sequence, self.token, hint=hint)


cdef DictReader idle_reader = None


def read_sequence(Vocabulary vocabulary not None, sequence):
    """The offsets and rows of one sequence to tag, read as python-crfsuite reads it; None if it has vectors.

    Making a reader takes as long as reading a few tokens. So one is kept, and a call takes it for its own.
    """
    global idle_reader
    cdef DictReader reader = idle_reader
    idle_reader = None
    if reader is None:
        reader = DictReader(vocabulary, 0, False, False, True)
    reader.vocabulary, reader.sequence = vocabulary, 0
    vocabulary.index()
    reader.read(sequence)
    if reader.vectors:
        return None
    result = reader.finish()
    reader.vocabulary, idle_reader = None, reader
    return result


cdef object as_array(Buffer buffer, dtype):
    """A small buffer is quicker to copy than to hand over."""
    if not 0 < buffer.size < 4096:
        return buffer.release(dtype)
    return frombuffer(<bytearray> buffer.data[:buffer.size], dtype)


cdef inline bint is_short_text(value) noexcept:
    """Whether this is an ASCII str whose last SHORT_TEXT bytes, counting its header, hold all of its text."""
    return (
        sizeof(PyASCIIObject) >= SHORT_TEXT and PyUnicode_CheckExact(value) and PyUnicode_IS_COMPACT_ASCII(value)
        and PyUnicode_GET_LENGTH(value) <= SHORT_TEXT
    )


cdef inline Py_ssize_t put_short_name(Buffer names, PyObject* key, PyObject* value) except -1:
    """Append "key:value", or the key alone, after a gap. Return where it starts.

    A copy of fixed size needs no call or branch. Each ends where its text ends, so the name is written from the
    back, and the surplus falls in the gap.
    """
    cdef Py_ssize_t n_key = PyUnicode_GET_LENGTH(<object> key)
    cdef Py_ssize_t n_rest = 0 if value == NULL else 1 + PyUnicode_GET_LENGTH(<object> value)
    cdef char* out = claim(names, SHORT_TEXT + n_rest)
    if value != NULL:
        memcpy(out + n_rest, <char*> PyUnicode_DATA(<object> value) + n_rest - 1 - SHORT_TEXT, SHORT_TEXT)
        out[SHORT_TEXT] = b":"
    memcpy(out, <char*> PyUnicode_DATA(<object> key) + n_key - SHORT_TEXT, SHORT_TEXT)
    return names.size - n_rest - n_key
