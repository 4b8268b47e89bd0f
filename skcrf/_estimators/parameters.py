"""What the estimators' parameters may be. Each estimator lists its rules in a table, by name."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.utils import check_random_state

from .._prediction.probabilistic import DECODERS
from .._utils import check_flags, check_number, check_option, count_threads

Rule = Callable[[str, Any], object]  # raises if the parameter of this name cannot have this value


def number(low: float = 0, high: float = math.inf, *, integer: bool = False, exclusive: bool = False) -> Rule:
    return partial(check_number, low=low, high=high, integer=integer, exclusive=exclusive)


def one_of(*options: str) -> Rule:
    return partial(check_option, options=options)


def optional(rule: Rule) -> Rule:
    return lambda name, value: value is None or rule(name, value)


def flags(*names: str) -> dict[str, Rule]:
    return dict.fromkeys(names, lambda name, value: check_flags(**{name: value}))


COUNT = number(1, integer=True)
POSITIVE = number(exclusive=True)
DECODER = one_of(*DECODERS)
FITTING: dict[str, Rule] = {
    "tol": optional(number()),
    "verbose": lambda name, value: isinstance(value, bool) or number(integer=True)(name, value),
    "random_state": lambda _, value: check_random_state(value),
    "n_jobs": lambda _, value: count_threads(value),
}
