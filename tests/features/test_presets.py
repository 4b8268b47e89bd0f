"""The presets learn. tests/benchmarks/presets.py scores them on the corpora that are too slow for a test."""

import random

import pytest
from sklearn.pipeline import make_pipeline

from skcrf import CRF, TemplateVectorizer
from skcrf.datasets import read_conll


@pytest.mark.parametrize("preset", ["default", "pos", "ner", "chunk", "fields"])
@pytest.mark.parametrize("letters", ["абвгдежзик", "कखगघचािीुू", "一二三四五六七八九十"])
def test_new_words_are_tagged_by_their_endings_in_any_script(preset, letters):
    rng = random.Random(0)
    endings = {"N": letters[:2], "V": letters[2:4], "A": letters[4:6]}
    y = [rng.choices("NVA", k=6) for _ in range(60)]
    X = [[("".join(rng.choices(letters, k=5)) + endings[tag], "_") for tag in tags] for tags in y]
    tagger = make_pipeline(TemplateVectorizer(preset), CRF()).fit(X[:50], y[:50])
    assert tagger.predict(X[50:]) == y[50:]


def test_the_pos_preset_beats_the_default_one_on_tweets(corpora):
    train, dev = (read_conll(corpora / "twpos" / f"oct27.{split}") for split in ("train", "dev"))
    pos, default = (
        make_pipeline(TemplateVectorizer(preset), CRF()).fit(*train).score(*dev)
        for preset in ("pos", "default")
    )
    assert pos > default > 0.87
