"""Identical sequences are never on both sides of a split."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

from skcrf import CRF, CRFCV, DictSequenceVectorizer, TemplateVectorizer
from skcrf._estimators.folds import duplicate_groups, folds_of
from skcrf.model_selection import cross_val_predict_proba

DICTS = [[{"a": 1, "b": ["x"]}], [{"a": 2, "b": ["x"]}], [{"b": ["x"], "a": 1}], [{"a": 1}, {"b": ["x"]}]]
ARRAYS = [np.eye(2), np.ones((2, 2)), np.eye(2, dtype=np.float32), np.eye(2)[:1]]


@pytest.mark.parametrize(
    "sequences",
    [
        ["a b", "a c", "a b", "ab"],
        [["a", "b"], ["b", "a"], np.array(["a", "b"]), ["ab"]],
        DICTS,
        DictSequenceVectorizer().fit_transform(DICTS),
        ARRAYS,
        list(map(sparse.csr_array, ARRAYS)),
    ],
)
def test_identical_sequences_share_a_number(sequences):
    assert duplicate_groups(sequences).tolist() == [0, 1, 0, 2]


def test_embeddings_are_compared_without_a_row_for_each_token():
    table = {"a": np.ones(1000), "b": np.zeros(1000), "c": np.ones(1000)}
    X = [["a"] * 20, ["b"] * 20, ["c"] * 20, []] * 50
    matrix = TemplateVectorizer("word[0].embedding(e)", embeddings={"e": table}).fit_transform(X)
    tracemalloc.start()
    groups, peak = duplicate_groups(matrix), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert groups.tolist() == [0, 1, 0, 2] * 50 and peak < matrix.n_tokens * 8000 / 10


def test_folds_keep_copies_and_groups_whole():
    def tested(*arguments):
        return [test.tolist() for _, test in folds_of(*arguments)]

    assert tested(3, list("abcdefg")) == tested(KFold(3), list("aaaaaaa")) == tested(3, 7)
    assert tested(None, list("abcabc")) == [[0, 3], [1, 4], [2, 5]]
    assert tested(2, list("abacd"), [7, 8, 9, 9, 8]) == [[0, 2, 3], [1, 4]]
    with pytest.raises(ValueError, match="two sequences that differ"):
        folds_of(2, list("aaa"))


def test_copies_do_not_make_noise_look_learnable():
    X = [[{"word": f"{s} {t}"} for t in range(8)] for s in range(40)] * 3
    y = np.random.RandomState(0).randint(2, size=(40, 8)).tolist() * 3
    assert CRFCV(c1s=[0], c2s=[0.1]).fit(X, y).best_score_ < 0.65
    stopped = CRF(early_stopping=True, validation_fraction=0.3, random_state=0).fit(X, y)
    assert max(stopped.validation_scores_) < 0.65
    assert np.mean(np.stack(list(cross_val_predict_proba(CRF(), X, y))).argmax(axis=2) == y) < 0.65
