"""Tokens to parcels, so that a model sums the weights of a word's features once, and not at each token.

Each template reads one word, or an n-gram of values, at a fixed distance from the token. Call that word or
n-gram a key. A parcel is all the features that one key gives to the token at one distance from it. So a token
has one parcel for each kind of key and each distance, and a parcel's features are looked up only at first sight.

A batch of sequences lies end to end in a row of places, with `margin` places of padding around each sequence.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from skcrf._utils.buffer cimport Buffer, claim, put_double, put_int32, put_int64
from skcrf._features.extraction.finder cimport ABSENT, ColumnFinder, store
from skcrf._features.extraction.sources cimport MAX_CACHE_BYTES, Compound, GapSource, Source, Values, compound_of
from skcrf._core.vocabulary cimport prefetch

import numpy as np

from skcrf._core.rows import Rows

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)

cdef enum:
    MAX_TERMS = 32
    LOOK_AHEAD = 16  # places
    NAMES_AT_ONCE = 256
    BYTES_WORTH_CLEARING = 1 << 16


def plain_sequences(sequences, Py_ssize_t n_columns):
    """A tuple of the tokens of each sequence, if reading them later could neither fail nor see a change.

    That is so for strings, and for tuples that start with `n_columns` strings. Otherwise it gives None.
    """
    cdef list copies = []
    cdef tuple tokens
    cdef Py_ssize_t column
    for sequence in sequences:
        if not isinstance(sequence, (list, tuple)):
            return None
        tokens = tuple(sequence)
        for token in tokens:
            if type(token) is str and n_columns <= 1:
                continue
            if type(token) is not tuple or len(<tuple> token) < n_columns:
                return None
            for column in range(n_columns):
                if type((<tuple> token)[column]) is not str:
                    return None
        if tokens is not sequence and tokens:
            PyObject_GC_UnTrack(<void*> tokens)  # or the garbage collector would look at each token again
        copies.append(tokens)
    return copies


cdef class Track:
    """A number for each place of the batch."""

    cdef Buffer numbers

    def __cinit__(self):
        self.numbers = Buffer()

    cdef int32_t* restart(self, Py_ssize_t n_places) except NULL:
        self.numbers.size = 0
        return <int32_t*> claim(self.numbers, 4 * n_places)

    cdef int fill(self, Py_ssize_t n_places) except -1:
        """Work the numbers out from the tracks that this one reads."""
        return 0

    cdef Py_ssize_t n_keys(self) noexcept:
        """If the numbers are keys, which are numbered in order of first sight: how many there are."""
        return 1

    cdef Py_ssize_t n_bytes(self) except -1:
        return 0


@cython.final
cdef class ZeroTrack(Track):
    """The one key of templates that read nothing."""

    cdef int fill(self, Py_ssize_t n_places) except -1:
        memset(self.restart(n_places), 0, 4 * n_places)
        return 0


@cython.final
cdef class WordTrack(Track):
    """The words of a source."""

    cdef Source source

    def __init__(self, Source source not None):
        self.source = source

    cdef int append(self, tuple tokens, Py_ssize_t sequence, Py_ssize_t margin) except -1:
        cdef Source source = self.source
        cdef Py_ssize_t unread = margin - source.reach  # no template looks at these places, so any word will do
        source.read(tokens, sequence)
        source.keep_spare_records()
        cdef char* places = claim(self.numbers, source.words.size + 8 * unread)
        memset(places, 0, 4 * unread)
        memcpy(places + 4 * unread, source.words.data, source.words.size)
        memset(places + 4 * unread + source.words.size, 0, 4 * unread)
        return 0

    cdef Py_ssize_t n_keys(self) noexcept:
        return self.source.n_words

    cdef Py_ssize_t n_bytes(self) except -1:
        return self.source.n_bytes()


@cython.final
cdef class ValueTrack(Track):
    """What a node of a source gives for its words: one text, or ABSENT."""

    cdef WordTrack words
    cdef Py_ssize_t slot
    cdef Buffer by_word  # as the records have it, but close together

    def __init__(self, WordTrack words not None, int node):
        self.words, self.slot, self.by_word = words, words.source.value_slot(node, words.source.values), Buffer()

    cdef int fill(self, Py_ssize_t n_places) except -1:
        cdef Source source = self.words.source
        cdef Py_ssize_t word, place
        for word in range(self.by_word.size // 4, source.n_words):
            put_int32(self.by_word, (<const int32_t*> source.records.data)[word * source.width + self.slot])
        cdef const int32_t* by_word = <const int32_t*> self.by_word.data
        cdef const int32_t* words = <const int32_t*> self.words.numbers.data
        cdef int32_t* values = self.restart(n_places)
        for place in range(n_places):
            values[place] = by_word[words[place]]
        return 0


cdef struct Pair:
    int32_t first, second


cdef struct PairSlot:
    Pair pair
    int32_t key  # -1 while the slot is free


@cython.final
cdef class PairTrack(Track):
    """N-grams: the number of `first` at a place, with that of `second` at `distance` places further on."""

    cdef Track first
    cdef ValueTrack second
    cdef Py_ssize_t distance
    cdef Buffer pairs  # by key
    cdef Buffer slots  # open addressing
    cdef int bits

    def __init__(self, Track first not None, ValueTrack second not None, Py_ssize_t distance):
        self.first, self.second, self.distance, self.pairs = first, second, distance, Buffer()
        self.resize(9)

    cdef int fill(self, Py_ssize_t n_places) except -1:
        cdef const int32_t* first = <const int32_t*> self.first.numbers.data
        cdef const int32_t* second = <const int32_t*> self.second.numbers.data + self.distance
        cdef int32_t* keys = self.restart(n_places)
        cdef Py_ssize_t place, ahead, stop = n_places - self.distance
        cdef PairSlot* slot
        for place in range(stop):
            ahead = min(place + LOOK_AHEAD, stop - 1)
            prefetch(<PairSlot*> self.slots.data + self.home_of(Pair(first[ahead], second[ahead])))
            slot = self.slot_of(Pair(first[place], second[place]))
            keys[place] = slot.key if slot.key >= 0 else self.add(slot, Pair(first[place], second[place]))
        memset(keys + stop, 0, 4 * self.distance)
        return 0

    cdef inline size_t home_of(self, Pair pair) noexcept:
        return (<uint64_t> pair.first << 32 | <uint32_t> pair.second) * 0x9E3779B97F4A7C15ULL >> 64 - self.bits

    cdef inline PairSlot* slot_of(self, Pair pair) noexcept:
        """The slot that has the pair, or else the free one where it belongs."""
        cdef PairSlot* slots = <PairSlot*> self.slots.data
        cdef size_t at = self.home_of(pair)
        while slots[at].key >= 0 and (slots[at].pair.first ^ pair.first) | (slots[at].pair.second ^ pair.second):
            at = (at + 1) & ((<size_t> 1 << self.bits) - 1)
        return slots + at

    cdef int32_t add(self, PairSlot* slot, Pair pair) except -1:
        cdef int32_t key = self.n_keys()
        slot[0] = PairSlot(pair, key)
        (<Pair*> claim(self.pairs, sizeof(Pair)))[0] = pair
        if key >> self.bits - 1:
            self.resize(self.bits + 2)
        return key

    cdef int resize(self, int bits) except -1:
        cdef const Pair* pairs = <const Pair*> self.pairs.data
        cdef int32_t key
        self.slots, self.bits = Buffer(), bits
        memset(claim(self.slots, sizeof(PairSlot) << bits), 0xFF, sizeof(PairSlot) << bits)
        for key in range(<int32_t> self.n_keys()):
            self.slot_of(pairs[key])[0] = PairSlot(pairs[key], key)
        return 0

    cdef void spell(self, int32_t key, int32_t* texts, Py_ssize_t n_terms) noexcept:
        """Write the values that make an n-gram."""
        cdef Pair pair = (<const Pair*> self.pairs.data)[key]
        texts[n_terms - 1] = pair.second
        if n_terms == 2:
            texts[0] = pair.first
        else:
            (<PairTrack> self.first).spell(pair.first, texts, n_terms - 1)

    cdef Py_ssize_t n_keys(self) noexcept:
        return self.pairs.size // sizeof(Pair)

    cdef Py_ssize_t n_bytes(self) except -1:
        return self.pairs.size + self.slots.size


cdef struct Member:  # a template of a family
    Py_ssize_t pattern  # its number for the finder
    Py_ssize_t slot  # where a word's record has its value
    bint ends_parcel
    unsigned char order[MAX_TERMS]  # which value of the n-gram each of its terms reads


@cython.final
cdef class Family:
    """The templates that read one track of keys. Those of one row make a parcel of each key."""

    cdef Track keys
    cdef Py_ssize_t n_terms
    cdef list rows  # from the token to its key
    cdef Buffer members
    cdef Values values_of_new_words  # which are forgotten once their features are found
    cdef Buffer first_parcels  # by key; its parcels are numbered on from there, in the order of `rows`

    def __init__(self, Track keys not None, Py_ssize_t n_terms):
        self.keys, self.n_terms, self.rows = keys, n_terms, []
        self.members, self.first_parcels, self.values_of_new_words = Buffer(), Buffer(), Values(are_unique=False)

    def add_row(self, Py_ssize_t row, list templates):
        """Each template is (pattern, the node that it reads if the keys are words, order)."""
        cdef Member* member = NULL
        for pattern, node, order in templates:
            member = <Member*> claim(self.members, sizeof(Member))
            member.pattern, member.ends_parcel = pattern, False
            if self.n_terms == 1:
                member.slot = (<WordTrack?> self.keys).source.value_slot(node, self.values_of_new_words)
            for term, position in enumerate(order):
                member.order[term] = position
        member.ends_parcel = True
        self.rows.append(row)


@cython.final
cdef class ParcelExtractor:
    """Reads batches of plain sequences. It serves one thread, and is spoilt by an error."""

    cdef Values values
    cdef ColumnFinder finder
    cdef list word_tracks, tracks, families
    cdef Py_ssize_t margin, n_parcels
    cdef Buffer places  # of the batch's tokens
    cdef Buffer indptr, columns, scaled_entries, scales  # the features of the new parcels
    cdef Py_ssize_t n_settled  # of `columns`; the others may be promises

    def __init__(self, Values values not None, ColumnFinder finder not None, list tracks, list families):
        """A track must come after those that it reads, and its sources must reach as far as the families."""
        self.values, self.finder, self.tracks, self.families = values, finder, tracks, families
        self.word_tracks = [track for track in tracks if isinstance(track, WordTrack)]
        self.margin = max([0] + [(<WordTrack> track).source.reach for track in self.word_tracks])
        self.places, self.indptr, self.columns = Buffer(), Buffer(), Buffer()
        self.scaled_entries, self.scales = Buffer(), Buffer()

    def read(self, list sequences, list gaps, Py_ssize_t first_sequence):
        """The parcels of each token, as rows; and a row of features for each parcel that is new."""
        cdef Py_ssize_t n_places = self.lay_out(sequences, gaps, first_sequence)
        put_int64(self.indptr, 0)
        if n_places:
            for track in self.tracks:
                (<Track> track).fill(n_places)
            for family in self.families:
                self.add_new_parcels(family)
        return self.parcels_of_tokens(), self.features_of_new_parcels()

    def is_full(self, Py_ssize_t more_bytes):
        """Whether it is time to start a new one, with this much more kept elsewhere."""
        cdef Py_ssize_t size = more_bytes + self.values.n_bytes() + 4 * self.n_parcels
        for track in self.tracks:
            size += (<Track> track).n_bytes()
        return size > MAX_CACHE_BYTES

    cdef Py_ssize_t lay_out(self, list sequences, list gaps, Py_ssize_t first_sequence) except -1:
        cdef Py_ssize_t s, t, n_places = 0
        cdef WordTrack track
        cdef tuple tokens
        cdef int32_t* places
        self.places.size = 0
        for track in self.word_tracks:
            track.numbers.size = 0
        for s in range(len(sequences)):
            tokens = sequences[s]
            if not tokens:
                continue
            for track in self.word_tracks:
                if type(track.source) is GapSource:
                    (<GapSource> track.source).gaps = gaps[s]
                track.append(tokens, first_sequence + s, self.margin)
            places = <int32_t*> claim(self.places, 4 * len(tokens))
            for t in range(len(tokens)):
                places[t] = n_places + self.margin + t
            n_places += len(tokens) + 2 * self.margin
        return n_places

    cdef int add_new_parcels(self, Family family) except -1:
        cdef const Member* members = <const Member*> family.members.data
        cdef Py_ssize_t key, i, n_members = family.members.size // sizeof(Member)
        cdef Source source = (<WordTrack> family.keys).source if family.n_terms == 1 else None
        cdef const int32_t* record
        cdef int32_t values[MAX_TERMS]
        for key in range(family.first_parcels.size // 4, family.keys.n_keys()):
            put_int32(family.first_parcels, self.n_parcels)
            if family.n_terms > 1:
                (<PairTrack> family.keys).spell(key, values, family.n_terms)
            for i in range(n_members):
                if source is None:
                    self.ask_for_ngram(members + i, values, family.n_terms)
                else:
                    record = <const int32_t*> source.records.data + key * source.width
                    self.ask_for_value(members + i, family.values_of_new_words, record[members[i].slot])
                if members[i].ends_parcel:
                    put_int64(self.indptr, self.columns.size // 4)
                    self.n_parcels += 1
            if self.columns.size // 4 - self.n_settled > NAMES_AT_ONCE:
                self.settle()
        if family.values_of_new_words.n_bytes() > BYTES_WORTH_CLEARING:
            family.values_of_new_words.clear()
        return self.settle()

    cdef inline int ask_for_value(self, const Member* member, Values values, int32_t value) except -1:
        if value >= 0:
            return self.ask(member, values, &value)
        if value == ABSENT:
            return 0
        cdef Compound* compound = compound_of(values, value)
        cdef int32_t k
        for k in range(compound.count):
            if compound.number != 1:
                put_int64(self.scaled_entries, self.columns.size // 4)
                put_double(self.scales, compound.number)
            self.ask(member, values, <int32_t*> compound.texts + k)
        return 0

    cdef inline int ask_for_ngram(self, const Member* member, const int32_t* values, Py_ssize_t n_terms) except -1:
        cdef int32_t texts[MAX_TERMS]
        cdef Py_ssize_t k
        for k in range(n_terms):
            texts[k] = values[member.order[k]]
            if texts[k] < 0:
                return 0
        return self.ask(member, self.values, texts)

    cdef inline int ask(self, const Member* member, Values values, const int32_t* texts) except -1:
        return put_int32(self.columns, self.finder.ask(member.pattern, values.texts, texts))

    cdef int settle(self) except -1:
        """Replace the promises, now that `columns` will not move."""
        cdef int32_t* columns = <int32_t*> self.columns.data
        cdef Py_ssize_t entry
        for entry in range(self.n_settled, self.columns.size // 4):
            store(self.finder, columns + entry, columns[entry])
        self.n_settled = self.columns.size // 4
        self.finder.settle()
        return PyErr_CheckSignals()

    cdef object features_of_new_parcels(self):
        """A feature that the vocabulary lacks stays in its row, as ABSENT."""
        columns, values, self.n_settled = self.columns.release(np.int32), None, 0
        if self.scales.size:
            values = np.ones(len(columns))
            values[self.scaled_entries.release(np.int64)] = self.scales.release(np.float64)
        return Rows(self.indptr.release(np.int64), columns, values)

    cdef object parcels_of_tokens(self):
        cdef Py_ssize_t t, i, n_tokens = self.places.size // 4, per_token = 0, done = 0
        cdef const int32_t* places = <const int32_t*> self.places.data
        cdef const int32_t* keys
        cdef const int32_t* first_parcels
        cdef Family family
        for family in self.families:
            per_token += len(family.rows)
        table = np.empty((n_tokens, per_token), dtype=np.int32)
        cdef int32_t[:, ::1] parcels = table
        for family in self.families:
            first_parcels = <const int32_t*> family.first_parcels.data
            for i in range(len(family.rows)):
                keys = <const int32_t*> family.keys.numbers.data + <Py_ssize_t> family.rows[i]
                for t in range(n_tokens):
                    parcels[t, done] = first_parcels[keys[places[t]]] + i
                done += 1
        return Rows(np.arange(n_tokens + 1, dtype=np.int64) * per_token, table.ravel())
