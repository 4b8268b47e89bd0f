"""Features made the slow and obvious way, a dict for each token, to check the compiled extractor by."""

import itertools
import re
import unicodedata
from collections import Counter


def shape(word):
    def mark(c):
        if c.isupper():
            return "X"
        if c.isalpha() or unicodedata.category(c)[0] == "M":
            return "x"
        return "d" if c.isdigit() else c

    return "".join(map(mark, word))


def ngrams(word, n):
    return sorted({word[i : i + n] for i in range(len(word) - n + 1)})


def script(word):
    """From the name of the first character, which is enough for the scripts that the tests use."""
    if not word:
        return None
    category, name = unicodedata.category(word[0]), unicodedata.name(word[0], "").split(" ")[0].title()
    kind = "Digit" if category == "Nd" else {"P": "Punctuation", "S": "Symbol"}.get(category[0])
    named = ("Latin", "Greek", "Cyrillic", "Arabic", "Devanagari", "Thai", "Hiragana", "Katakana", "Hangul")
    return kind or (name if name in named else "Han" if name == "Cjk" else "Other")


# What follows "word[0]" in a template, and the same in Python.
CHAINS = {
    "": lambda w: w,
    ".lower": str.lower,
    ".upper.prefix(2)": lambda w: w.upper()[:2],
    ".lower.suffix(3)": lambda w: w.lower()[-3:],
    ".shape": shape,
    ".short_shape": lambda w: "".join(mark for mark, _ in itertools.groupby(shape(w))),
    ".squeeze": lambda w: "".join(c for c, _ in itertools.groupby(w)),
    ".mask_digits": lambda w: "".join("0" if c.isdigit() else c for c in w),
    ".length": lambda w: str(len(w)),
    ".script": script,
    ".ngrams(2)": lambda w: ngrams(w, 2),
    ".ngrams(3).lower": lambda w: sorted({gram.lower() for gram in ngrams(w, 3)}),
    ".istitle": str.istitle,
    ".isupper": str.isupper,
    ".islower": str.islower,
    ".isdigit": str.isdigit,
    ".isalpha": str.isalpha,
    ".isalnum": str.isalnum,
    ".ispunct": lambda w: bool(w) and all(unicodedata.category(c)[0] in "PS" for c in w),
    r".matches(\d{2}|[()a]+)": lambda w: bool(re.fullmatch(r"\d{2}|[()a]+", w)),
    r".contains(\))": lambda w: ")" in w,
    r".extract(a(.))": lambda w: next(iter(re.findall("a(.)", w)), None),
    ".half": lambda w: len(w) / 2 - 1,
    ".mixed": lambda w: [None, True, False, 2.5, w, [w, "z" + w], []][len(w) % 7],
}
FUNCTIONS = {name: CHAINS["." + name] for name in ("half", "mixed")}
COLUMNS = ("word", "pos")


def spell(terms):
    """The template of a list of (column, offset, chain)."""
    return "|".join(f"{COLUMNS[column]}[{offset}]{chain}" for column, offset, chain in terms)


def escape(text):
    text = re.sub(r"[\\|]", r"\\\g<0>", text)
    return "\\" + text if text[:1] == "<" and text[-1:] == ">" else text


def choices(tokens, t, column, offset, chain):
    """The (text, number) pairs that one term gives."""
    if not 0 <= t + offset < len(tokens):
        return [("<s>" if offset < 0 else "</s>", 1)]
    value = CHAINS[chain](tokens[t + offset][column])
    if isinstance(value, bool):
        return [("<true>" if value else "<false>", 1)]
    if isinstance(value, float):
        return [("<number>", value)] if value else []
    return [(escape(text), 1) for text in ([value] if isinstance(value, str) else value or [])]


def features(tokens, t, templates):
    found = Counter()
    for terms in templates:
        for picked in itertools.product(*(choices(tokens, t, *term) for term in terms)):
            texts, value = "|".join(text for text, _ in picked), 1
            for _, number in picked:
                value *= number
            if texts != "<false>":
                found[spell(terms) + ("" if texts in ("<true>", "<number>") else "=" + texts)] += value
    return dict(found)
