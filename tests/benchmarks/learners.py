"""One online learner beside CRFsuite's same algorithm, on the chunk workload.

Usage: python tests/benchmarks/learners.py {ap,pa,arow,l2sgd,svm}

Both sides start from the same feature dicts and run 20 epochs on one thread.
CRFsuite has no SVM, which runs alone and with its defaults.
"""

import sys
import time

import sklearn_crfsuite
import workloads

from skcrf import CRF, StructuredPerceptron, StructuredSVM, metrics

EPOCHS = 20
FIXED = {"max_iter": EPOCHS, "tol": None, "random_state": 0}
LEARNERS = {
    "ap": StructuredPerceptron(**FIXED),
    "pa": StructuredPerceptron(update="pa", **FIXED),
    "arow": StructuredPerceptron(update="arow", **FIXED),
    "l2sgd": CRF(solver="sgd", c2=1.0, **FIXED),
    "svm": StructuredSVM(random_state=0),
}


def run(name, model, data):
    start = time.perf_counter()
    model.fit(data.X_train, data.y_train)
    seconds = time.perf_counter() - start
    f1 = metrics.span_f1_score(data.y_test, list(model.predict(data.X_test)))
    print(f"{name}: {seconds:.2f} s, span F1 {100 * f1:.2f}", flush=True)
    return seconds


def main(algorithm):
    data = workloads.load("chunk")
    model = LEARNERS[algorithm]
    ours = run(f"skcrf {algorithm}", model, data)
    print(f"{model.n_iter_} epochs, last loss {model.loss_curve_[-1]:.6g}")
    if algorithm != "svm":
        theirs = run("CRFsuite", sklearn_crfsuite.CRF(algorithm=algorithm, max_iterations=EPOCHS), data)
        print(f"{theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
