"""skcrf.inference on plain score arrays."""

import itertools

import numpy as np
import pytest
from enumeration import all_paths, by_enumeration
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import stats

from skcrf import inference, metrics

FUNCTIONS = [inference.viterbi, inference.forward_backward, inference.nbest, inference.sample]


def random_chain(n_tokens=4, n_labels=3):
    random = np.random.default_rng(n_labels)
    return [
        random.normal(size=shape)
        for shape in [(n_tokens, n_labels), (n_labels, n_labels), n_labels, n_labels]
    ]


@pytest.mark.parametrize(("n_tokens", "n_labels"), [(1, 3), (5, 3), (3, 1), (3, 9), (2, 37)])
def test_masked_results_equal_enumeration(kernels, n_tokens, n_labels):
    scores, transitions, start, end = chain = random_chain(n_tokens, n_labels)
    mask = np.random.default_rng(0).random(scores.shape) < 0.7
    mask[:, 0], transitions[1:, -1] = True, -np.inf
    states = np.where(mask, scores, -np.inf)
    states[0] += start
    states[-1] += end
    answer, (paths, totals) = by_enumeration(states, transitions), all_paths(states, transitions)
    order = np.argsort(-totals)[: min(50, np.isfinite(totals).sum())]

    labels, score = inference.viterbi(*chain, mask=mask)
    assert_array_equal(labels, paths[order[0]])
    assert score == pytest.approx(answer.best_score)
    found = inference.forward_backward(*chain, mask=mask, pairwise=True)
    for value, expected in zip(found, answer[:3], strict=True):
        assert_allclose(value, expected, atol=1e-12)
    ranked = inference.nbest(*chain, mask=mask, n=50)
    assert_array_equal([path.labels for path in ranked], paths[order])
    assert_allclose([path.score for path in ranked], totals[order])
    assert mask[range(n_tokens), inference.sample(*chain, mask=mask, n_samples=50, random_state=0)].all()
    assert np.isfinite(scores).all()  # the mask was not written into the caller's array


def test_marginals_are_the_gradient_of_log_z():
    chain = random_chain()
    _, tokens, pairs = inference.forward_backward(*chain, pairwise=True)
    for array, gradient in zip(chain, [tokens, pairs.sum(axis=0), tokens[0], tokens[-1]], strict=True):
        for cell in np.ndindex(array.shape):
            values = []
            for step in 1e-6, -2e-6, 1e-6:
                array[cell] += step
                values.append(inference.forward_backward(*chain).log_z)
            assert (values[0] - values[1]) / 2e-6 == pytest.approx(gradient[cell], abs=1e-7)


def test_draws_fit_the_distribution():
    scores, transitions = random_chain(3)[:2]
    draws = inference.sample(scores, transitions, n_samples=50_000, random_state=0)
    odds = np.exp(all_paths(scores, transitions)[1])
    assert (
        stats.chisquare(np.bincount(draws @ [9, 3, 1], minlength=27), 50_000 * odds / odds.sum()).pvalue
        > 0.01
    )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_form_of_batch_gives_the_same(function):
    seed = {"random_state": 0} if function is inference.sample else {}
    random, lengths, moves = np.random.default_rng(0), [3000, 0, 1, 2500], random_chain()[1:]
    padded = random.normal(size=(4, 3, 3000)).astype(np.float32).transpose(0, 2, 1)
    mask = random.random(padded.shape) < [1, 0.5, 0.5]
    for table, length in zip(padded, lengths, strict=True):
        table[length:] = np.nan
    tables = [table[:length].astype(float) for table, length in zip(padded, lengths, strict=True)]
    masks = [part[:length] for part, length in zip(mask, lengths, strict=True)]
    listed = function(tables, *moves, mask=masks, **seed)
    assert_equal(function(padded, *moves, mask=mask, lengths=lengths, n_jobs=2, **seed), listed)
    assert_equal(function([table.tolist() for table in tables], *moves, mask=masks, **seed), listed)
    single = function(padded[0], *moves, mask=mask[0], **seed)
    assert_equal([single], function(tables[:1], *moves, mask=masks[:1], **seed))
    if not seed:
        assert_equal(single, listed[0])
    assert function([], *moves) == []


@pytest.mark.parametrize(("scheme", "prefixes"), [("bio", "BI"), ("bioes", "BIES"), ("bilou", "BILU")])
def test_a_scheme_allows_exactly_the_well_formed_paths(scheme, prefixes):
    labels = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "XY")]
    everything = [list(tags) for tags in itertools.product(labels, repeat=3)]
    valid = {tuple(tags) for tags in metrics.convert_scheme(everything, to=scheme)}
    paths = inference.nbest(np.zeros((3, len(labels))), *inference.scheme_constraints(labels, scheme), n=1000)
    assert sorted(tuple(labels[i] for i in path.labels) for path in paths) == sorted(valid)


ZEROS = np.zeros((2, 2))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [ZEROS, [[0, 0], [0, np.nan]]]}, "nan at sequence 1, token 1, label 1"),
        ({"scores": [[0, np.inf]]}, "inf at sequence 0, token 0, label 1"),
        ({"scores": np.zeros(2)}, "shape"),
        ({"scores": [0.0, 1.0]}, "shape"),
        ({"scores": np.zeros((2, 3))}, r"\(n_tokens, 2\).*not \(2, 3\)"),
        ({"scores": [ZEROS, np.zeros((1, 3))]}, r"scores\[1\]"),
        ({"scores": [[0, 1], [0]]}, "differ in length"),
        ({"scores": [["a", "b"]]}, "real numbers"),
        ({"scores": None}, "real numbers"),
        ({"scores": np.full((2, 2), 1e308)}, "overflow"),
        ({"transitions": np.zeros((2, 3))}, "transitions must have the shape"),
        ({"transitions": [[0, np.nan], [0, 0]]}, r"transitions\[0, 1\] is nan"),
        ({"transitions": ZEROS > 0}, "not True and False"),
        ({"transitions": np.full((2, 2), -np.inf)}, "no path through sequence 0"),
        ({"start": [0, np.inf]}, r"start\[1\] is inf"),
        ({"end": [0]}, "end must have the shape"),
        ({"mask": ZEROS}, "boolean"),
        ({"mask": ZEROS > 0}, "no path"),
        ({"mask": [[True, True]]}, "2 tokens in scores, but 1 in mask"),
        ({"scores": np.zeros((3, 4, 2)), "mask": np.ones((3, 4), dtype=bool)}, "pass lengths"),
        ({"lengths": [1, 1]}, "padded batch"),
        ({"scores": [ZEROS], "lengths": [3]}, r"lengths\[0\] must be from 0 to 2"),
        ({"scores": [ZEROS], "lengths": [1.5]}, "an integer per sequence"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_refused(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(**{"scores": ZEROS, "transitions": ZEROS} | arguments)


def test_bad_schemes_and_counts_are_refused():
    with pytest.raises(ValueError, match=r"'S-X' .* not a tag of the 'bio' scheme"):
        inference.scheme_constraints(["O", "S-X"])
    with pytest.raises(ValueError, match="scheme must be one of"):
        inference.scheme_constraints(["O"], None)
    with pytest.raises(TypeError, match="order of the columns"):
        inference.scheme_constraints({"O", "B-X"})
    with pytest.raises(ValueError, match="At most the 10,000 best"):
        inference.nbest(np.zeros((30, 2)), ZEROS, n=10**6)
