"""Builds a `Dataset` from verified data, from what a reader decoded, or from other datasets."""

from collections.abc import Iterable

import numpy as np

from cifarkit._core.arrays import Array, LabelledImages, Uint8Array
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.known_sets import catalog
from cifarkit._core.mapped import ArrayFile
from cifarkit._core.storage import Storage


def verified_dataset(origin: str, images: Uint8Array | ArrayFile, labels: Array) -> Dataset:
    """Builds the dataset for verified data. Only this function gives a dataset an origin."""
    return _whole_dataset(Storage(images, origin), labels, catalog.lookup_origin(origin).classes)


def from_labelled(decoded: LabelledImages) -> Dataset:
    return _whole_dataset(Storage(decoded.images, None, decoded), decoded.labels, decoded.classes)


def to_labelled(dataset: Dataset) -> LabelledImages:
    """Undoes `from_labelled`, and works for any other dataset too."""
    coarse, coarse_classes = dataset._coarse() or (None, ())
    stored = dataset._storage.stored
    lossy = None if stored is None else stored.lossy
    images, labels, classes = dataset._pixels(), dataset._labels, dataset.classes
    return LabelledImages(repr(dataset), images, labels, coarse, classes, coarse_classes, lossy)


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Joins datasets that have the same classes, in order. Each image keeps its own label.

    Selections from one split keep their ids and origin, and no pixels are copied. Images from
    several splits are copied into a dataset that has no origin, and whose ids count from 0.

    >>> len(cifarkit.concat([train, test]))
    12000

    Args:
        datasets: the datasets to join, such as a list of them.
    """
    is_list = isinstance(datasets, Iterable) and not isinstance(datasets, Dataset)
    if not (parts := [*map(check_dataset, datasets)] if is_list else []):
        raise ValueError(f"datasets must be a list of one or more datasets, not {datasets!r}")
    storage, classes = parts[0]._storage, parts[0].classes
    if others := [part.classes for part in parts if part.classes != classes]:
        raise ValueError(
            f"the datasets have different classes, {classes!r:.100} and {others[0]!r:.100}: "
            "give all of them one list, with with_labels(labels, classes)"
        )
    labels = np.concatenate([part._labels for part in parts])
    if all(_share_pixels(part, parts[0]) for part in parts):
        ids = np.concatenate([part._ids for part in parts])
        return Dataset._from_storage(storage, ids, labels, classes)
    images = np.concatenate([part._pixels() for part in parts])
    return _whole_dataset(Storage(images, origin=None), labels, classes)


def have_same_images(one: Dataset, other: Dataset) -> bool:
    """Returns whether both select the same images of one split, whatever their labels."""
    return _share_pixels(one, other) and np.array_equal(one._ids, other._ids)


def _share_pixels(one: Dataset, other: Dataset) -> bool:
    return one._storage is other._storage or (one.origin is not None and one.origin == other.origin)


def _whole_dataset(storage: Storage, labels: Array, classes: Iterable[str]) -> Dataset:
    return Dataset._from_storage(storage, np.arange(len(labels)), labels, classes)
