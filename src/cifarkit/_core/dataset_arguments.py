"""Checks the images, labels, classes and indices that users give to a `Dataset`."""

from collections.abc import Iterable, Set

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._core.arrays import IMAGE_SHAPE, SIDE, Array, Int64Array, Uint8Array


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


def to_array(rows: ArrayLike | Set[int]) -> Array:
    """Sorts a set of numbers, whose own order can differ from run to run."""
    if isinstance(rows, set | frozenset) and (array := np.array([*rows])).dtype.kind in "iuf":
        return np.sort(array)
    return np.asarray(rows)


def to_index(rows: ArrayLike | Set[int], count: int) -> Array:
    array = to_array(rows)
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
