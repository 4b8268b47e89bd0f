"""The parts of the scikit-learn objects that hold a model."""

from typing import Any

from sklearn.pipeline import Pipeline

from ._wrapped import is_search, own_vectorizer


def without_search(model: Any) -> Any:
    """The best estimator of a fitted search; anything else as it is."""
    return getattr(model, "best_estimator_", model) if is_search(model) else model


def steps_of(model: Any) -> list[Any]:
    """The estimators that data passes through, in order, with searches and nested Pipelines opened."""
    model = without_search(model)
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    return (
        []
        if model is None or (isinstance(model, str) and model == "passthrough")
        else [*own_vectorizer(model), model]
    )
