"""Checks the arguments of public functions. Each error says which values are allowed."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import numpy as np

from cifarkit._core.system.files import full_path

T = TypeVar("T")


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_bool(name: str, value: object) -> bool:
    """Returns `value` as a bool. A string such as "false" is refused: it would count as true."""
    return bool(one_of(name, value, (False, True)))


def is_path(value: object) -> bool:
    """Returns whether `value` is a path. "" is not, since it is most likely an unset variable."""
    return isinstance(value, str | os.PathLike) and value != ""


def check_path(name: str, value: str | os.PathLike[str]) -> Path:
    if not is_path(value):
        raise ValueError(f"{name} must be a path, not {value!r}")
    return full_path(value)


def check_int(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Returns `value` as an int from `low` to `high`, both included. True and 4.0 are refused."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        integer = int(value)
        if low <= integer <= high:
            return integer
    raise ValueError(f"{name} must be a whole number {_describe_range(low, high)}, not {value!r}")


def check_number(name: str, value: object, low: float, high: float = math.inf) -> float:
    """Returns `value` as a finite float from `low` to `high`, both included."""
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool):
        real = float(value)
        if math.isfinite(real) and low <= real <= high:
            return real
    raise ValueError(f"{name} must be a number {_describe_range(low, high)}, not {value!r}")


def _describe_range(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"
