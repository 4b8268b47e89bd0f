"""Accuracy on dev splits at several values of tol, with the presets and an otherwise default CRF.

python tests/benchmarks/stopping.py
"""

from presets import TASKS, load

from skcrf import CRF, TemplateVectorizer

TOLERANCES = 1e-1, 1e-2, "auto", 1e-4, 1e-6


def main():
    print("| Corpus |", *(f"`tol={tol!r}` |" for tol in TOLERANCES))
    for name, task in TASKS.items():
        X, y, X_dev, y_dev = load(task, "dev")
        vectorizer = TemplateVectorizer(task.preset)
        X, X_dev = vectorizer.fit_transform(X), vectorizer.transform(X_dev)
        models = (CRF(tol=tol, n_jobs=2).fit(X, y) for tol in TOLERANCES)
        print(f"| {name} |", *(f"{100 * crf.score(X_dev, y_dev):.2f} ({crf.n_iter_}) |" for crf in models))


if __name__ == "__main__":
    main()
