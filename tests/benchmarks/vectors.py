"""Print what a table of word pieces adds to the presets, with one setting for all corpora.

    python tests/benchmarks/vectors.py [--split dev] [TASK ...]

Tune on the dev split only. encoders.py says where WNUT-17 comes from, and prints the scores without vectors.
"""

import argparse

from encoders import ENCODED_TASKS, score
from presets import load

import skcrf

MODELS = {
    "tweets": "FacebookAI/roberta-base",
    "wnut17": "FacebookAI/roberta-base",
    "ner": "distilbert/distilbert-base-multilingual-cased",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    for name in arguments.tasks or MODELS:
        task, vectors = ENCODED_TASKS[name][0], skcrf.WordVectors.from_pretrained(MODELS[name])
        vectorizer = skcrf.TemplateVectorizer(task.preset, vectors=vectors)
        print(f"{name:7} {score(task, load(task, arguments.split), vectorizer):.2f}", flush=True)


if __name__ == "__main__":
    main()
