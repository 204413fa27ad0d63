"""Lists what `install` replaces in a module of Keras's that has a `load_data` for CIFAR.

Only the two functions that fetch and read are replaced. So Keras's own code gives the arrays their
types, shapes and strides, even in a `load_data` that was imported earlier.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from cifarkit._core.rows import Uint8Array
from cifarkit._fetching.load import load_checked
from cifarkit._reading.published.editions import EDITIONS


def patches(module: ModuleType) -> Iterator[tuple[object, str, Callable[..., Any]]]:
    if {"get_file", "load_batch"} <= vars(module).keys():
        name = module.__name__.rpartition(".")[2]
        yield module, "get_file", lambda *args, **options: EDITIONS[name].folder
        yield module, "load_batch", partial(_batch, name)


def _batch(name: str, fpath: str, label_key: str = "labels") -> tuple[Uint8Array, list[int]]:
    file = Path(fpath).name
    split, files = next(each for each in EDITIONS[name].batches.items() if file in each[1])
    dataset = getattr(load_checked(name), split)
    dataset = dataset.coarse() if label_key == "coarse_labels" else dataset
    start, size = files.index(file), len(dataset) // len(files)
    rows = slice(start * size, (start + 1) * size)
    return dataset.images[rows].copy(), dataset.labels[rows].tolist()
