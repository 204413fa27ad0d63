"""Copies a dataset as starting a worker process does, so that later edits do not reach threads."""

import copy
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import CIFAR10
from torchvision.transforms import Compose

from cifarkit._core.arrays import Int64Array, Uint8Array
from cifarkit._core.system.threads import default_threads, map_ahead
from cifarkit._speedup.core.fallback import require
from cifarkit._speedup.dataloader.datasets import base_class_of, cifars_in, locate, to_array
from cifarkit._speedup.dataloader.sources import ChosenImages, transforms_in

_SHARED = "its dataset holds memory that it may share with its workers"
_CHUNK_BYTES = 2**22
_MAX_COPIES = 3  # For training, validation and testing.

# The latest copy of a `data` array, by that array's id, for as long as that array lives. All
# loaders and epochs use it while it is equal, since new memory for 150 MB is slow to get.
_copies: dict[int, tuple[weakref.ref[Any], Uint8Array]] = {}


def copy_for_workers(dataset: Any, *, is_forked: bool) -> Any:
    """Returns a copy that is made of torch's and torchvision's classes, so they can read it too.

    It falls back if a worker would see later edits, or if the kernel cannot make every sample.

    Args:
        is_forked: whether workers would start by fork. Otherwise torch would move each tensor to
            shared memory.
    """
    new = _copy_without_images(dataset, is_forked)
    parts, _ = locate(new, np.arange(len(new)), is_copy=True)
    reachable = {part.cifar: part.indices for part in parts}
    for cifar in cifars_in(new):
        cifar.data = _copy_images(cifar.data, reachable.get(cifar, np.empty(0, np.int64)))
    return new


def _copy_without_images(dataset: Any, is_forked: bool) -> Any:
    def copy_numbers(values: Any) -> Any:
        has_tensors = type(values) in (list, tuple) and values and torch.is_tensor(values[0])
        _require_private(values if has_tensors else [values], is_forked)
        return np.array(to_array(values))

    base = base_class_of(dataset)
    new: Any = object.__new__(base)
    if base is CIFAR10:
        _require_private([dataset.data], is_forked)
        new.data, new.targets = dataset.data, copy_numbers(dataset.targets)
        new.transform = Compose(_copy_transforms(transforms_in(dataset), is_forked))
        new.target_transform = None
    elif base is Subset:
        new.dataset = _copy_without_images(dataset.dataset, is_forked)
        new.indices = copy_numbers(dataset.indices)
        # For a bad index, an array would raise another error than these do.
        if type(dataset.indices) in (list, tuple, range):
            new.indices = new.indices.tolist()
    elif base is ConcatDataset:
        new.datasets = [_copy_without_images(each, is_forked) for each in dataset.datasets]
        new.cumulative_sizes = copy_numbers(dataset.cumulative_sizes).tolist()
    return new


def _copy_transforms(transforms: Sequence[Any], is_forked: bool) -> list[Any]:
    memo: dict[int, Any] = {}
    copied = copy.deepcopy(list(transforms), memo)
    originals = memo[id(memo)]  # `deepcopy` lists here each object that it has copied.
    derived = {id(getattr(each, "_log_ratio", None)) for each in originals}  # Private to v2.
    _require_private([each for each in originals if id(each) not in derived], is_forked)
    return copied


def _require_private(objects: Sequence[Any], is_forked: bool) -> None:
    for each in objects:
        if isinstance(each, torch.Tensor):
            require(is_forked and not each.is_shared(), _SHARED)
        elif isinstance(each, np.ndarray):
            owner: Any = each
            while isinstance(owner, np.ndarray):
                owner = owner.base
            is_private_tensor = isinstance(owner, torch.Tensor) and not owner.is_shared()
            require(owner is None or type(owner) is bytes or is_private_tensor, _SHARED)


def _copy_images(images: Uint8Array, indices: Int64Array) -> Uint8Array | ChosenImages:
    """Copies the images. If few of them can be reached, as in a client's `Subset`, only those."""
    if 4 * len(indices) < len(images):
        return ChosenImages(images, indices)
    key = id(images)
    if (entry := _copies.get(key)) and _are_equal(images, entry[1]):
        return entry[1]
    del entry
    for old in [key] if key in _copies else list(_copies)[: 1 - _MAX_COPIES]:
        _copies.pop(old, None)  # This frees a copy, unless an iterator still reads it.
    # `pop` takes the dead reference as its default. So the callback runs no Python code.
    _copies[key] = weakref.ref(images, partial(_copies.pop, key)), (new := images.copy("K"))
    return new


def _are_equal(first: Uint8Array, second: Uint8Array) -> bool:
    if (first.shape, first.strides) != (second.shape, second.strides) or first.size % 8:
        return np.array_equal(first, second)
    ours, theirs = (each.ravel("K").view(np.uint64) for each in (first, second))
    chunks = (np.s_[k : k + _CHUNK_BYTES // 8] for k in range(0, len(ours), _CHUNK_BYTES // 8))
    return all(map_ahead(lambda at: (ours[at] == theirs[at]).all(), chunks, default_threads()))
