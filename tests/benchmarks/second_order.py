"""What order=2 costs on the chunking workload, in processor time, and what it gains."""

import time

from workloads import load

from skcrf import CRF, DictSequenceVectorizer, StructuredPerceptron

X, y, X_test, y_test = load("chunk")[:4]
vectorizer = DictSequenceVectorizer()
X, X_test = vectorizer.fit_transform(X), vectorizer.transform(X_test)
for learner, options in (
    (CRF, {}),
    (CRF, {"constraints": None}),
    (StructuredPerceptron, {"max_iter": 2, "tol": None}),
):
    for order in 1, 2:
        model, started = learner(order=order, random_state=0, **options), time.process_time()
        model.fit(X, y)
        fitted, accuracy = time.process_time(), model.score(X_test, y_test)
        print(
            f"{model!r}: {model.n_iter_} iterations of {1000 * (fitted - started) / model.n_iter_:.0f} ms,",
            f"{len(model.triple_features_)} triples, accuracy {accuracy:.4f} in {time.process_time() - fitted:.2f} s",
        )
