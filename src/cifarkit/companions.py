"""Other people's images and labels for CIFAR. `cifarkit info` gives their citations and licences.

Each function takes `source`, `cache`, `download` and `progress` as `cifarkit.load` does. Labels
attach by official row number, so they are right on any selection from the split that they are for.
"""

import csv
import io
import json
import os
from typing import TypedDict, Unpack

import numpy as np

from cifarkit._core import catalog
from cifarkit._core.arguments import one_of, whole
from cifarkit._core.dataset import Dataset, a_dataset, whole_split
from cifarkit._core.files import File
from cifarkit._core.published import COMPANIONS
from cifarkit._core.rows import Array, Mask
from cifarkit._fetch import Options, fetch
from cifarkit._formats import companion_files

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

# The benchmark's 15, which the mean corruption error is over, and 4 more for validation.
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


class _Where(TypedDict, total=False):
    source: str | os.PathLike[str] | None
    cache: bool | str | os.PathLike[str]
    download: bool
    progress: bool | None


def corrupted(name: str, corruption: str, severity: int, **where: Unpack[_Where]) -> Dataset:
    """CIFAR-10-C or CIFAR-100-C: the **test** split under one corruption, at severity 1 to 5.

    The ids are the test split's. The download is one tar of 2.9 GB, for all the corruptions.
    """
    entry = catalog.ENTRIES[one_of("name", name, _SETS)]
    one_of("corruption", corruption, (*CORRUPTIONS, *EXTRA_CORRUPTIONS))
    severity = whole("severity", severity, 1, _SEVERITIES)
    count = entry.splits["test"].rows
    rows = range((severity - 1) * count, severity * count)
    images = companion_files.images(_file(f"{name}-c", f"{corruption}.npy", where), rows)
    labels = companion_files.array(_file(f"{name}-c", "labels.npy", where), rows)
    return whole_split(f"{name}-c/{corruption}-{severity}", images, labels)


def cifar10_1(version: str = "v6", **where: Unpack[_Where]) -> Dataset:
    """CIFAR-10.1, a new test set: "v6" has 2,000 images in balanced classes, and "v4" 2,021."""
    stem = f"cifar10.1_{one_of('version', version, ('v6', 'v4'))}"
    images = companion_files.images(_file("cifar10.1", f"{stem}_data.npy", where))
    labels = companion_files.array(_file("cifar10.1", f"{stem}_labels.npy", where))
    return whole_split(f"cifar10.1/{version}", images, labels)


def noisy_labels(dataset: Dataset, kind: str, **where: Unpack[_Where]) -> Dataset:
    """CIFAR-10N or CIFAR-100N: the same training rows under the labels that people gave them.

    Args:
        kind: "worst", "aggregate", "random1", "random2" or "random3"; for CIFAR-100, "noisy".
            A `coarse()` dataset gets the superclasses that people gave.
    """
    name = _set_of(dataset, "train", _SETS)
    entry = catalog.ENTRIES[name]
    column = _NOISY_COLUMNS[name][one_of("kind", kind, _NOISY_COLUMNS[name])]
    if dataset.classes == tuple(entry.superclasses):
        column = "noisy_coarse_label"
    else:
        _need_classes(dataset, entry)
    file = _file(f"{name}n", f"{entry.title}_human.pt", where)
    return dataset.with_labels(companion_files.torch_column(file, column)[dataset.ids])


def soft_labels(dataset: Dataset, **where: Unpack[_Where]) -> Array:
    """CIFAR-10H: float32 (10000, 10), people's shares of votes. **Index it by id**: `soft[ids]`."""
    _need_classes(dataset, catalog.ENTRIES[_set_of(dataset, "test", ("cifar10",))])
    return companion_files.array(_file("cifar10h", "cifar10h-probs.npy", where)).astype(np.float32)


def duplicates(dataset: Dataset, **where: Unpack[_Where]) -> Mask:
    """ciFAIR: True for each row that has a near-duplicate in the training or the test split."""
    stem = f"duplicates_{_set_of(dataset, 'test', _SETS)}"
    ids = []
    for name in (f"{stem}.csv", f"{stem}_test.csv"):
        with _file("cifair", name, where).open() as stream:
            ids += [int(row["TestID"]) for row in csv.DictReader(io.TextIOWrapper(stream, "utf-8"))]
    return np.isin(dataset.ids, ids)


def label_errors(dataset: Dataset, **where: Unpack[_Where]) -> Mask:
    """True for each test row whose official label got fewer than 3 of 5 people's votes."""
    name = f"{_set_of(dataset, 'test', _SETS)}_mturk.json"
    with _file("label-errors", name, where).open() as stream:
        ids = [row["id"] for row in json.load(stream) if row["mturk"]["given"] < 3]
    return np.isin(dataset.ids, ids)


def _file(companion: str, name: str, where: _Where) -> File:
    for option in where:
        one_of("an option", option, _Where.__annotations__)
    return fetch(COMPANIONS[companion], name, Options(**where))


def _set_of(dataset: Dataset, split: str, names: tuple[str, ...]) -> str:
    origins = {f"{name}/{split}": name for name in names}
    if a_dataset(dataset).origin not in origins:
        raise ValueError(
            f"this attaches to the rows of {' or '.join(origins)}, not to {dataset!r}: "
            "use that split of cifarkit.load(), which takes your own copy as source="
        )
    return origins[str(dataset.origin)]


def _need_classes(dataset: Dataset, entry: catalog.Entry) -> None:
    if dataset.classes != entry.classes:
        raise ValueError(
            f"these labels number {entry.title}'s own classes, and {dataset!r} has others: "
            "get them first, and renumber afterwards"
        )
