"""Defines `Dataset`, an immutable selection of labelled images from one shared `Storage`."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cifarkit._core import grid, strata
from cifarkit._core.arguments import (
    check_int,
    to_array,
    to_chw_images,
    to_class_names,
    to_index,
    to_labels,
)
from cifarkit._core.arrays import Array, Int64Array, Uint8Array, digest
from cifarkit._core.hashing import Purpose
from cifarkit._core.known_sets import catalog
from cifarkit._core.pixels import Conversion, Layout, Normalization
from cifarkit._core.storage import Storage, read_only

# Scripts assign to these to change what a torchvision dataset gives.
TORCHVISION_FIELDS = ("data", "targets", "transform", "target_transform")
_FOR_TORCHVISION_USERS = {
    "data": 'use dataset.arrays("NHWC", "uint8")[0], or dataset.images for NCHW',
    "targets": "use dataset.labels",
}
_TORCH_WRAPPERS = {
    "Subset": "dataset.select(indices), or dataset.split(n) in place of random_split",
    "ConcatDataset": "cifarkit.concat(datasets)",
}


class Dataset:
    """Holds 32 x 32 colour images and their labels. It is immutable: methods return a new one.

    >>> mine = cifarkit.Dataset(np.zeros((3, 32, 32, 3), np.uint8), [0, 1, 1], ["cat", "dog"])
    >>> mine.select(mine.labels == 1).images.shape
    (2, 3, 32, 32)

    Args:
        images: uint8, (N, 3, 32, 32) or (N, 32, 32, 3). They are copied.
        labels: N whole numbers that index `classes`.
        classes: the class names.
    """

    _storage: Storage
    _ids: Int64Array
    _labels: Int64Array
    _classes: tuple[str, ...]

    def __init__(self, images: ArrayLike, labels: ArrayLike, classes: Iterable[str]) -> None:
        storage = Storage(to_chw_images(images), origin=None)
        self._set(storage, np.arange(len(storage.images)), labels, classes)

    @staticmethod
    def _from_storage(
        storage: Storage, ids: Int64Array, labels: ArrayLike, classes: Iterable[str]
    ) -> Dataset:
        """Returns a dataset of the images at the indices `ids` of `storage`, without a copy."""
        dataset = Dataset.__new__(Dataset)
        dataset._set(storage, ids, labels, classes)
        return dataset

    def _set(
        self, storage: Storage, ids: Int64Array, labels: ArrayLike, classes: Iterable[str]
    ) -> None:
        self._storage = storage
        self._ids = read_only(ids.astype(np.int64, copy=False))
        self._classes = to_class_names(classes)
        self._labels = read_only(to_labels(labels, len(ids), len(self._classes)))

    # `images`, `labels` and `ids` are copies, because `torch.from_numpy` writes even to a read-only
    # array. cifarkit's own code reads `_pixels()`, `_labels` and `_ids`, which no edit can reach.

    @cached_property
    def images(self) -> Uint8Array:
        """Returns uint8 (N, 3, 32, 32), read-only. Unless it is a whole cached split, it is a copy.

        The copy is made on first use, and kept.
        """
        return read_only(self._storage.private_images() if self._is_whole() else self._pixels())

    def _pixels(self) -> Uint8Array:
        """Returns the images for cifarkit's own use. A whole split's are not copied."""
        return self._storage.images if self._is_whole() else self._storage.images[self._ids]

    def _is_whole(self) -> bool:
        return np.array_equal(self._ids, np.arange(len(self._storage.images)))

    @cached_property
    def labels(self) -> Int64Array:
        """Returns the labels as int64 (N,), read-only."""
        return read_only(self._labels.copy())

    @property
    def classes(self) -> tuple[str, ...]:
        return self._classes

    @cached_property
    def ids(self) -> Int64Array:
        """Returns each image's index in the split that it came from, as int64 (N,), read-only."""
        return read_only(self._ids.copy())

    @property
    def origin(self) -> str | None:
        """Names the split, such as "cifar10/train".

        It is None for arrays and for `read`, whose `ids` are not official.
        """
        return self._storage.origin

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: SupportsIndex) -> tuple[Uint8Array, int]:
        """Returns a writable copy of one image, and its label."""
        try:
            index = operator.index(index)
        except TypeError:
            raise TypeError("a Dataset takes one index: use select() for several") from None
        return self._storage.images[self._ids[index]].copy(), int(self._labels[index])

    def __iter__(self) -> Iterator[tuple[Uint8Array, int]]:
        return (self[index] for index in range(len(self)))

    def arrays(
        self,
        layout: Layout = "NCHW",
        dtype: DTypeLike = "float32",
        normalize: Normalization = None,
    ) -> tuple[Array, Int64Array]:
        """Returns the images and labels as new, writable arrays.

        Args:
            layout: "NCHW", "NHWC" or "flat" (N, 3072; each image in CHW order).
            dtype: "float32", "float16" or "float64" for x / 255; "uint8" for 0 to 255.
            normalize: None, "standard", "legacy", "symmetric", "imagenet" or a `Normalize`.
        """
        conversion = Conversion(layout, dtype, normalize, self._storage.entry)
        return conversion.apply(self._pixels()), self._labels.copy()

    def select(self, rows: ArrayLike | slice | Set[int]) -> Dataset:
        """Returns the images that indices, a mask or a slice select, without copying pixels.

        A set is taken in sorted order. For the ids that batches give, use `select_ids`.

        Args:
            rows: a list or array of indices into this dataset, a set of them, a boolean mask with
                one entry for each image, or a slice.
        """
        if not isinstance(rows, slice):
            rows = to_index(rows, len(self))
        return self._from_storage(self._storage, self._ids[rows], self._labels[rows], self._classes)

    def select_ids(self, ids: ArrayLike | Set[int]) -> Dataset:
        """Returns one image for each of these `ids`, in their order, without copying pixels."""
        wanted = to_array(ids)
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise ValueError(
                f"ids must be a list of whole numbers, not {wanted.dtype} of shape {wanted.shape}"
            )
        if (absent := wanted[~np.isin(wanted, self._ids)]).size:
            hint = ": that is a batch's padding, so pass ids[ids >= 0]" if absent[0] == -1 else ""
            raise ValueError(f"{self!r} has no image with id {absent[0]}{hint}")
        by_id = np.lexsort([self._labels, self._ids])
        ordered = self._ids[by_id]
        first = by_id[np.searchsorted(ordered, wanted)]
        last = by_id[np.searchsorted(ordered, wanted, "right") - 1]
        if (unclear := wanted[self._labels[first] != self._labels[last]]).size:
            raise ValueError(
                f"{self!r} has id {unclear[0]} more than once, with different labels: "
                "choose among those copies with select()"
            )
        return self.select(first)

    def split(self, n: int | float, seed: int = 0) -> tuple[Dataset, Dataset]:
        """Returns (the rest, `n` images). Both have each class in proportion, and keep the order.

        An image that occurs several times counts once, and all of its copies go to the same side.

        Args:
            n: a number of images, or a fraction below 1.
            seed: decides which images are chosen.
        """
        first_indices, image_of_sample = self._distinct_images()
        total = len(first_indices)
        is_fraction = isinstance(n, float | np.floating) and 0 <= n < 1
        count = round(float(n) * total) if is_fraction else n
        count = check_int("n, unless it is a fraction below 1,", count, 0, len(self))
        if total < len(self) and (count > total or (n > 0 and count == 0)):
            raise ValueError(
                f"split() keeps the copies of an image together, and {self!r} has only {total:,} "
                f"different ones, too few for n={n}: split before repeating them, or use select()"
            )
        is_held = strata.sample(self._labels[first_indices], count, seed, Purpose.SPLIT)
        return self.select(~is_held[image_of_sample]), self.select(is_held[image_of_sample])

    def _distinct_images(self) -> tuple[Int64Array, Int64Array]:
        """Returns the first index of each distinct image, and each sample's index in that list.

        With an origin, the ids identify the images. Without one, the pixels are compared.
        """
        keys: Array = self._ids
        if not self.origin:
            images = self._storage.images
            keys = np.array([hashlib.sha256(images[k].data).digest() for k in self._ids], "S32")
        _, first_indices, key_of_sample = np.unique(keys, return_index=True, return_inverse=True)
        in_order = np.sort(first_indices)
        return in_order, np.searchsorted(in_order, first_indices[key_of_sample])

    def with_labels(self, labels: ArrayLike, classes: Iterable[str] | None = None) -> Dataset:
        """Returns the same images, ids, origin and statistics under other labels.

        Args:
            labels: one class number for each image.
            classes: the class names that those numbers index. By default they stay the same.
        """
        classes = self._classes if classes is None else classes
        return self._from_storage(self._storage, self._ids, labels, classes)

    def coarse(self) -> Dataset:
        """Returns the same images under CIFAR-100's superclasses or their file's coarse labels."""
        if not (coarse := self._coarse()):
            raise ValueError(
                f"coarse() needs CIFAR-100 with its fine classes, or coarse labels, not {self!r}"
            )
        return self.with_labels(*coarse)

    def _coarse(self) -> tuple[Int64Array, tuple[str, ...]] | None:
        stored = self._storage.stored
        if stored is not None and stored.coarse is not None and stored.classes == self._classes:
            # A relabelled image gets its new class's superclass, if the file gives that class one.
            pairs = np.unique([stored.labels, stored.coarse], axis=1)
            is_clear = np.bincount(pairs[0], minlength=len(self._classes)) == 1
            coarse, changed = stored.coarse[self._ids], self._labels != stored.labels[self._ids]
            if is_clear[self._labels[changed]].all():
                coarse[changed] = pairs[1, np.searchsorted(pairs[0], self._labels[changed])]
                return coarse, stored.coarse_classes
        entry = catalog.ENTRIES["cifar100"]
        groups = entry.superclasses
        group_of = {name: k for k, members in enumerate(groups.values()) for name in members}
        is_cifar100 = self._storage.entry is entry or self._classes == entry.classes
        if not (is_cifar100 and group_of.keys() >= set(self._classes)):
            return None
        return np.array([group_of[name] for name in self._classes])[self._labels], tuple(groups)

    @cached_property
    def _fingerprint(self) -> dict[str, str | int | None]:
        """Returns what a saved file records in order to refuse other data, in whatever format.

        With an origin, the ids identify the images. Without one, the pixels are hashed.
        """
        if self.origin:
            images: Iterable[Array] = [self._ids.astype("<i8")]
        else:
            images = (
                self._storage.images[self._ids[k : k + 512]] for k in range(0, len(self), 512)
            )
        return {
            "origin": self.origin,
            "rows": len(self),
            "images": digest(images),
            "labels": digest([self._labels.astype("<i8")]),
        }

    if not TYPE_CHECKING:  # Otherwise type checkers would accept any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            advice = f": {_FOR_TORCHVISION_USERS[name]}" if name in _FOR_TORCHVISION_USERS else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}")

    def __setattr__(self, name: str, value: object) -> None:
        # A subclass may add attributes of its own, unless they look as if they changed the samples.
        is_reserved = type(self) is Dataset or name in TORCHVISION_FIELDS or name in vars(Dataset)
        if is_reserved and not name.startswith("_"):
            raise AttributeError(
                f"a Dataset is immutable, so its {name} cannot be set. For other labels, use "
                "dataset.with_labels(labels); for other samples, dataset.select(indices); for "
                "other images, cifarkit.Dataset(images, labels, classes); for a transform, a "
                "loader's augment="
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Returns plain values, and a subclass's own attributes. What is cached is left out."""
        own = {name: value for name, value in vars(self).items() if not hasattr(Dataset, name)}
        return own | {"_storage": self._storage.to_pickle()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled)
        self._set(Storage.from_pickle(pickled["_storage"]), self._ids, self._labels, self._classes)

    def __copy__(self) -> Dataset:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __repr__(self) -> str:
        return f"<Dataset {self._summary()}>"

    def _summary(self) -> str:
        source = self.origin or ("from arrays" if self._storage.stored is None else "from files")
        return f"{source}: {len(self):,} images, {len(self.classes)} classes"

    def _repr_png_(self) -> bytes:
        """Returns the PNG that a notebook shows."""
        return self._draw_classes(self._summary())

    def _draw_classes(self, title: str) -> bytes:
        return grid.by_class(title, lambda index: self[index][0], self._labels, self._classes)


class Splits(NamedTuple):
    """Holds the training and test datasets that `load` returns.

    >>> len(cifarkit.load("synthetic").test)
    2000

    Args:
        train: the training split.
        test: the test split.
    """

    train: Dataset
    test: Dataset


def check_dataset(value: Dataset) -> Dataset:
    """Returns `value` if it is a `Dataset` whose arrays are the samples that it gives."""
    if type(value).__name__ in _TORCH_WRAPPERS:
        advice = _TORCH_WRAPPERS[type(value).__name__]
        raise ValueError(f"cifarkit cannot read through a {type(value).__name__}: use {advice}")
    if not isinstance(value, Dataset):
        raise ValueError(
            f"dataset must be a cifarkit.Dataset, not {type(value).__name__}: "
            "use one split of cifarkit.load(), the torchvision drop-in's to_dataset(), "
            "or cifarkit.Dataset(images, labels, classes)"
        )
    if type(value).__getitem__ is not Dataset.__getitem__:
        raise ValueError(
            f"cifarkit reads a dataset's arrays, and would never call {type(value).__name__}"
            ".__getitem__: pass dataset.with_labels(labels), and do any other work of that method "
            "with a loader's augment= or with_ids=True"
        )
    return value
