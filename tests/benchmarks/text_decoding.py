"""Print what nesting, threshold="f1" and target_recall gain on the jobs of text_jobs.py, and what they cost.

    python tests/benchmarks/text_decoding.py [--split dev] [JOB ...]

Tune on the dev split only.
"""

import argparse
import time
import warnings

import text_jobs

from skcrf import SpanExtractor, metrics

OPTIONS = {
    "novels": [{"on_overlap": "longest"}, {}],
    "few_sentences": [{}, {"threshold": "f1"}],
    "tweets": [{}, {"threshold": "f1"}],
    "diseases": [{}, {"threshold": "f1"}, {"target_recall": 0.9}, {"target_recall": 0.95}],
}


def n_characters(spans):
    return sum(len({place for span in each for place in range(*span[:2])}) for each in spans)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(OPTIONS)}; all by default")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_intermixed_args()
    warnings.filterwarnings("ignore", "Not all spans fit")
    for name in arguments.jobs or OPTIONS:
        train, dev, test = getattr(text_jobs, name)()
        texts, spans = dev if arguments.split == "dev" else test
        for options in OPTIONS[name]:
            start = time.process_time()
            extractor = SpanExtractor(**options).fit(*train)
            seconds, found = time.process_time() - start, extractor.predict(texts)
            print(
                f"{name:14} F1 {100 * metrics.offset_f1_score(spans, found):.1f}  "
                f"covered {metrics.offset_recall_score(spans, found, match='cover'):.1%}  "
                f"marked {n_characters(found) / n_characters(spans):.2f}  "
                f"threshold {extractor.threshold_}  fit {seconds:.1f} s of CPU  {options}",
                flush=True,
            )


if __name__ == "__main__":
    main()
