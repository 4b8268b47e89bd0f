"""Edge features express what state features and plain transitions cannot."""

import itertools

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skcrf import CRF, StructuredPerceptron, StructuredSVM, TemplateVectorizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# One wrong transition spoils every later label, so the SVM needs wide margins, and a weak penalty to afford them.
LEARNERS = [CRF(), StructuredPerceptron(random_state=0), StructuredSVM(C=10, random_state=0)]


def switches(n_sequences, length, seed):
    """A lamp starts off, and each "flip" switches it: the word decides the transition, not the label."""
    flips = np.random.default_rng(seed).integers(2, size=(n_sequences, length))
    X = [["start", *(("keep", "flip")[flip] for flip in row)] for row in flips]
    y = [["off", *(("off", "on")[total % 2] for total in itertools.accumulate(row))] for row in flips]
    return X, y


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_edge_features_solve_a_task_that_plain_transitions_cannot(learner):
    train, longer = switches(200, 12, seed=0), switches(100, 60, seed=1)

    def accuracy(vectorizer):
        return make_pipeline(vectorizer, learner).fit(*train).score(*longer)

    assert accuracy(TemplateVectorizer("word[0]", edge_templates="word[0]")) == 1
    assert accuracy(TemplateVectorizer(["word[-2..2]", "word[-1]|word[0]", "word[0]|word[1]"])) < 0.6
