"""Loads the companion sets: images and labels that other researchers have published for CIFAR.

`cifarkit info` gives their citations and licences. Each function takes `source`, `cache`,
`download` and `progress` as `cifarkit.load` does. Labels are matched by official id, so they are
right for any selection from the split that they belong to.
"""

import csv
import io
import json
from typing import Unpack

import numpy as np

from cifarkit._core.arguments import check_int, one_of
from cifarkit._core.arrays import Array, BoolArray
from cifarkit._core.building import verified_dataset
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.fetch_companion import fetch
from cifarkit._fetching.sources.places import SourceOptions
from cifarkit._reading import companion_files

__all__ = [
    "CORRUPTIONS",
    "EXTRA_CORRUPTIONS",
    "cifar10_1",
    "corrupted",
    "duplicates",
    "label_errors",
    "noisy_labels",
    "soft_labels",
]

# The 15 corruptions that the mean corruption error averages over, and 4 more for validation.
CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise"),
    *("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness"),
    *("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
)
EXTRA_CORRUPTIONS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

_SEVERITIES = 5
_SETS = ("cifar10", "cifar100")
_NOISY_COLUMNS = {
    "cifar10": {
        "worst": "worse_label",
        "aggregate": "aggre_label",
        **{f"random{k}": f"random_label{k}" for k in (1, 2, 3)},
    },
    "cifar100": {"noisy": "noisy_label"},
}


def corrupted(name: str, corruption: str, severity: int, **where: Unpack[SourceOptions]) -> Dataset:
    """Returns CIFAR-10-C or CIFAR-100-C: the **test** split under one corruption.

    The ids are the test split's. One 2.9 GB tar holds all the corruptions.

    >>> foggy = cifarkit.companions.corrupted("cifar10", "fog", severity=3)

    Args:
        name: "cifar10" or "cifar100".
        corruption: one of `CORRUPTIONS` or `EXTRA_CORRUPTIONS`.
        severity: from 1, the mildest, to 5.
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    entry = catalog.ENTRIES[one_of("name", name, _SETS)]
    one_of("corruption", corruption, (*CORRUPTIONS, *EXTRA_CORRUPTIONS))
    severity = check_int("severity", severity, 1, _SEVERITIES)
    count = entry.splits["test"].image_count
    indices = range((severity - 1) * count, severity * count)
    images = companion_files.images(fetch(f"{name}-c", f"{corruption}.npy", where), indices)
    labels = companion_files.array(fetch(f"{name}-c", "labels.npy", where), indices)
    return verified_dataset(f"{name}-c/{corruption}-{severity}", images, labels)


def cifar10_1(version: str = "v6", **where: Unpack[SourceOptions]) -> Dataset:
    """Returns CIFAR-10.1, a new test set: "v6" has 2,000 balanced images, and "v4" has 2,021.

    >>> fresh = cifarkit.companions.cifar10_1()

    Args:
        version: "v6" or "v4".
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    stem = f"cifar10.1_{one_of('version', version, ('v6', 'v4'))}"
    images = companion_files.images(fetch("cifar10.1", f"{stem}_data.npy", where))
    labels = companion_files.array(fetch("cifar10.1", f"{stem}_labels.npy", where))
    return verified_dataset(f"cifar10.1/{version}", images, labels)


def noisy_labels(dataset: Dataset, kind: str, **where: Unpack[SourceOptions]) -> Dataset:
    """Returns the same training images with the human labels of CIFAR-10N or CIFAR-100N.

    >>> noisy = cifarkit.companions.noisy_labels(cifarkit.load("cifar10").train, "worst")

    Args:
        dataset: the training split of CIFAR-10 or CIFAR-100, or a subset of it.
        kind: "worst", "aggregate", "random1", "random2" or "random3"; for CIFAR-100, "noisy".
            A `coarse()` dataset gets the superclasses that people gave.
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    name = _check_origin(dataset, "train", _SETS)
    entry = catalog.ENTRIES[name]
    column = _NOISY_COLUMNS[name][one_of("kind", kind, _NOISY_COLUMNS[name])]
    if dataset.classes == tuple(entry.superclasses):
        column = "noisy_coarse_label"
    else:
        _check_official_classes(dataset, entry)
    file = fetch(f"{name}n", f"{entry.title}_human.pt", where)
    return dataset.with_labels(companion_files.torch_column(file, column)[dataset._ids])


def soft_labels(dataset: Dataset, **where: Unpack[SourceOptions]) -> Array:
    """Returns CIFAR-10H's vote shares, float32 (10000, 10). **Index them by id**: `soft[ids]`.

    >>> test = cifarkit.load("cifar10").test
    >>> targets = cifarkit.companions.soft_labels(test)[test.ids]

    Args:
        dataset: CIFAR-10's test split, or a subset of it. The result always covers the whole split.
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    _check_official_classes(dataset, catalog.ENTRIES[_check_origin(dataset, "test", ("cifar10",))])
    return companion_files.array(fetch("cifar10h", "cifar10h-probs.npy", where)).astype(np.float32)


def duplicates(dataset: Dataset, **where: Unpack[SourceOptions]) -> BoolArray:
    """Returns True for each image that has a near-duplicate in either split, according to ciFAIR.

    >>> test = cifarkit.load("cifar10").test
    >>> unique = test.select(~cifarkit.companions.duplicates(test))

    Args:
        dataset: the test split of CIFAR-10 or CIFAR-100, or a subset of it.
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    stem = f"duplicates_{_check_origin(dataset, 'test', _SETS)}"
    ids = []
    for name in (f"{stem}.csv", f"{stem}_test.csv"):
        with fetch("cifair", name, where).open() as stream:
            ids += [int(row["TestID"]) for row in csv.DictReader(io.TextIOWrapper(stream, "utf-8"))]
    return np.isin(dataset._ids, ids)


def label_errors(dataset: Dataset, **where: Unpack[SourceOptions]) -> BoolArray:
    """Returns True for each test image whose official label got fewer than 3 of 5 people's votes.

    >>> test = cifarkit.load("cifar10").test
    >>> doubted = test.select(cifarkit.companions.label_errors(test))

    Args:
        dataset: the test split of CIFAR-10 or CIFAR-100, or a subset of it.
        **where: `source`, `cache`, `download` and `progress`, as for `cifarkit.load`.
    """
    name = f"{_check_origin(dataset, 'test', _SETS)}_mturk.json"
    with fetch("label-errors", name, where).open() as stream:
        ids = [image["id"] for image in json.load(stream) if image["mturk"]["given"] < 3]
    return np.isin(dataset._ids, ids)


def _check_origin(dataset: Dataset, split: str, names: tuple[str, ...]) -> str:
    """Returns which of the named sets the dataset is from, or raises unless it is that split."""
    origins = {f"{name}/{split}": name for name in names}
    if check_dataset(dataset).origin not in origins:
        raise ValueError(
            f"this companion set is for {' or '.join(origins)}, not for {dataset!r}: "
            "use that split of cifarkit.load(), which takes your own copy as source="
        )
    return origins[str(dataset.origin)]


def _check_official_classes(dataset: Dataset, entry: catalog.CatalogEntry) -> None:
    if dataset.classes != entry.classes:
        raise ValueError(
            f"these labels refer to {entry.title}'s official classes, and {dataset!r} has others: "
            "get the labels first, and change the classes afterwards"
        )
