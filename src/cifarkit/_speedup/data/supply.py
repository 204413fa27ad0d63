"""Finds the official data for a script, and puts the published files where the script expects them.

torchvision's datasets, the drop-in and Keras's `load_data` all come here when their own files are
missing or changed. `root` is always the folder that holds `cifar-10-batches-py`, or should.
"""

import logging
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from cifarkit._core.dataset import Splits
from cifarkit._core.errors import (
    CifarError,
    DownloadError,
    FormatError,
    IntegrityError,
    NotFoundError,
    OtherSetError,
)
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.load import load_checked
from cifarkit._fetching.sources import places
from cifarkit._fetching.torchvision_root import PublishedFolder
from cifarkit._reading.convert import read
from cifarkit._reading.published.editions import EDITIONS
from cifarkit._speedup.data.published_files import is_published

# The names of files and folders that may be a copy of a set, in any format.
_SPLIT_NAMES = r"(data_batch|test_batch|train|test)(?!.*\.(py|ipynb|sh|log)$)"
_COPY_NAMES = {
    "cifar10": re.compile(rf".*cifar.?10(?!0)|{_SPLIT_NAMES}", re.IGNORECASE),
    "cifar100": re.compile(rf".*cifar.?100|{_SPLIT_NAMES}", re.IGNORECASE),
}


def has_published_files(name: str, root: Path) -> bool:
    edition = EDITIONS[name]
    folder = root / edition.folder
    return all(is_published(folder / file, sha256) for file, sha256 in edition.sha256.items())


def supply_with_download(name: str, root: Path) -> Splits:
    """Returns the set from any source, and restores each missing or changed file in `root`."""
    try:
        splits = load_offline(name, root)
    except CifarError:
        splits = load_with_any_cache(name, download=True)
    PublishedFolder(name, root).set_aside_changed_files()
    _fill_if_writable(name, root, splits)
    return splits


def supply_without_download(name: str, root: Path) -> Splits:
    """Returns the set from this machine, and adds the files that `root` lacks.

    Raises:
        CifarError: there is no copy, or the one in `root` is edited or damaged. The script asked
            for that copy, so substituting the official data would silently change its results.
    """
    folder = PublishedFolder(name, root)
    present = folder.present_files()
    if not all(is_published(path, sha256) for path, sha256 in present.items()):
        splits = _load_rewritten_files(name, folder.path)
    elif not present and _seems_to_hold_a_copy(name, root):
        try:
            splits = load_with_any_cache(name, source=root)
        except (NotFoundError, OtherSetError):
            splits = load_with_any_cache(name)
    else:
        splits = load_offline(name, root)
    _fill_if_writable(name, root, splits)
    return splits


def load_offline(name: str, root: Path) -> Splits:
    """Loads the set from the cache or a local source, or else from `root`, which may be huge."""
    with suppress(CifarError):
        return load_with_any_cache(name)
    return load_with_any_cache(name, source=root)


def load_with_any_cache(name: str, source: Path | None = None, download: bool = False) -> Splits:
    """Loads the set, even if the cache cannot be written, as under `docker run -u`."""
    try:
        return load_checked(name, source=source, download=download)
    except (NotFoundError, FormatError, DownloadError):
        raise
    except CifarError:  # The cache may be at fault.
        return load_checked(name, source=source, download=download, cache=False)


def may_ask_origin() -> bool:
    """Returns whether CIFARKIT_SOURCES allows the publisher's host, which the libraries use."""
    return "origin" in places.listed_entries()


@cache
def warn_once(message: str) -> None:
    logging.getLogger("cifarkit").warning(message)


def _load_rewritten_files(name: str, folder: Path) -> Splits:
    """Loads files that are not the published ones, if they hold the official data all the same."""
    splits = load_checked(name, source=folder, cache=False)
    if read(folder, "test").classes != catalog.ENTRIES[name].classes:
        raise IntegrityError(f"{folder / EDITIONS[name].meta}: its class names have been changed.")
    return splits


def _seems_to_hold_a_copy(name: str, root: Path) -> bool:
    try:
        return root.is_file() or any(_COPY_NAMES[name].match(path.name) for path in root.iterdir())
    except OSError:
        return False


def _fill_if_writable(name: str, root: Path, splits: Splits) -> None:
    try:
        if not os.path.isfile(root):  # noqa: PTH113
            PublishedFolder(name, root).fill(splits)
    except CifarError as error:
        warn_once(f"cifarkit supplies the data, but could not save its files. {error.problem}")
