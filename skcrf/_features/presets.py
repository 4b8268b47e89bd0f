"""Named lists of templates. They hold nothing that is peculiar to one language or corpus."""

_WORDS = [
    "bias",
    "word[0]",
    "word[-2..2].lower",
    "word[0].lower.prefix(1..4)",
    "word[0].lower.suffix(1..4)",
    "word[-1..1].short_shape",
]

PRESETS: dict[str, list[str]] = {
    "default": _WORDS,
    "pos": _WORDS,
    "ner": _WORDS,
    "chunk": [*_WORDS, "pos[-2..2]", "pos[-1]|pos[0]", "pos[0]|pos[1]"],
}
