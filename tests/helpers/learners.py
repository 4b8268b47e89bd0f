"""Every learner, for the tests that must hold for all of them."""

from typing import NamedTuple

from sklearn.pipeline import make_pipeline

from skcrf import CRF, HMM, StructuredPerceptron, StructuredSVM

X = [
    ["Ana", "lives", "in", "Lima"],
    ["Rome", "sees", "Bo"],
    ["Bo", "lives"],
    ["in", "Rome", "Ana", "sees", "Lima"],
] * 3
Y = [
    [{"Ana": "B-PER", "Bo": "B-PER", "Lima": "B-LOC", "Rome": "B-LOC"}.get(word, "O") for word in words]
    for words in X
]


class Learner(NamedTuple):
    kind: type
    parameters: dict
    takes_features: bool = True

    def make(self, **parameters):
        return self.kind(**{"random_state": 0} | self.parameters | parameters)

    def encode(self, sentences):
        """Words, as this learner takes them."""
        return (
            [[{"word": word} for word in words] for words in sentences] if self.takes_features else sentences
        )

    def fit(self, sentences=X, y=Y, **parameters):
        return self.make(**parameters).fit(self.encode(sentences), y)

    def tagger(self, vectorizer):
        """A pipeline that takes words."""
        return make_pipeline(vectorizer if self.takes_features else "passthrough", self.make())


LEARNERS = {
    "lbfgs": Learner(CRF, {"solver": "lbfgs", "c2": 0.1}),
    "owlqn": Learner(CRF, {"solver": "lbfgs", "c1": 0.05, "c2": 0.05}),
    "sgd": Learner(CRF, {"solver": "sgd", "c2": 0.1}),
    "perceptron": Learner(StructuredPerceptron, {}),
    "pa": Learner(StructuredPerceptron, {"update": "pa"}),
    "arow": Learner(StructuredPerceptron, {"update": "arow"}),
    "svm": Learner(StructuredSVM, {}),
    "hmm": Learner(HMM, {}, takes_features=False),
}
