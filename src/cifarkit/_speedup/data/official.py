"""Finds the official data for a dataset of torchvision's kind, and puts it where that has it."""

import logging
import os
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import CifarError, FormatError, NotFoundError
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.load import load_checked

_log = logging.getLogger("cifarkit")


def files_of(dataset: object) -> list[object]:
    """Returns the attributes by which torchvision, or a subclass, names its files."""
    names = ("base_folder", "train_list", "test_list", "meta")
    return deepcopy([getattr(dataset, name, None) for name in names])


def name_of(dataset: object, official: dict[str, list[object]]) -> str | None:
    """Returns the set whose files the dataset names, given what `files_of` says of each set."""
    return next((name for name, files in official.items() if files == files_of(dataset)), None)


def splits(name: str, root: str | Path, *, download: bool) -> Splits:
    """Loads the set, or raises the error that torchvision would."""
    try:
        return _splits(name, Path(root).expanduser(), download)
    except CifarError as error:
        hint = "" if download else " You can use download=True to download it"
        raise RuntimeError(f"Dataset not found or corrupted.{hint}\n{error}") from error


def put_rows(dataset: Any, split: Dataset) -> None:
    dataset.data = split._pixels().copy().transpose(0, 2, 3, 1)
    dataset.targets = split.labels.tolist()


def put_classes(dataset: Any, name: str) -> None:
    dataset.classes = list(catalog.ENTRIES[name].classes)
    dataset.class_to_idx = {each: k for k, each in enumerate(dataset.classes)}


def _splits(name: str, root: Path, download: bool) -> Splits:
    """Loads the set. `root` comes first only if it has an official name: it may be a huge tree."""
    hosts = catalog.ENTRIES[name].hosts
    official = (*hosts.folders, *hosts.archives) if hosts else ()
    is_meant = root.is_file() or any(os.path.lexists(root / each) for each in official)
    if not is_meant:
        with suppress(CifarError):
            return load_checked(name, download=False)
    try:
        return _from_root(name, root)
    except CifarError as error:
        if not download:
            raise
        if is_meant:
            _log.warning("cifarkit passed over %s", error.problem)
    return load_checked(name)


def _from_root(name: str, root: Path) -> Splits:
    try:
        return load_checked(name, source=root)
    except (NotFoundError, FormatError):
        raise
    except CifarError:  # The cache may be at fault, and the root can be read without it.
        return load_checked(name, source=root, cache=False)
