"""Prediction methods, lifted from lists to bags."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._estimators.crf import CRF
from .._labels import accuracy_of
from .._utils.types import Sequences
from .bags import BagItems, is_bag, is_example, map_partitions, naming_partition

if TYPE_CHECKING:
    from dask.bag import Bag


def over_bags(method: Callable[..., Any]) -> Any:
    """The same method, which for a bag of sequences returns a lazy bag with a result for each."""

    @functools.wraps(method)
    def lifted(self: CRF, X: Sequences, *args: object, **kwargs: object) -> Any:
        if not is_bag(X):
            return method(self, X, *args, **kwargs)
        call = inspect.signature(method).bind(self, [], *args, **kwargs)
        call.apply_defaults()
        options = dict(list(call.arguments.items())[2:])
        if options.get("allowed") is not None:
            raise ValueError(
                "allowed= cannot go with a bag. Call the method on lists, in Bag.map_partitions."
            )
        method(*call.args, **call.kwargs)  # a wrong option or an unfitted model fails now, not in compute
        if "random_state" in options:
            options["random_state"] = check_random_state(options["random_state"]).randint(2**31 - 1)
        return map_partitions(_predict, (snapshot(self), method.__name__, options), X)

    return lifted


def snapshot(model: CRF) -> CRF:
    """The model as it is now: a bag is lazy, and a refit may come before it is computed."""
    check_is_fitted(model)
    return copy.copy(model)


def _predict(shared: tuple[Any, str, dict[str, Any]], index: int, items: Iterable[Any]) -> list[Any]:
    model, method, options = shared
    if "random_state" in options:
        options = options | {"random_state": np.random.RandomState([options["random_state"], index])}
    with naming_partition(index):
        sequences = list(items)
        if sequences and all(map(is_example, sequences)):
            raise TypeError(
                f"{method} takes a bag of sequences, but these items look like (tokens, labels) pairs. Pass "
                "bag.pluck(0); or, if they are sequences, make them lists."
            )
        return list(getattr(model, method)(sequences, **options))


def log_likelihoods(model: CRF, bag: "Bag") -> Any:
    return map_partitions(_log_likelihood, snapshot(model), bag)


def _log_likelihood(model: CRF, index: int, items: Iterable[Any]) -> list[float]:
    with naming_partition(index):
        bag_items = BagItems(items)
        return model.log_likelihood(model._matrix(iter(bag_items)), bag_items.y).tolist()


def accuracy(model: CRF, bag: "Bag") -> float:
    return accuracy_of(*np.sum(map_partitions(_score, snapshot(model), bag).compute(), axis=0).tolist())


def _score(model: CRF, index: int, items: Iterable[Any]) -> list[tuple[float, float]]:
    with naming_partition(index):
        bag_items = BagItems(items)
        matrix = model._matrix(iter(bag_items))
        return [model._count_hits(matrix, bag_items.y, bag_items.weights)]
