"""The CPU time of the readers on copies of CoNLL-2002, and span F1 against seqeval.

Usage: python tests/benchmarks/reading.py [millions of tokens, default 10]
"""

import sys
import tempfile
import time
from pathlib import Path

import seqeval.metrics

from skcrf import datasets, metrics

FORMATS = {"conll": {}, "conllu": {"columns": ["form", "xpos"]}, "jsonl": {"columns": ["tokens", "pos"]}}


def seconds(function, *args, **options):
    start = time.process_time()
    function(*args, **options)
    return time.process_time() - start


def main(millions):
    X, y = datasets.fetch_conll2002("train")
    n_tokens = sum(map(len, y))
    copies = max(1, round(millions * 1e6 / n_tokens))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus")
        for name, options in FORMATS.items():
            getattr(datasets, f"write_{name}")(X, y, path, **options)
            path.write_bytes(path.read_bytes() * copies)
            taken = seconds(getattr(datasets, f"read_{name}"), path, **options)
            print(f"read_{name}: {copies * n_tokens:,} tokens in {taken:.2f} s")
    ours, theirs = (
        min(seconds(f1, y, y) for _ in range(3)) for f1 in (metrics.span_f1_score, seqeval.metrics.f1_score)
    )
    print(f"span F1 of {n_tokens:,} tokens: {ours:.3f} s, seqeval {theirs:.3f} s, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 10)
