"""The text of tagged tokens."""

from cpython.unicode cimport PyUnicode_Substring
from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int32_t

cimport cython

cdef enum:
    PIECES_AT_ONCE = 1024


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
    cdef list pieces = []
    cdef Py_ssize_t start, end
    cdef str text
    for text in row_texts:
        start = 0
        for end in range(len(text)):
            if text[end] != "\n":
                continue
            pieces.append(PyUnicode_Substring(text, start, end))
            pieces.append("\t")
            pieces.append(next(cells))
            pieces.append("\n")
            start = end + 1
            if len(pieces) >= PIECES_AT_ONCE:
                yield "".join(pieces)
                pieces = []
        pieces.append("\n")
    if pieces:
        yield "".join(pieces)
