import numpy as np
import pytest
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from skcrf import TextSpan, metrics


def test_the_measures_agree_with_seqeval():
    rng = np.random.default_rng(0)
    tags = [rng.choice(["O", "B-A", "I-A", "B-B", "I-B"], (40, 4)).tolist() for _ in range(2)]
    spans = [[[(3 * a, 3 * b + 2, kind) for kind, a, b in get_entities(row)] for row in y] for y in tags]
    expected = classification_report(*tags, output_dict=True)
    assert metrics.offset_report(*spans, output_dict=True) == {
        k: pytest.approx(v) for k, v in expected.items()
    }
    for name, column in ("precision", "precision"), ("recall", "recall"), ("f1", "f1-score"):
        measure = getattr(metrics, f"offset_{name}_score")
        assert measure(*spans) == pytest.approx(expected["micro avg"][column])
        assert measure(*spans, labels=["B"], average=None) == pytest.approx([expected["B"][column]])


def test_overlaps_repeats_and_weights():
    true = [[(0, 5, "A"), (0, 3, "A"), (0, 3, "A")], [(1, 2, "B")], []]
    found = [[TextSpan(0, 3, "A", 0.9, "Ana")], [(1, 2, "B")], []]
    assert metrics.offset_precision_score(true, found) == 1
    assert metrics.offset_recall_score(true, found, sample_weight=[1, 3, 1]) == pytest.approx(4 / 5)
    assert metrics.offset_accuracy_score(true, found, sample_weight=[2, 1, 1]) == 0.5


@pytest.mark.parametrize(
    ("true", "found", "message"),
    [
        ([[]], [[], []], "y_true has 1 lists of spans, but y_pred has 2"),
        ([[]], [["B-PER"]], "y_pred, record 0: a span must be"),
        ([], [], "no texts"),
    ],
)
def test_wrong_input_is_refused(true, found, message):
    with pytest.raises(ValueError, match=message):
        metrics.offset_f1_score(true, found)
