"""Print what a SpanExtractor scores on the jobs of text_jobs.py, with only its tokenizer and scheme chosen.

    python tests/benchmarks/text_accuracy.py [--split dev] [JOB ...]

Tune on the dev split only.
"""

import argparse

import text_jobs

from skcrf import SpanExtractor, metrics

CHOICES = {
    "diseases": {"tokenizer": "words", "scheme": "bioes"},
    "citations": {"tokenizer": "whitespace", "scheme": "bio"},
    "chinese": {"tokenizer": "characters", "scheme": "bioes"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(CHOICES)}; all by default")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_intermixed_args()
    for name in arguments.jobs or CHOICES:
        train, dev, test = getattr(text_jobs, name)()
        texts, spans = dev if arguments.split == "dev" else test
        found = SpanExtractor(**CHOICES[name]).fit(*train).predict(texts)
        f1, whole = metrics.offset_f1_score(spans, found), metrics.offset_accuracy_score(spans, found)
        print(
            f"{name:10} F1 {100 * f1:.2f}  texts with every span right {whole:.2%}  {CHOICES[name]}",
            flush=True,
        )


if __name__ == "__main__":
    main()
