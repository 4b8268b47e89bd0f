"""The figures of docs/tables.md: handwritten words and well logs.

SKCRF_DATA=folder python tests/benchmarks/tables.py {ocr,ocr-tuning,wells} [--order 2] [--cache folder]

"ocr" learns from fold 1 and tests on the other nine. "ocr-tuning" cross-validates c2 inside fold 1. With --cache,
the forests' probabilities are kept there, so that another run fits only the chains.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skcrf import CRF
from skcrf._estimators.tabular import TabularCRF

DATA = Path(os.environ.get("SKCRF_DATA", "."))
LOGS = ["GR", "ILD_log10", "DeltaPHI", "PHIND", "PE", "NM_M", "RELPOS"]


def forest_probabilities(X, y, new):
    return RandomForestClassifier(200, random_state=0).fit(X, y).predict_proba(new)


class CachedForest(ClassifierMixin, BaseEstimator):
    """A forest of 200 trees, which is grown only if the cache lacks its answer."""

    def __init__(self, cache=None):
        self.cache = cache

    def fit(self, X, y):
        self.data_, self.classes_ = (X, y.astype(str)), np.unique(y)
        return self

    def predict_proba(self, X):
        return Memory(self.cache, verbose=0).cache(forest_probabilities)(*self.data_, X)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def letters():
    table = pd.read_csv(DATA / "ocr" / "letters.csv.xz")
    y, is_train = table.pop("letter"), table.pop("fold") == 1
    return table[is_train], y[is_train], table[~is_train], y[~is_train]


def report(name, predicted, y):
    print(f"| {name} | {100 * np.mean(predicted == y):.1f} |", flush=True)


def ocr(order, forest):
    X, y, X_test, y_test = letters()
    for name, classifier in ("pixels", None), ("a forest", forest):
        if classifier is None and order > 1:
            continue
        model = TabularCRF(CRF(order=order), sequence="word", classifier=classifier).fit(X, y)
        for decoder in "marginal", "viterbi":
            report(f"On {name}, {decoder}", model.set_params(decoder=decoder).predict(X_test), y_test)
    pixels = model._transform(X_test.drop(columns="word"))
    report("The forest alone", model.classifier_.predict(pixels), y_test)


def ocr_tuning(order, forest):
    X, y, _, _ = letters()
    for c2 in 0.01, 0.1, 1:
        model = TabularCRF(CRF(c2=c2, order=order), sequence="word", classifier=forest)
        report(f"c2={c2}", cross_val_predict(model, X, y, groups=X["word"], cv=GroupKFold(3)), y)


def wells(order, _):
    table = pd.read_csv(DATA / "facies" / "facies_vectors.csv")
    y, folds = table["Facies"], {"groups": table["Well Name"], "cv": LeaveOneGroupOut()}
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    for categories in [], ["Formation"]:
        X = table[["Well Name", "Depth", *LOGS, *categories]]
        encoder = make_column_transformer(
            (numbers, LOGS), (OneHotEncoder(handle_unknown="ignore"), categories)
        )
        models = {"logistic regression": make_pipeline(encoder, LogisticRegression(max_iter=1000))}
        for decoder in "marginal", "viterbi":
            models[decoder] = TabularCRF(
                CRF(order=order), sequence="Well Name", sort_by="Depth", decoder=decoder
            )
        for name, model in models.items():
            report(", ".join([name, *categories]), cross_val_predict(model, X, y, **folds), y)


if __name__ == "__main__":
    tasks = {"ocr": ocr, "ocr-tuning": ocr_tuning, "wells": wells}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--order", type=int, default=1)
    parser.add_argument("--cache")
    arguments = parser.parse_args()
    tasks[arguments.task](arguments.order, CachedForest(arguments.cache))
