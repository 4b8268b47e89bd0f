"""Corpora that are read once and never held."""

import pickle
import weakref

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skcrf import CRF, DictSequenceVectorizer, StructuredPerceptron, StructuredSVM, TemplateVectorizer
from skcrf.datasets import load_sample

X, y = load_sample()


class Token(dict):
    """Unlike a plain dict, it can be watched by a weak reference."""


@pytest.mark.parametrize(
    "steps",
    [[], [DictSequenceVectorizer()], [TemplateVectorizer("word[-1..0]")]],
    ids=["alone", "dicts", "templates"],
)
def test_a_generator_is_encoded_without_keeping_its_tokens(steps):
    alive, most = weakref.WeakValueDictionary(), 0

    def sequences():
        nonlocal most
        for words in X:
            tokens = [Token(word=word) for word in words]
            alive.update({id(token): token for token in tokens})
            most = max(most, len(alive))
            yield tokens

    model = make_pipeline(*steps, CRF(max_iter=3, tol=None))
    streamed = model.fit(sequences(), iter(y)).predict(sequences())
    assert most < 100
    listed = [[{"word": word} for word in words] for words in X]
    assert streamed == model.fit(listed, y).predict(listed)


@pytest.mark.parametrize("model", [CRF(solver="sgd"), StructuredPerceptron(), StructuredSVM()], ids=repr)
def test_a_hashed_model_stops_growing_on_a_stream_of_new_words(model):
    vectorizer, random, sizes = TemplateVectorizer("word[0]", n_features=16), np.random.default_rng(0), []
    for _ in range(12):
        words = random.integers(10**9, size=(50, 10)).astype(str).tolist()
        model.partial_fit(vectorizer.transform(words), random.integers(2, size=(50, 10)).tolist())
        sizes.append(len(pickle.dumps((vectorizer, model))))
    assert model.n_weights_ == 16 * 2 + 2 * 2 + 2 + 2
    assert max(sizes[6:]) < 1.1 * max(sizes[:3])
