"""Templates that give the same features as the benchmark workloads' feature dicts, under other names.

The dicts have no feature past the edge of a sentence, hence ``nopad``. Their tests that fail have the
value 0; here such a feature is absent, which scores the same.
"""

_CHUNK_CONJUNCTIONS = {
    "word": [(-1, 0), (0, 1)],
    "pos": [(-2, -1), (-1, 0), (0, 1), (1, 2), (-2, -1, 0), (-1, 0, 1), (0, 1, 2)],
}

TEMPLATES: dict[str, list[str]] = {
    "chunk": [
        "word[-2..2].nopad",
        "pos[-2..2].nopad",
        *(
            "|".join(f"{column}[{offset}].nopad" for offset in window)
            for column, windows in _CHUNK_CONJUNCTIONS.items()
            for window in windows
        ),
        "first",
        "last",
    ],
    "ner": [
        "bias",
        "word[0].suffix(2..3)",
        "word[0].isdigit",
        "word[-1..1].nopad.lower",
        "word[-1..1].nopad.istitle",
        "word[-1..1].nopad.isupper",
        "pos[-1..1].nopad",
        "pos[-1..1].nopad.prefix(2)",
        "first",
        "last",
    ],
    "pos": [
        "bias",
        "word[0]",
        "word[0].shape.prefix(6)",
        "word[0].nopad.lower.prefix(1..4)",
        "word[0].nopad.lower.suffix(1..4)",
        "word[-2..2].nopad.lower",
        "first",
        "last",
    ],
}
TEMPLATES["tweets"] = TEMPLATES["pos"]
