"""Replaces the CIFAR functions of Chainer and red-chainer. Neither needs to be installed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cifarkit._core.arguments import one_of
from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE, Array
from cifarkit._core.pixels import FLOATS, dtype_among
from cifarkit._fetching.load import load_checked

__all__ = ["TupleDataset", "get_cifar", "get_cifar10", "get_cifar100", "preprocess_cifar"]

_SHAPES = {1: (IMAGE_BYTES,), 3: IMAGE_SHAPE}


class TupleDataset:
    """Pairs images with labels: item i is `(images[i], labels[i])`, and a slice gives a list.

    >>> image, label = TupleDataset(test.images, test.labels)[0]

    Args:
        *datasets: arrays of the same length, usually the images and the labels.
    """

    def __init__(self, *datasets: Any) -> None:
        if len(lengths := {len(dataset) for dataset in datasets}) != 1:
            raise ValueError(f"images and labels must have the same length, not {sorted(lengths)}")
        self._datasets = datasets  # Chainer's name for it, which scripts use directly.

    def __len__(self) -> int:
        return len(self._datasets[0])

    def __getitem__(self, index: Any) -> Any:
        columns = tuple(dataset[index] for dataset in self._datasets)
        return list(zip(*columns, strict=True)) if isinstance(index, slice) else columns


def get_cifar10(
    withlabel: bool | None = None,
    ndim: int = 3,
    scale: float = 1.0,
    dtype: DTypeLike | None = None,
    *,
    with_label: bool | None = None,
    device: Any = None,
) -> tuple[Any, Any]:
    """Returns CIFAR-10 as (train, test).

    >>> train, test = get_cifar10(scale=255)

    Args:
        withlabel, with_label: two spellings of one option, True by default. True gives a
            `TupleDataset` of (image, int32 label), and False a bare array of images.
        ndim: 3 for images of shape (3, 32, 32), or 1 for (3072,).
        scale: pixels run from 0 to this.
        dtype: a float type, float32 by default.
        device: None for NumPy arrays, or a torch device for tensors on it.
    """
    return get_cifar(10, with_label, ndim, scale, device, withlabel=withlabel, dtype=dtype)


def get_cifar100(
    withlabel: bool | None = None,
    ndim: int = 3,
    scale: float = 1.0,
    dtype: DTypeLike | None = None,
    *,
    with_label: bool | None = None,
    device: Any = None,
) -> tuple[Any, Any]:
    """Returns CIFAR-100 as (train, test), with the fine labels.

    >>> train, test = get_cifar100(withlabel=False)

    Args:
        withlabel, with_label, ndim, scale, dtype, device: as for `get_cifar10`.
    """
    return get_cifar(100, with_label, ndim, scale, device, withlabel=withlabel, dtype=dtype)


def get_cifar(
    n_classes: int,
    with_label: bool | None = None,
    ndim: int = 3,
    scale: float = 1.0,
    device: Any = None,
    *,
    withlabel: bool | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Any, Any]:
    """Returns (train, test) of the set with 10 or 100 classes.

    >>> train, test = get_cifar(10, ndim=1)

    Args:
        n_classes: 10 or 100.
        withlabel, with_label, ndim, scale, dtype, device: as for `get_cifar10`.
    """
    name = f"cifar{one_of('n_classes', n_classes, (10, 100))}"
    preprocess = _make_preprocessor(withlabel, with_label, ndim, scale, dtype, device)
    train, test = load_checked(name)
    return preprocess(train._pixels(), train.labels), preprocess(test._pixels(), test.labels)


def preprocess_cifar(
    images: ArrayLike,
    labels: ArrayLike,
    withlabel: bool | None = None,
    ndim: int = 3,
    scale: float = 1.0,
    device: Any = None,
    *,
    with_label: bool | None = None,
    dtype: DTypeLike | None = None,
) -> Any:
    """Makes one split from your own pixels, 0 to 255, of shape (N, 3072) or (N, 3, 32, 32).

    >>> preprocess_cifar(test.images, test.labels, withlabel=False, ndim=1).shape
    (2000, 3072)

    Args:
        images: the pixels.
        labels: one whole number for each image.
        withlabel, with_label, ndim, scale, dtype, device: as for `get_cifar10`.
    """
    return _make_preprocessor(withlabel, with_label, ndim, scale, dtype, device)(images, labels)


def _make_preprocessor(
    withlabel: bool | None,
    with_label: bool | None,
    ndim: int,
    scale: float,
    dtype: DTypeLike | None,
    device: Any,
) -> Callable[[ArrayLike, ArrayLike], Any]:
    """Returns the function for these options. It checks them now, before any download."""
    flags = {bool(value) for value in (withlabel, with_label) if value is not None}
    if len(flags) > 1:
        raise ValueError("withlabel and with_label are the same option: give only one")
    shape = _SHAPES[one_of("ndim", ndim, _SHAPES)]
    floats = np.dtype(dtype_among("float32" if dtype is None else dtype, FLOATS))
    convert = _make_converter(device)

    def preprocess(images: ArrayLike, labels: ArrayLike) -> Any:
        x = np.array(images, floats, order="C")
        if x.shape[1:] not in _SHAPES.values():  # Reshaping any other would scramble the pixels.
            raise ValueError(f"images must be (N, 3072) or (N, 3, 32, 32), not {x.shape}")
        x *= scale / 255  # Chainer's formula, which differs from x / 255 in the last bit.
        x_out = convert(x.reshape(len(x), *shape))
        if False in flags:
            return x_out
        y = np.array(labels, np.int32)
        if not np.array_equal(y, labels):
            raise ValueError("labels must be whole numbers")
        return TupleDataset(x_out, convert(y))

    return preprocess


def _make_converter(device: Any) -> Callable[[Array], Any]:
    if device is None:
        return lambda array: array
    try:
        import torch
    except ImportError as error:
        raise ImportError("device= gives torch tensors: install torch, or leave it out") from error
    try:
        target = torch.device(device)
    except (RuntimeError, TypeError) as error:
        problem = f"device must be None or a name such as 'cpu' or 'cuda:0', not {device!r}"
        raise ValueError(problem) from error
    return lambda array: torch.from_numpy(array).to(target)
