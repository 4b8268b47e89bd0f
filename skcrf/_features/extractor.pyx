"""Run templates over sequences into sparse rows, making no Python object for a token."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from skcrf._buffer cimport Buffer, claim, put_bytes, put_double, put_int32, put_int64, put_text
from skcrf._features.sources cimport (
    ABSENT,
    FALSE_TEXT,
    NUMBER_TEXT,
    UNKNOWN,
    Bundle,
    Source,
    Values,
    bundle_of,
)
from skcrf._vocabulary cimport Vocabulary, find_name, find_or_add_name, hash_name

import numpy as np

from skcrf._rows import Rows

cdef enum:
    MOST_TERMS = 32
    MOST_COMBINATIONS = 1_000_000
    MEMO_BITS = 16
    # What is remembered of words is forgotten at about this size, so that an endless stream can be read.
    MOST_CACHE_BYTES = 64 << 20
    BYTES_PER_WORD = 150  # a str and its place in a dict


cdef struct Span:
    Py_ssize_t start, length


cdef struct Term:
    PyObject* source
    Py_ssize_t row, value_slot, column_slot
    bint absolute
    Span literal  # the text that follows the value in a name
    # For the current sequence: token t has the record at records + width * words[t * stride].
    const int32_t* words
    int32_t* records
    Py_ssize_t stride, width


cdef struct Template:
    Py_ssize_t first_term, n_terms
    Span literal  # the text that starts a name
    bint native


cdef struct Memo:
    uint64_t texts  # packed
    int32_t template  # counted from 1, so that zeros are an empty memo
    int32_t column


cdef inline int32_t* record_at(const Term* term, Py_ssize_t t) noexcept:
    return term.records + term.width * term.words[t * term.stride]


@cython.final
cdef class Block:
    """The templates of one block of columns, and the rows that they have made so far.

    A name is looked up in `vocabulary`, and added if it is `growing`. Without a vocabulary it is hashed
    to one of `n_hashed` columns. Either is the slow way: a template of one term keeps its column in the
    word's record, and the others remember recent combinations of values in `memos`.
    """

    cdef Values values
    cdef Vocabulary vocabulary
    cdef uint32_t n_hashed
    cdef bint growing, skips_first
    cdef list sources
    cdef Buffer templates, terms, literals, memos, name
    cdef Buffer indptr, indices, scaled_entries, scales
    cdef Py_ssize_t n_templates, sequence

    def __init__(
        self, Values values not None, Vocabulary vocabulary, uint32_t n_hashed, bint growing, bint skips_first
    ):
        if vocabulary is None and n_hashed == 0:
            raise ValueError("A block needs a vocabulary or a number of columns.")
        self.values, self.vocabulary, self.n_hashed = values, vocabulary, n_hashed
        self.growing, self.skips_first, self.sources = growing, skips_first, []
        self.templates, self.terms, self.literals = Buffer(), Buffer(), Buffer()
        self.memos, self.name = Buffer(), Buffer()
        self.indptr, self.indices, self.scaled_entries, self.scales = Buffer(), Buffer(), Buffer(), Buffer()
        put_int64(self.indptr, 0)
        claim(self.memos, sizeof(Memo) << MEMO_BITS)
        self.forget()
        if vocabulary is not None:
            vocabulary.index()

    def add_template(self, list terms, tuple literals, bint native):
        """Each term is (source, node, row, absolute), and there is one more literal than terms."""
        cdef Source source
        cdef Term* term
        if len(terms) > MOST_TERMS:
            raise ValueError(f"A template may have at most {MOST_TERMS} terms.")
        cdef Template* template = <Template*> claim(self.templates, sizeof(Template))
        template.first_term, template.n_terms = self.terms.size // sizeof(Term), len(terms)
        template.native = native
        template.literal = self.add_literal(literals[0])
        for (source, node, row, absolute), literal in zip(terms, literals[1:], strict=True):
            self.sources.append(source)
            source.reach_to(abs(row) + absolute)
            term = <Term*> claim(self.terms, sizeof(Term))
            term.source, term.row, term.absolute = <PyObject*> source, row, absolute
            term.value_slot = source.value_slot(node)
            term.column_slot = source.column_slot() if len(terms) == 1 else -1
            term.literal = self.add_literal(literal)
        self.n_templates += 1

    def finish(self):
        """Hand over the rows, and start again with none."""
        indices, values = self.indices.release(np.int32), None
        if self.scales.size:
            values = np.ones(len(indices))
            values[self.scaled_entries.release(np.int64)] = self.scales.release(np.float64)
        rows = Rows(self.indptr.release(np.int64), indices, values)
        put_int64(self.indptr, 0)
        return rows

    cdef Span add_literal(self, str text) except *:
        cdef Py_ssize_t start = self.literals.size
        put_text(self.literals, text)
        return Span(start, self.literals.size - start)

    cdef void forget(self) noexcept:
        memset(self.memos.data, 0, self.memos.size)

    cdef int read(self, Py_ssize_t length, Py_ssize_t sequence) except -1:
        """Add a row for each token of the sequence that the sources have just read."""
        cdef Py_ssize_t t
        self.sequence = sequence
        self.aim_terms(length)
        for t in range(length):
            if t & 255 == 0:
                PyErr_CheckSignals()
            if t or not self.skips_first:
                self.put_row(t)
            put_int64(self.indptr, self.indices.size // 4)
        return 0

    cdef void aim_terms(self, Py_ssize_t length) noexcept:
        cdef Term* term
        cdef Py_ssize_t row
        cdef size_t i
        for i in range(self.terms.size // sizeof(Term)):
            term = <Term*> self.terms.data + i
            row = term.row if not term.absolute else term.row + length if term.row < 0 else term.row - 1
            source = <Source> term.source
            term.words = <const int32_t*> source.words.data + source.reach + row
            term.records = <int32_t*> source.records.data
            term.stride, term.width = not term.absolute, source.width

    cdef inline int put_row(self, Py_ssize_t t) except -1:
        cdef const Template* templates = <const Template*> self.templates.data
        cdef const Term* terms = <const Term*> self.terms.data
        cdef const Term* term
        cdef Py_ssize_t i
        cdef int32_t column
        cdef int32_t* out = self.room_for_row()
        for i in range(self.n_templates):
            term = terms + templates[i].first_term
            column = record_at(term, t)[term.column_slot] if templates[i].n_terms == 1 else UNKNOWN
            if column == UNKNOWN:
                column = self.single_column(i, t)
            if column == UNKNOWN:
                self.indices.size = <char*> out - self.indices.data
                self.put_combinations(i, t)
                out = self.room_for_row()
            else:
                out[0] = column
                out += column >= 0  # without a branch, as absent features come at random
        self.indices.size = <char*> out - self.indices.data
        return 0

    cdef inline int32_t* room_for_row(self) except NULL:
        if self.indices.size + 4 * self.n_templates + 4 > self.indices.capacity:
            self.indices.grow(4 * self.n_templates + 4)
        return <int32_t*> (self.indices.data + self.indices.size)

    cdef inline int32_t single_column(self, Py_ssize_t i, Py_ssize_t t) except -3:
        """The column of template i at token t, or ABSENT; UNKNOWN if a value is a bundle."""
        cdef const Template* template = <const Template*> self.templates.data + i
        cdef const Term* terms = <const Term*> self.terms.data + template.first_term
        cdef int32_t texts[MOST_TERMS]
        cdef int32_t column, lowest = 0
        cdef Py_ssize_t k
        for k in range(template.n_terms):
            texts[k] = record_at(terms + k, t)[terms[k].value_slot]
            lowest = min(lowest, texts[k])
        if lowest < ABSENT:
            return UNKNOWN
        column = ABSENT if lowest == ABSENT else self.remembered_column(i, texts)
        if template.n_terms == 1:
            record_at(terms, t)[terms.column_slot] = column
        return column

    cdef int put_combinations(self, Py_ssize_t i, Py_ssize_t t) except -1:
        """A feature for each choice of one text from every term, valued at the product of their numbers."""
        cdef const Template* template = <const Template*> self.templates.data + i
        cdef const Term* terms = <const Term*> self.terms.data + template.first_term
        cdef const int32_t* choices[MOST_TERMS]
        cdef int32_t counts[MOST_TERMS]
        cdef int32_t texts[MOST_TERMS]
        cdef Bundle* bundle
        cdef double scale = 1, total = 1
        cdef int32_t k, combination, rest
        for k in range(template.n_terms):
            choices[k], counts[k] = record_at(terms + k, t) + terms[k].value_slot, 1
            if choices[k][0] == ABSENT:
                return 0
            if choices[k][0] < ABSENT:
                bundle = bundle_of(self.values, choices[k][0])
                choices[k], counts[k] = &bundle.texts[0], bundle.count
                scale *= bundle.number
                total *= bundle.count
        if total > MOST_COMBINATIONS or not isfinite(scale):
            self.refuse(template, t, total)
        for combination in range(<int32_t> total):
            rest = combination
            for k in range(template.n_terms - 1, 0, -1):
                texts[k] = choices[k][rest % counts[k]]
                rest //= counts[k]
            texts[0] = choices[0][rest]
            self.put_entry(self.remembered_column(i, texts), scale)
        return PyErr_CheckSignals() if total > 100 else 0

    cdef int refuse(self, const Template* template, Py_ssize_t t, double total) except -1:
        text = (self.literals.data + template.literal.start)[:template.literal.length - 1].decode("utf-8")
        problem = f"more than {MOST_COMBINATIONS:,} features" if total > MOST_COMBINATIONS else "infinity"
        raise ValueError(f"The template {text} gives {problem} at sequence {self.sequence}, token {t}.")

    cdef inline int put_entry(self, int32_t column, double scale) except -1:
        if column < 0:
            return 0
        if scale != 1:
            put_int64(self.scaled_entries, self.indices.size // 4)
            put_double(self.scales, scale)
        return put_int32(self.indices, column)

    cdef inline int32_t remembered_column(self, Py_ssize_t i, const int32_t* texts) except -3:
        cdef const Template* template = <const Template*> self.templates.data + i
        cdef uint64_t packed = 0, widest = 0
        cdef int k, bits = 32 if template.n_terms <= 2 else 64 // <int> template.n_terms
        for k in range(template.n_terms):
            packed = packed << bits | <uint64_t> texts[k]
            widest |= <uint64_t> texts[k]
        if widest >> bits:
            return self.look_up(template, texts)
        cdef uint64_t mixed = (packed + <uint64_t> i * 0xBF58476D1CE4E5B9ULL) * 0x9E3779B97F4A7C15ULL
        cdef Memo* memo = <Memo*> self.memos.data + (mixed >> 64 - MEMO_BITS)
        if memo.texts != packed or memo.template != i + 1:
            memo[0] = Memo(packed, i + 1, self.look_up(template, texts))
        return memo.column

    cdef int32_t look_up(self, const Template* template, const int32_t* texts) except -3:
        cdef const Term* terms = <const Term*> self.terms.data + template.first_term
        cdef const int64_t* bounds = <const int64_t*> self.values.texts.bounds.data
        cdef const char* spellings = self.values.texts.text.data
        cdef const char* literals = self.literals.data
        cdef Buffer name = self.name
        cdef Py_ssize_t k
        name.size = 0
        put_bytes(name, literals + template.literal.start, template.literal.length)
        if template.native and template.n_terms == 1 and texts[0] <= NUMBER_TEXT:
            if texts[0] == FALSE_TEXT:
                return ABSENT
            name.size -= 1  # a test or a number goes by the template's own name, without "="
        else:
            for k in range(template.n_terms):
                put_bytes(name, spellings + bounds[texts[k]], bounds[texts[k] + 1] - bounds[texts[k]])
                put_bytes(name, literals + terms[k].literal.start, terms[k].literal.length)
        cdef uint32_t hash = hash_name(name.data, name.size)
        if self.vocabulary is None:
            return hash % self.n_hashed
        if self.growing:
            return find_or_add_name(self.vocabulary, name.data, name.size, hash)
        return find_name(self.vocabulary, name.data, name.size, hash)


@cython.final
cdef class Extractor:
    """Feeds sequences to sources and then to blocks. It serves one thread, and is spoilt by an error."""

    cdef Values values
    cdef list sources, blocks
    cdef Buffer offsets
    cdef Py_ssize_t n_sequences, n_tokens

    def __init__(self, Values values not None, list sources not None, list blocks not None):
        """A source must come after the one that it reads from."""
        self.values, self.sources, self.blocks, self.offsets = values, sources, blocks, Buffer()
        put_int64(self.offsets, 0)

    def read(self, tuple tokens not None):
        self.bound_caches()
        for source in self.sources:
            (<Source?> source).read(tokens, self.n_sequences)
        for block in self.blocks:
            (<Block?> block).read(len(tokens), self.n_sequences)
        self.n_sequences += 1
        self.n_tokens += len(tokens)
        put_int64(self.offsets, self.n_tokens)

    def finish(self):
        """Hand over the offsets of the sequences, and start again with none."""
        offsets = self.offsets.release(np.int64)
        put_int64(self.offsets, 0)
        self.n_sequences = self.n_tokens = 0
        self.bound_caches()
        return offsets

    cdef int bound_caches(self) except -1:
        cdef Source source
        cdef Block block
        cdef Vocabulary texts = self.values.texts
        cdef Py_ssize_t size = texts.text.size + 32 * texts.size + self.values.bundles.size
        for source in self.sources:
            size += source.records.size + source.words.size + source.n_characters
            size += BYTES_PER_WORD * source.n_words * (1 + len(source.kept))
        if size > MOST_CACHE_BYTES:
            self.values.clear()
            for source in self.sources:
                source.clear()
            for block in self.blocks:
                block.forget()
        return 0
