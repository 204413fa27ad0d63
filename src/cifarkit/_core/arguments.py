"""Checks the arguments of public functions. Each error says which values are allowed."""

import math
import os
from collections.abc import Collection, Iterable, Set
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._core.arrays import IMAGE_SHAPE, SIDE, Array, Int64Array, Uint8Array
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


def to_chw_images(images: ArrayLike) -> Uint8Array:
    array = np.asarray(images)
    if array.dtype != np.uint8:
        raise ValueError(f"images must be uint8, from 0 to 255, not {array.dtype}")
    if array.shape[1:] == (SIDE, SIDE, 3):
        array = array.transpose(0, 3, 1, 2)
    # Flat images are refused, since nothing tells whether they are CHW or HWC.
    if array.shape[1:] != IMAGE_SHAPE:
        raise ValueError(f"images must be (N, 3, 32, 32) or (N, 32, 32, 3), not {array.shape}")
    return np.array(array, order="C")


def to_class_names(classes: Iterable[str]) -> tuple[str, ...]:
    names = tuple(classes) if isinstance(classes, Iterable) else ()
    unordered = isinstance(classes, set | frozenset)
    if isinstance(classes, str) or unordered or {isinstance(n, str) for n in names} != {True}:
        raise ValueError(f"classes must be a list of names, in label order, not {classes!r}")
    return tuple(map(str, names))


def to_labels(labels: ArrayLike, count: int, classes: int) -> Int64Array:
    array = np.asarray(labels)
    if array.shape not in [(count,), (count, 1)] or (count and array.dtype.kind not in "iu"):
        raise ValueError(
            f"labels must be {count:,} whole numbers, one for each image, "
            f"not {array.dtype} of shape {array.shape}"
        )
    array = array.reshape(count)
    if (wrong := np.flatnonzero((array < 0) | (array >= classes))).size:
        raise ValueError(
            f"labels must be from 0 to {classes - 1} for {classes} classes, "
            f"but image {wrong[0]} has {array[wrong[0]]}"
        )
    return array.astype(np.int64)


def to_array(indices: ArrayLike | Set[int]) -> Array:
    """Sorts a set of numbers, whose own order can differ from run to run."""
    if isinstance(indices, set | frozenset) and (array := np.array([*indices])).dtype.kind in "iuf":
        return np.sort(array)
    return np.asarray(indices)


def to_index(indices: ArrayLike | Set[int], count: int) -> Array:
    array = to_array(indices)
    if array.dtype == bool and array.shape == (count,):
        return array
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"rows must be a list of indices, a mask of {count:,} booleans or a slice, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if (wrong := array[(array < -count) | (array >= count)]).size:
        raise ValueError(f"rows must be from 0 to {count - 1}, not {wrong[0]}")
    return array.astype(np.int64)
