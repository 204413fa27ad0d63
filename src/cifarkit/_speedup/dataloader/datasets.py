"""Finds the images and labels of a batch in CIFAR datasets, `Subset`s and `ConcatDataset`s.

Nothing here runs the user's code or draws a random number, so it is free to fall back.
"""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import CIFAR10

from cifarkit._core.arrays import Array, Int64Array
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.patching import is_library_code

# A class that defines one of these can change an item, or what a spawned worker receives.
_HOOKS = {"__getitem__", "__getitems__", "__getattr__", "__getattribute__"}
_HOOKS |= {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
_DECISIVE_NAMES: dict[type, set[str]] = {
    CIFAR10: _HOOKS | {"data", "targets", "transform", "target_transform"},
    Subset: _HOOKS | {"dataset", "indices"},
    ConcatDataset: _HOOKS | {"datasets", "cumulative_sizes", "__len__"},
}
# The classes of numbers that every version of torch collates, and the dtype that each gets.
_DTYPES: dict[type, np.dtype[Any]] = {int: np.dtype(np.int64), float: np.dtype(np.float64)}
_DTYPES |= {each.type: each for each in map(np.dtype, ("u1", "i1", "i2", "i4", "i8", "f4", "f8"))}
_TENSOR_DTYPES = {getattr(torch, dtype.name) for dtype in _DTYPES.values()}
_INDEX_TYPES = {int, np.int64, np.int32, np.uint32, np.int16, np.uint16}
_NOT_NUMBERS = "its indices or targets are not plain numbers of one type"


class Part(NamedTuple):
    """The samples of a batch that come from one CIFAR dataset."""

    cifar: Any
    indices: Int64Array  # Their indices in that dataset.
    places: Int64Array  # Their positions in the batch.


def base_class_of(dataset: Any) -> type:
    """Returns `CIFAR10`, `Subset` or `ConcatDataset` if the dataset gives items as that does."""
    kind = type(dataset)
    for base, names in _DECISIVE_NAMES.items():
        if issubclass(kind, base):
            for owner in kind.__mro__[:-1]:
                for name in names.intersection(vars(owner)):
                    is_known = issubclass(base, owner) or owner.__module__.startswith("cifarkit.")
                    if not (is_known and is_library_code(vars(owner)[name])):
                        raise FallBack(f"{owner.__name__} has its own {name}")
            require("__getitems__" not in vars(dataset), "its dataset has its own __getitems__")
            return base
    raise FallBack(f"{kind.__name__} is not a CIFAR dataset, a Subset or a ConcatDataset")


def cifars_in(dataset: Any) -> Iterator[Any]:
    """Yields each CIFAR dataset inside a dataset. Falls back if there is any other kind."""
    base = base_class_of(dataset)
    if base is CIFAR10:
        yield dataset
    else:
        for inner in [dataset.dataset] if base is Subset else dataset.datasets:
            yield from cifars_in(inner)


def locate(dataset: Any, indices: Any, is_copy: bool) -> tuple[list[Part], Array]:
    """Returns where the samples are, and their collated labels. Falls back at an unusual index.

    Args:
        is_copy: whether it is cifarkit's own copy, which no later patch of a class concerns.
    """
    try:
        indices = _as_indices(indices)
        parts = list(_parts(dataset, indices, np.arange(len(indices)), is_copy))
        labels = [to_array(_take(part.cifar.targets, part.indices)) for part in parts]
    except (IndexError, OverflowError, AttributeError):
        raise FallBack("an index or a target is missing or out of range") from None
    if len(parts) == 1:
        return parts, labels[0]
    require(len({(each.dtype, each.shape[1:]) for each in labels}) == 1, _NOT_NUMBERS)
    places = np.concatenate([part.places for part in parts])
    return parts, np.concatenate(labels)[places.argsort()]


def _parts(dataset: Any, indices: Int64Array, places: Int64Array, is_copy: bool) -> Iterator[Part]:
    base = type(dataset) if is_copy else base_class_of(dataset)
    if base is Subset:
        inner_indices = _as_indices(_take(dataset.indices, indices))
        yield from _parts(dataset.dataset, inner_indices, places, is_copy)
        return
    size = len(dataset.data) if base is CIFAR10 else dataset.cumulative_sizes[-1]
    require(indices.view(np.uint64).max() < size, "an index is negative or out of range")
    if base is CIFAR10:
        yield Part(dataset, indices, places)
        return
    starts = [0, *dataset.cumulative_sizes]
    owners = np.searchsorted(starts[1:], indices, "right")
    for owner in set(owners.tolist()):
        chosen = owners == owner
        inner_indices = indices[chosen] - starts[owner]
        yield from _parts(dataset.datasets[owner], inner_indices, places[chosen], is_copy)


def _take(values: Any, indices: Int64Array) -> Any:
    """Returns the values at the indices, as a tuple or as a new array."""
    if type(values) in (list, tuple, range):
        return itemgetter(0, *indices.tolist())(values)[1:]  # With one index, it gives no tuple.
    return np.ascontiguousarray(to_array(values)[indices])


def _as_indices(values: Any) -> Int64Array:
    if type(values) in (list, tuple) and values and _INDEX_TYPES.issuperset(map(type, values)):
        return np.fromiter(values, np.int64, len(values))
    array = to_array(values)
    require(array.ndim == 1 and array.dtype.kind == "i", "its indices are not signed integers")
    return np.ascontiguousarray(array, np.int64)


def to_array(values: Any) -> Array:
    """Returns numbers in the dtype that `default_collate` gives them."""
    if type(values) in (list, tuple, range):
        kinds = set(map(type, values))
        if kinds == {torch.Tensor}:  # A sampler gives these if it has a tensor of indices.
            require(len({(each.dtype, each.shape) for each in values}) == 1, _NOT_NUMBERS)
            return to_array(torch.stack(values))
        require(len(kinds) == 1 and kinds <= _DTYPES.keys(), _NOT_NUMBERS)
        try:
            return np.fromiter(values, _DTYPES[kinds.pop()], len(values))
        except OverflowError:
            raise FallBack(_NOT_NUMBERS) from None
    if type(values) is torch.Tensor:
        is_plain = values.is_cpu and values.layout is torch.strided and not values.requires_grad
        require(is_plain and values.dtype in _TENSOR_DTYPES, _NOT_NUMBERS)
        values = np.from_dlpack(values)  # After `.numpy()`, it could never be resized again.
    is_array = type(values) is np.ndarray and values.dtype.isnative
    require(is_array and values.dtype.type in _DTYPES and values.ndim and values.size, _NOT_NUMBERS)
    return np.asarray(values)
