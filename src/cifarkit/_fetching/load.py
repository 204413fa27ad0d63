"""Implements `load`, which gives the official data from the cache or the first sound source."""

import os
from pathlib import Path

import numpy as np

from cifarkit._core.arguments import check_bool
from cifarkit._core.dataset import Dataset, Splits, verified_dataset
from cifarkit._core.errors import CifarError, IntegrityError, shortage_reported
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._core.rows import Rows, joined_images
from cifarkit._core.system.progress import shows_progress
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.entry import root_for
from cifarkit._fetching.cache.provenance import Provenance
from cifarkit._fetching.search import Search
from cifarkit._fetching.sources import hub, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._reading.verify.prove import RowsBySplit


def load(
    name: str,
    *,
    source: str | os.PathLike[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    download: bool = True,
    progress: bool | None = None,
) -> Splits:
    """Returns the official training and test splits, in the official order.

    >>> train, test = cifarkit.load("synthetic")
    >>> train.images.shape
    (10000, 3, 32, 32)

    Args:
        name: "cifar10", "cifar100" or "synthetic".
        source: a folder, an archive or a URL. By default: the cache, then CIFARKIT_SOURCES. A path
            is read and verified even when the cache is warm, unless the cache was made from those
            very files and they are unchanged.
        cache: True for the default folder, another folder, or False to write nothing.
        download: False opens no connection.
        progress: whether to show bars. By default, only in a terminal or a notebook.

    Raises:
        CifarError: no source gave the official data. The message names the file and the cause.
    """
    return _load(name, source, cache, download, progress, check_pixels=False)


def load_checked(
    name: str,
    *,
    source: str | os.PathLike[str] | None = None,
    cache: bool = True,
    download: bool = True,
) -> Splits:
    """Does what `load` does, but checks cached pixels now, instead of when they are first used.

    It is for callers that need the pixels at once. A damaged cache is then rebuilt in this call.
    """
    return _load(name, source, cache, download, progress=None, check_pixels=True)


def _load(
    name: str,
    source: str | os.PathLike[str] | None,
    cache: bool | str | os.PathLike[str],
    download: bool,
    progress: bool | None,
    *,
    check_pixels: bool,
) -> Splits:
    entry = catalog.lookup(name)
    download = check_bool("download", download)
    chosen = None if source is None else places.given(source, entry.hosts)
    cache_entry = DatasetEntry(root, entry) if (root := root_for(cache)) else None
    path = chosen if isinstance(chosen, Path) else None
    progress = shows_progress(progress)
    failures = Failures(entry.title, _by_hand(entry), alone=chosen is not None)
    damage: list[str] = []

    def search() -> tuple[RowsBySplit, Provenance]:
        return Search(entry, cache_entry, progress, failures).run(chosen, download)

    if not cache_entry:
        with shortage_reported(entry.title):
            verified, _ = search()
            return Splits._make(_in_memory(entry, s, verified.pop(s)) for s in Splits._fields)

    def get() -> Splits | None:
        try:
            cached = cache_entry.read()
            if not cached or not (path is None or cached.source.is_unchanged_in(path)):
                return None
            if check_pixels:
                for split in cached.splits:
                    split._storage.check()
        except IntegrityError as error:
            damage.append(error.problem)
            failures.note(error)
            return None
        return cached.splits

    def fill() -> Splits:
        try:
            with cache_entry.writing():
                return cache_entry.store(*search())
        except CifarError as error:
            if damage and damage[-1] not in error.problem:
                raise IntegrityError(f"{damage[-1]}\n{error.problem}", error.advice) from error
            raise

    # With a copy in hand, there is no reason to wait for another process's download.
    return cache_entry.get_or_fill(get, fill, await_download=path is None, warn=progress)


def _by_hand(entry: CatalogEntry) -> str:
    then = f"then run `cifarkit download {entry.name} --source PATH`, or pass source=PATH"
    if not entry.hosts:
        return f"Fetch the file some other way, {then}."
    train, test = hub.urls(entry.hosts, catalog.HUB)
    archive = entry.hosts.archives[0]
    return (
        f"Fetch one of these copies some other way, {then}:\n"
        f"  Hugging Face, two files to put in one folder:\n    {train}\n    {test}\n"
        f"  Zenodo: {catalog.ZENODO}/{archive}\n"
        f"  Toronto, which can take an hour: {catalog.ORIGIN}/{archive}"
    )


def _in_memory(entry: CatalogEntry, split: str, pieces: list[Rows]) -> Dataset:
    labels = np.concatenate([piece.labels for piece in pieces])
    return verified_dataset(f"{entry.name}/{split}", joined_images(pieces), labels)
