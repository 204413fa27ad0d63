"""Replaces the two functions with which Keras's `load_data` downloads and reads CIFAR.

Keras's own code still gives the arrays their types, shapes and strides, even in a `load_data` that
was imported before the patch.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from types import ModuleType
from typing import Any

from cifarkit._core.arrays import Uint8Array
from cifarkit._core.errors import CifarError
from cifarkit._fetching.sources.local import keras_home
from cifarkit._reading.published.editions import EDITIONS
from cifarkit._speedup.core.patching import Function, Patch, replace
from cifarkit._speedup.data import published_files, supply


def patches(module: ModuleType) -> Iterator[Patch]:
    name = module.__name__.rpartition(".")[2]
    yield from replace(module, "get_file", lambda f: partial(_get_file, module, f, name))
    yield from replace(module, "load_batch", lambda f: partial(_load_batch, f, name))


def _get_file(module: ModuleType, original: Function, name: str, fname: str, **rest: Any) -> Any:
    """Puts the published files where Keras would extract them, and returns what Keras would."""
    target = _datasets_folder(module) / fname
    # Older versions name the folder of batches itself, and newer ones a folder around it.
    root = target.parent if fname == EDITIONS[name].folder else target
    try:
        if not supply.has_published_files(name, root):
            supply.supply_with_download(name, root)
    except CifarError:
        if not supply.may_ask_origin():
            raise
        return original(fname, **rest)  # The script may have given urllib a proxy or a certificate.
    return str(target)


def _datasets_folder(module: ModuleType) -> Path:
    find_home = getattr(vars(module).get("config"), "keras_home", keras_home)
    home = Path(find_home()).expanduser()
    if not os.access(home, os.W_OK):  # Keras then uses this folder too.
        home = Path("/tmp" if Path("/tmp").is_dir() else gettempdir(), ".keras")
    return home / "datasets"


def _load_batch(
    original: Function, name: str, fpath: str, label_key: str = "labels"
) -> tuple[Uint8Array, list[int]]:
    path, edition = Path(fpath), EDITIONS[name]
    if os.path.isfile(path):  # noqa: PTH113
        if batch := published_files.read_batch(path):
            return batch["data"].reshape(-1, 3, 32, 32).copy(), batch[label_key]
    elif path.parent.name == edition.folder:  # Keras's folder could not be written.
        for split, files in edition.batches.items():
            if path.name in files:
                dataset = getattr(supply.load_with_any_cache(name, download=True), split)
                dataset = dataset.coarse() if label_key == "coarse_labels" else dataset
                index, size = files.index(path.name), len(dataset) // len(files)
                span = slice(index * size, (index + 1) * size)
                return dataset.images[span].copy(), dataset.labels[span].tolist()
    return original(fpath, label_key)  # type: ignore[no-any-return]
