import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skcrf import CRF, SequenceMatrix

LENGTHS = [2, 0, 3, 1]
ROWS = [[0, 1], [], [2, 3, 4], [5]]
TABLE = np.random.default_rng(0).normal(size=(6, 9)) * (np.random.default_rng(1).random((6, 9)) < 0.6)
NAMES = list("abcdefghi")


@pytest.fixture
def matrix():
    blocks = {"dense": TABLE[:, 4:7], "edge": TABLE[:, 7:]}
    return SequenceMatrix.from_arrays(sparse.csr_array(TABLE[:, :4]), LENGTHS, feature_names=NAMES, **blocks)


def test_it_describes_itself(matrix):
    assert (matrix.shape, np.shape(matrix), len(matrix), matrix.n_tokens) == ((4, 9), (4, 9), 4, 6)
    assert (matrix.offsets.tolist(), matrix.lengths.tolist()) == ([0, 2, 2, 5, 6], LENGTHS)
    assert matrix.feature_names.tolist() == NAMES
    assert repr(matrix) == "<SequenceMatrix: 4 sequences, 6 tokens, 4 sparse + 3 dense + 2 edge features>"
    assert_array_equal(matrix.toarray(), TABLE)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_sparse_format_is_read(form, family):
    given = getattr(sparse, f"{form}_{family}")(TABLE)
    assert_array_equal(SequenceMatrix.from_arrays(given, LENGTHS).toarray(), TABLE)


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, np.float16, np.float32, object])
def test_dense_tables_of_any_type_and_order(dtype):
    table = np.asfortranarray(TABLE > 0).astype(dtype)
    assert_array_equal(SequenceMatrix.from_arrays(table, iter(LENGTHS)).toarray(), TABLE > 0)


@pytest.mark.parametrize(
    "key",
    [
        slice(1, 3),
        slice(None, None, -1),
        slice(0, 0),
        [],
        [3, 0, 0, -2],
        [1],
        np.array([True, False, True, True]),
    ],
    ids=str,
)
def test_indexing_takes_whole_sequences(matrix, key):
    chosen = [ROWS[index] for index in np.arange(4)[key]]
    for part in matrix[key], matrix[key, ...], matrix[key, :]:
        assert part.lengths.tolist() == [len(rows) for rows in chosen]
        assert_array_equal(part.toarray(), TABLE[[row for rows in chosen for row in rows]])


def test_an_integer_or_iteration_gives_one_sequence(matrix):
    assert_array_equal(matrix[np.int64(-2)].toarray(), TABLE[2:5])
    for sequence, rows in zip(matrix, ROWS, strict=True):
        assert_array_equal(sequence.toarray(), TABLE[rows])


@pytest.mark.parametrize("key", [4, -5, [4], [[0]], [True], (0, 1), (slice(None), [0]), 0.5, None], ids=str)
def test_bad_indices_are_refused(matrix, key):
    with pytest.raises(IndexError):
        matrix[key]


def test_scaling_and_copies_leave_the_original(matrix):
    for scaled in matrix * 2, np.float64(2) * matrix:
        assert_array_equal(scaled.toarray(), 2 * TABLE)
    matrix.tocsr().data[:] = matrix.offsets[:] = 7
    for same in matrix, copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix)):
        assert_array_equal(same.toarray(), TABLE)
        assert same.feature_names.tolist() == NAMES


def test_joined_matrices_keep_each_name_with_its_column(matrix):
    other = SequenceMatrix.from_arrays(sparse.csr_array(-TABLE[:, :2]), LENGTHS, feature_names=["y", "z"])
    columns = dict(zip([*NAMES, "y", "z"], np.hstack([TABLE, -TABLE[:, :2]]).T, strict=True))
    for joined in np.hstack([matrix, other]), np.concatenate([other, matrix], axis=1):
        assert sorted(joined.feature_names) == sorted(columns)
        assert_array_equal(joined.toarray().T, [columns[name] for name in joined.feature_names])


def test_a_column_without_a_name_is_called_by_its_number(matrix):
    unnamed = SequenceMatrix.from_arrays(TABLE[:, :2], LENGTHS)
    assert np.hstack([matrix, unnamed]).feature_names.tolist() == [*"abcdefg", "x7", "x8", "h", "i"]


def test_joining_needs_the_same_sequences(matrix):
    with pytest.raises(ValueError, match="same lengths"):
        np.hstack([matrix, matrix[::-1]])
    with pytest.raises(TypeError, match="from_arrays"):
        np.hstack([matrix, TABLE])


@pytest.mark.parametrize(
    "lengths", [[2, 3], [7, -1], [3.0, 3.0], [[3, 3]], 6, [2**63 - 1, 2**63 - 1, 8]], ids=str
)
def test_wrong_lengths_are_refused(lengths):
    with pytest.raises(ValueError, match="lengths"):
        SequenceMatrix.from_arrays(TABLE, lengths)


@pytest.mark.parametrize("column", [1, 5, 8])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_refused_with_the_place(column, value):
    table = TABLE.copy()
    table[3, column] = value
    with pytest.raises(ValueError, match=f"'x{column}' is {value} at sequence 2, token 1"):
        SequenceMatrix.from_arrays(
            sparse.csr_array(table[:, :4]), LENGTHS, dense=table[:, 4:7], edge=table[:, 7:]
        )


@pytest.mark.parametrize(
    ("form", "attribute"),
    [
        ("csr", "indices"),
        ("csr", "indptr"),
        ("csc", "indices"),
        ("csc", "indptr"),
        ("coo", "row"),
        ("coo", "col"),
        ("bsr", "indices"),
        ("bsr", "indptr"),
    ],
)
@pytest.mark.parametrize("value", [-1, 10**8])
def test_indices_out_of_range_are_refused(form, attribute, value):
    broken = sparse.csr_array(TABLE).asformat(form)
    getattr(broken, attribute)[1] = value
    with pytest.raises(ValueError, match="out of range"):
        SequenceMatrix.from_arrays(broken, LENGTHS)
    with pytest.raises(ValueError, match="out of range"):
        CRF().fit([broken], [list("ababab")])


@pytest.mark.parametrize("table", [TABLE[0], TABLE[None], TABLE * 1j, TABLE.astype(str), None])
def test_what_is_no_table_of_real_numbers_is_refused(table):
    with pytest.raises((TypeError, ValueError), match=r"2-D|real numbers"):
        SequenceMatrix.from_arrays(table, LENGTHS)


def test_repeated_and_unsorted_entries_add_up():
    repeated = sparse.csr_array((np.ones(5), [1, 0, 1, 0, 0], [0, 3, 5]), shape=(2, 2))
    forms = [SequenceMatrix.from_arrays(table, [2]) for table in (repeated, np.array([[1.0, 2], [2, 0]]))]
    models = [CRF(all_possible_states=True, tol=1e-10).fit(form, [["a", "b"]]) for form in forms]
    assert_allclose(models[0].coef_, models[1].coef_, atol=1e-5)
