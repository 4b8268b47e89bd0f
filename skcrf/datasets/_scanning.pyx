"""The loops over every token in reading column files, and in writing tagged ones.

A row text is the rows of a sequence in one string, with tabs between cells and a line feed after each row.
"""

cimport cython
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData, PyUnicode_Substring
from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int32_t

from skcrf._utils.buffer cimport Buffer, claim

cdef enum:
    BYTES_AT_ONCE = 1 << 14


def words_of(str text not None):
    """What stands between spaces, tabs and line breaks."""
    cdef list words = []
    cdef Py_ssize_t start = 0, end = 0
    cdef Py_UCS4 character
    for character in text:
        if character in " \t\r\n":
            if start < end:
                words.append(PyUnicode_Substring(text, start, end))
            start = end + 1
        end += 1
    if start < end:
        words.append(PyUnicode_Substring(text, start, end))
    return words


def tokens_in(row_texts, Py_ssize_t width, tuple columns not None):
    """For each, a tuple of its tokens: the cell of each row that `columns` names, or a tuple if it names several."""
    if not (columns and all([0 <= position < width for position in columns])):
        raise ValueError(f"A row of {width} cells has no columns {columns}.")
    are_read = bytes([position in columns for position in range(width)])
    return [tokens_of(<str?> text, width, columns, are_read) for text in row_texts]


cdef tuple tokens_of(str row_text, Py_ssize_t width, tuple columns, const char* are_read):
    cdef Py_ssize_t i, start = 0, end = 0, column = 0, n_columns = len(columns)
    cdef Py_UCS4 character
    cdef list tokens = [], cells = [None] * width, chosen = [None] * n_columns
    for character in row_text:
        if character == "\n" or (character == "\t" and column + 1 < width):
            if are_read[column]:
                cells[column] = PyUnicode_Substring(row_text, start, end)
            start, column = end + 1, column + 1
        if character == "\n":
            if n_columns == 1:
                tokens.append(cells[<Py_ssize_t> columns[0]])
            else:
                for i in range(n_columns):
                    chosen[i] = cells[<Py_ssize_t> columns[i]]
                tokens.append(tuple(chosen))
            column = 0
        end += 1
    return tuple(tokens)


cdef class OpenSequence:
    """The rows of the sequence that is being read. A subclass says what is kept of them."""

    cdef list rows

    def __cinit__(self):
        self.rows = []

    def __len__(self):
        return len(self.rows)

    cpdef add(self, tuple entry):
        raise NotImplementedError

    cdef bint add_if_plain(self, str line) except -1:
        return False

    def take_rows(self, lines, known):
        """Add each line that is plain, or whose entry is in the dict `known`. Yield the others, and a blank one."""
        number = 0
        for number, line in lines:
            if self.add_if_plain(<str?> line):
                continue
            entry = known.get(line)
            if type(entry) is tuple:
                self.add(<tuple> entry)
            else:
                yield number, line
        yield number + 1, "\n"


@cython.final
cdef class OpenSentence(OpenSequence):
    cdef list tokens, labels

    def __cinit__(self):
        self.tokens, self.labels = [], []

    cpdef add(self, tuple entry):
        token, label, row = entry
        self.tokens.append(token)
        self.rows.append(row)
        if label is not None:
            self.labels.append(label)

    def close(self):
        """Its tokens, its labels or None, and its rows. It is then empty again."""
        parts = self.tokens[:], self.labels[:] or None, tuple(self.rows)  # copies have no spare room
        del self.tokens[:], self.labels[:], self.rows[:]
        return parts


@cython.final
cdef class OpenRowText(OpenSequence):
    """A line is plain if no rule of a column file applies to it, and it then needs no splitting.

    That is `width` words with one of the `separators` between each two, but not the `header`, nor a line that
    starts with one of the characters of `special_starts`. If a space is a separator, no cell may hold one.
    """

    cdef bint by_tab, by_space
    cdef Py_ssize_t width
    cdef str special_starts
    cdef list header

    def __init__(self, str separators, Py_ssize_t width, str special_starts not None, list header):
        self.by_tab, self.by_space = "\t" in separators, " " in separators
        self.width, self.special_starts, self.header = width, special_starts, header

    cpdef add(self, tuple entry):
        _, _, row = entry
        self.rows.append("\t".join(row) + "\n")

    cdef bint add_if_plain(self, str line) except -1:
        cdef Py_ssize_t start = 0, end = 0, n_cells = 0
        cdef Py_UCS4 character = 0
        for character in line:
            if character in " \t\r\n":
                n_cells += 1
                is_expected = character == "\n" if n_cells >= self.width else self.is_separator(character)
                if start == end or not is_expected:
                    return False
                start = end + 1
            end += 1
        if character != "\n" or n_cells != self.width:
            return False
        for character in self.special_starts:
            if line[0] == character:
                return False
        if self.header and line.startswith(self.header[0]) and words_of(line) == self.header:
            return False
        self.rows.append(line)
        return True

    cdef inline bint is_separator(self, Py_UCS4 character) noexcept:
        return self.by_tab if character == "\t" else self.by_space and character == " "

    def close(self):
        """Its row text. It is then empty again."""
        text = "".join(self.rows)
        del self.rows[:]
        return text.replace(" ", "\t") if self.by_space else text


cdef str six_decimals(double probability):
    """A faster ``format(probability, ".6f")``, which it calls wherever a rounding error could matter."""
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
