"""The size of saved models, and the time to load one and tag a sentence, beside CRFsuite's.

    python tests/benchmarks/bench_saving.py CRFSUITE_MODEL...

Each model is read, saved in skcrf's format, and then loaded from both files.
"""

import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import pycrfsuite

import skcrf
from skcrf.io import read_crfsuite


def seconds(function):
    return statistics.median(timeit.repeat(function, number=1, repeat=9))


def compare(theirs, ours):
    model = read_crfsuite(theirs)
    skcrf.save(model, ours)
    names = [name for name, _ in model.state_features_]
    sentence = [names[token :: len(names) // 20 + 1] for token in range(20)]

    def tag_with_crfsuite():
        tagger = pycrfsuite.Tagger()
        tagger.open(str(theirs))
        tagger.tag(sentence)

    print(
        f"{theirs.stem}: {ours.stat().st_size / 1e6:.2f} MB (CRFsuite {theirs.stat().st_size / 1e6:.2f}); "
        f"load and tag {seconds(lambda: skcrf.load(ours).predict([sentence])):.3f} s "
        f"(CRFsuite {seconds(tag_with_crfsuite):.3f})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for path in sys.argv[1:]:
            compare(Path(path), Path(folder, "model"))
