"""Three jobs on raw text, from the folder that SKCRF_DATA names.

It must hold the NCBI disease corpus in ncbi/, AnyStyle's core.xml and gold.xml in anystyle/, and the Chinese
GSDSimp treebank of Universal Dependencies in ud/. Each job gives (train, dev, test), each (texts, spans).
"""

import os
from itertools import accumulate, pairwise
from pathlib import Path

from skcrf.datasets import read_conllu, read_spans


def corpus(name):
    if not os.environ.get("SKCRF_DATA"):
        raise SystemExit(__doc__)
    return Path(os.environ["SKCRF_DATA"], name)


def part(split, keep):
    return tuple([column[index] for index in keep] for column in split)


def diseases():
    """The four kinds of mention are one type, as is usual."""
    splits = (read_spans(corpus(f"ncbi/NCBI{name}set_corpus.txt")) for name in ("train", "develop", "test"))
    return [(texts, [[(*span[:2], "Disease") for span in each] for each in spans]) for texts, spans in splits]


def citations():
    train, gold = (read_spans(corpus(f"anystyle/{name}.xml")) for name in ("core", "gold"))
    seen = set(train[0])
    unseen = [index for index, text in enumerate(gold[0]) if text not in seen]
    return [train, part(gold, unseen[::3]), part(gold, sorted(unseen[1::3] + unseen[2::3]))]


def chinese():
    """The treebank's dev file serves for training."""

    def words(name):
        X, _ = read_conllu(corpus(f"ud/zh_gsdsimp-ud-{name}.conllu"))
        bounds = (accumulate(map(len, sentence), initial=0) for sentence in X)
        return list(map("".join, X)), [[(*pair, "word") for pair in pairwise(each)] for each in bounds]

    rest = words("test")
    return [words("dev"), part(rest, range(150)), part(rest, range(150, 500))]
