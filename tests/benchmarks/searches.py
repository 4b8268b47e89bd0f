"""CRFCV against GridSearchCV over CRF, and GridSearchCV with one process against two.

python tests/benchmarks/searches.py [name, default ner]
"""

import sys

import workloads
from sklearn.model_selection import GridSearchCV
from speed import seconds

from skcrf import CRF, CRFCV
from skcrf.metrics import span_f1_scorer

C1S, C2S = [0, 0.03, 0.1, 0.3], [0.01, 0.1, 1]


def main(name="ner"):
    X, y, X_test, y_test, _ = workloads.load(name)
    grid = GridSearchCV(CRF(), {"c1": C1S, "c2": C2S}, cv=3, scoring=span_f1_scorer)
    path_search = CRFCV(c1s=C1S, c2s=C2S, cv=3, scoring=span_f1_scorer)
    ours, one = seconds(lambda: path_search.fit(X, y), 1), seconds(lambda: grid.fit(X, y), 1)
    print(f"CRFCV {ours:.1f} s, GridSearchCV {one:.1f} s: {one / ours:.1f}×")
    points = [(point["c1"], point["c2"]) for point in grid.cv_results_["params"]]
    means = dict(zip(points, grid.cv_results_["mean_test_score"], strict=True))
    for model, point in (path_search, (path_search.c1_, path_search.c2_)), (grid, points[grid.best_index_]):
        on_test = span_f1_scorer(model, X_test, y_test)
        print(f"  chose {point}: F1 {means[point]:.4f} on the grid's folds, {on_test:.4f} on test")
    two = seconds(lambda: grid.set_params(n_jobs=2).fit(X, y), 1)
    print(f"GridSearchCV with n_jobs=2: {two:.1f} s, {one / two:.1f}× as fast as with 1")


if __name__ == "__main__":
    main(*sys.argv[1:])
