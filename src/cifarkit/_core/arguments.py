"""Argument checks whose messages list the right values."""

import math
from collections.abc import Collection
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def whole(name: str, value: object, low: int, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`, both included. True and 4.0 are not accepted."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        number = int(value)
        if low <= number <= high:
            return number
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")
