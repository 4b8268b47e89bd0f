import pickle

import numpy as np
import pytest

from skcrf import CRF, HMM, TemplateVectorizer, metrics
from skcrf._utils.errors import InputError


@pytest.mark.parametrize(
    "call",
    [
        lambda: CRF().fit([[{}], [{}, {}, {"a": np.nan}]], [["O"], ["O"] * 3]),
        lambda: CRF().fit([[{}], [{}] * 3], [["O"], ["O", "O", None]]),
        lambda: CRF(constraints="bio").fit([[{}], [{}] * 3], [["O"], ["O", "O", "I-X"]]),
        lambda: HMM(2).fit([["a"], ["a", "b", 0.5]]),
        lambda: TemplateVectorizer().fit([["a"], ["a", "b", None]]),
        lambda: metrics.extract_spans([["O"], ["O", "O", "sequence 1"]]),
    ],
)
def test_an_error_keeps_its_place_as_fields_through_a_pickle(call):
    with pytest.raises(InputError, match="sequence 1, token 2") as caught:
        call()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.sequence, error.token, str(error)) == (1, 2, str(caught.value))
    expected = str(error).replace("sequence 1, token 2", "sequence 11, token 2")
    assert str(error.restate(first_sequence=10)) == expected
