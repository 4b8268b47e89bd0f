"""Prediction methods, lifted from lists to bags."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._labels import RawLabels
from .._validation import check_same_lengths, check_sample_weight
from .bags import Examples, is_bag, is_example, map_partitions, naming_partition
from .shard import accuracy_of, count_hits


def over_bags(method: Callable[..., Any]) -> Any:
    """The same method, which for a bag of sequences returns a lazy bag with a result for each."""

    @functools.wraps(method)
    def lifted(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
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


def snapshot(model: Any) -> Any:
    """The model as it is now: a bag is lazy, and a refit may come before it is computed."""
    _ = model._model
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


def log_likelihoods(model: Any, bag: Any) -> Any:
    return map_partitions(_log_likelihood, snapshot(model), bag)


def _log_likelihood(model: Any, index: int, items: Iterable[Any]) -> list[float]:
    with naming_partition(index):
        examples = Examples(items)
        return model.log_likelihood(model._matrix(iter(examples)), examples.y).tolist()


def accuracy(model: Any, bag: Any) -> float:
    return accuracy_of(*np.sum(map_partitions(_score, snapshot(model), bag).compute(), axis=0).tolist())


def _score(model: Any, index: int, items: Iterable[Any]) -> list[tuple[float, float]]:
    with naming_partition(index):
        examples = Examples(items)
        chains, raw = model._chains(iter(examples)), RawLabels(examples.y)
        check_same_lengths(np.diff(chains.offsets), np.diff(raw.offsets))
        if not model.partial_labels:
            raw.refuse_open()
        weights = check_sample_weight(examples.weights, len(chains.matrix))
        return [count_hits(raw.encode(model._model.labels), model._decode(chains), weights)]
