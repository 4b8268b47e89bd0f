"""One small corpus, model-labelled, in the shapes that files have."""

import json

WORDS = [
    ["Mara", "Quill", "left", "Port", "Low", "Ember", "today"],
    ["Rain", "reached", "Tarn"],
    ["We", "met", "Odo", "near", "Tarn", "Bridge"],
]
TAGS = [
    ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "I-LOC", "O"],
    ["O", "O", "B-LOC"],
    ["O", "O", "B-PER", "O", "B-LOC", "I-LOC"],
]
NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def rows(row, above="", below="\n", tags=TAGS):
    """`row` formats each token, and `above` each sentence. `first` is an id on a sentence's first row alone."""
    text, count = "", 0
    for s, (words, labels) in enumerate(zip(WORDS, tags, strict=True), 1):
        text += above.format(s=s, text=" ".join(words))
        for n, (w, t) in enumerate(zip(words, labels, strict=True), 1):
            first = f"Sentence: {s}" if n == 1 else ""
            inner = "B-PER" if w == "Ember" else "O"
            text += row.format(s=s, n=n, i=count, w=w, t=t, first=first, x=len(w) / 8, inner=inner) + "\n"
            count += 1
        text += below
    return text


def lines(line):
    pairs = zip(WORDS, TAGS, strict=True)
    return "".join(
        line.format(w=" ".join(words), t=" ".join(tags), words=words, tags=tags) + "\n"
        for words, tags in pairs
    )


def tagged(word):
    return "".join(" ".join(map(word.format, *pair)) + "\n" for pair in zip(WORDS, TAGS, strict=True))


def objects(tags=TAGS):
    return [{"tokens": words, "ner_tags": labels} for words, labels in zip(WORDS, tags, strict=True)]


def json_lines(tags=TAGS):
    return "".join(json.dumps(each) + "\n" for each in objects(tags))


GOOD = rows("{w}\t{t}")
TABLE = "Sentence #,Word,POS,Tag\n" + rows("{first},{w},X,{t}", below="")
