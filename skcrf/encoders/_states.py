"""The states of many sentences as one table: from the cache where it has them, else from the network."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from .._matrix import offsets_of
from .._utils import PLACE, InputTypeError, check_memory, describe, iter_sequences
from .._utils.types import Int64s, Reals, Sequences
from ._cache import Cache
from ._pieces import Words
from ._settings import Reading

if TYPE_CHECKING:
    from ._network import Network

_STORED = np.dtype("<f4")
_ENTRIES_PER_WRITE = 256


def read_words(X: Sequences) -> list[Words]:
    return [
        tuple(_word_of(token, sequence, place) for place, token in enumerate(tokens))
        for sequence, tokens in enumerate(iter_sequences(X))
    ]


def _word_of(token: object, sequence: int, place: int) -> str:
    word = token
    if isinstance(token, Mapping):
        word = token.get("word")
    elif isinstance(token, (tuple, list, np.ndarray)) and len(token):
        word = token[0]
    if not isinstance(word, str):
        raise InputTypeError(
            f"TransformerVectorizer reads words, but {PLACE} is {describe(token)}.",
            sequence,
            place,
            hint='A token is a string, a tuple or list with the word first, or a dict with the key "word".',
        )
    return word.encode(errors="replace").decode()  # tokenizers refuse half of a surrogate pair


def states_of(
    sentences: Sequence[Words],
    network: "Network",
    reading: Reading,
    cache: Cache,
    batch_size: int,
    verbose: bool,
) -> tuple[Reals, Int64s]:
    """A row for each word, with the layers side by side, and the offsets of the sentences."""
    offsets = offsets_of(np.array([len(words) for words in sentences], dtype=np.int64))
    width = len(network.signature(reading).states)
    check_memory(4.0 * offsets[-1] * width, f"{width:,} features for each of {offsets[-1]:,} words")
    table = np.empty((offsets[-1], width), dtype=np.float32)
    starts: dict[Words, list[int]] = defaultdict(list)
    for words, start in zip(sentences, offsets.tolist(), strict=False):
        if words:
            starts[words].append(start)

    def fill(words: Words, layers: Sequence[Reals]) -> None:
        rows = np.hstack(layers)
        for start in starts[words]:
            table[start : start + len(words)] = rows

    missing = []
    for words in starts:
        found = [value for key in _keys(words, network, reading) if (value := cache.get(key))]
        if len(found) == len(reading.layers):
            fill(words, [np.frombuffer(value, _STORED).reshape(len(words), -1) for value in found])
        else:
            missing.append(words)

    fresh: dict[bytes, bytes] = {}
    n_words = sum(map(len, missing))
    with tqdm(total=n_words, desc="Encoding", unit=" words", disable=not (verbose and missing)) as bar:
        for index, layers in network.encode(missing, reading, batch_size):
            fill(missing[index], layers)
            for key, layer in zip(_keys(missing[index], network, reading), layers, strict=True):
                fresh[key] = layer.astype(_STORED, copy=False).tobytes()
            if len(fresh) >= _ENTRIES_PER_WRITE:
                cache.update(fresh)
                fresh.clear()
            bar.update(len(missing[index]))
    cache.update(fresh)
    return table, offsets


def _keys(words: Words, network: "Network", reading: Reading) -> list[bytes]:
    """One for each layer, so that a search over layers finds those that it has seen."""
    sentence = json.dumps([network.digest, reading.pooling, reading.window, words])
    return [hashlib.sha256(f"{layer} {sentence}".encode()).digest() for layer in reading.layers]
