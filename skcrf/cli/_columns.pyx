"""The text of tagged tokens."""

from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData
from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int32_t

cimport cython

from skcrf._utils.buffer cimport Buffer, claim

cdef enum:
    BYTES_AT_ONCE = 1 << 14


cdef str six_decimals(double probability):
    """As Python formats it, which is left to do so wherever the product's rounding could matter."""
    cdef double scaled = probability * 1e6, nearest = rint(scaled)
    if signbit(probability) or not (nearest <= 1e6 and fabs(scaled - nearest) < 0.499999):
        return format(probability, ".6f")
    cdef char[8] text
    cdef int place, rest = <int> nearest
    for place in range(7, 1, -1):
        text[place], rest = c"0" + rest % 10, rest // 10
    text[0], text[1] = c"0" + rest, c"."
    return text[:8].decode("ascii")


@cython.boundscheck(True)
def added_cells(list names not None, const int32_t[:] ids, const double[:] confidences, const double[:, :] marginals):
    """For each token its label, then any confidence, then any marginals, with tabs between them."""
    cdef Py_ssize_t token, label
    cdef list pieces, starts = [] if marginals is None else [f"\t{name}/" for name in names]
    for token in range(ids.shape[0]):
        name = names[ids[token]]
        if confidences is None and marginals is None:
            yield name
            continue
        pieces = [name] if confidences is None else [name, "\t", six_decimals(confidences[token])]
        for label in range(len(starts)):
            pieces.append(starts[label])
            pieces.append(six_decimals(marginals[token, label]))
        yield "".join(pieces)


def column_text(row_texts, cells):
    """In parts of bounded size: each row, a tab and the next of `cells`, and a blank line after each sequence."""
    cdef Buffer part = Buffer()
    cdef Py_ssize_t start
    cdef str text
    for text in row_texts:
        start = 0
        while start < len(text):
            start = put_line(part, text, start, <str?> next(cells))
            if part.size >= BYTES_AT_ONCE:
                yield emptied(part)
        (<Py_UCS4*> claim(part, 4))[0] = "\n"
    if part.size:
        yield emptied(part)


cdef Py_ssize_t put_line(Buffer part, str text, Py_ssize_t start, str added) except -1:
    """Write the row at `start` with its added cells, and return where the next row starts."""
    cdef Py_ssize_t i, end = start, length = len(text), n_added = len(added)
    while end < length and text[end] != "\n":
        end += 1
    cdef Py_UCS4* line = <Py_UCS4*> claim(part, 4 * (end - start + n_added + 2))
    for i in range(end - start):
        line[i] = text[start + i]
    line += end - start
    line[0], line[n_added + 1] = "\t", "\n"
    for i in range(n_added):
        line[i + 1] = added[i]
    return end + 1


cdef str emptied(Buffer part):
    text = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, part.data, part.size // 4)
    part.size = 0
    return text
