"""Seeded damage to the bytes of a file."""

import numpy as np


def cuts(content, count=200):
    lengths = {*range(64), *np.linspace(0, len(content) - 1, count).astype(int), len(content) - 1}
    return (content[:length] for length in sorted(lengths))


def flips(content, count, seed=0):
    random = np.random.default_rng(seed)
    original = np.frombuffer(content, np.uint8)
    places = np.flatnonzero(np.convolve(original != 0, np.ones(5), "same"))  # not the middle of padding
    for _ in range(count):
        damaged = original.copy()
        for place in random.choice(places, random.integers(1, 4)):
            damaged[place] ^= random.choice([1 << random.integers(8), random.integers(1, 256)])
        yield damaged.tobytes()
