"""Implements `load`, which gives the official data from the cache or the first good source."""

import os
from pathlib import Path
from typing import Unpack

import numpy as np

from cifarkit._core.arguments import check_bool
from cifarkit._core.arrays import LabelledImages, joined_images
from cifarkit._core.building import verified_dataset
from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import CifarError, IntegrityError, explain_shortage
from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._core.system.progress import shows_progress
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.entry import cache_root
from cifarkit._fetching.search import Search, Verified
from cifarkit._fetching.sources import hub, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import SourceOptions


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
            is read and verified even when the set is cached, unless the cache was made from those
            same, unchanged files.
        cache: True for the default folder, another folder, or False to write nothing.
        download: False opens no connection.
        progress: whether to show bars. By default, only in a terminal or a notebook.

    Raises:
        CifarError: no source gave the official data. The message names the file and the cause.
    """
    return _load(name, source=source, cache=cache, download=download, progress=progress)


def load_checked(name: str, **options: Unpack[SourceOptions]) -> Splits:
    """Works like `load`, but checks cached pixels now, so that it can rebuild a damaged cache."""
    return _load(name, check_pixels=True, **options)


def _load(name: str, *, check_pixels: bool = False, **options: Unpack[SourceOptions]) -> Splits:
    source, cache = options.get("source"), options.get("cache", True)
    entry = catalog.lookup(name)
    download = check_bool("download", options.get("download", True))
    chosen = None if source is None else places.parse_source(source, entry.hosts)
    cache_entry = DatasetEntry(root, entry) if (root := cache_root(cache)) else None
    path = chosen if isinstance(chosen, Path) else None
    progress = shows_progress(options.get("progress"))
    failures = Failures(entry.title, _manual_advice(entry), is_explicit=chosen is not None)
    damage: list[str] = []

    def search() -> Verified:
        return Search(entry, cache_entry, progress, failures).run(chosen, download)

    if not cache_entry:
        with explain_shortage(entry.title):
            verified, _ = search()
            return Splits._make(_build_in_memory(entry, s, verified.pop(s)) for s in Splits._fields)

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
            failures.record(error)
            return None
        return cached.splits

    def fill() -> Splits:
        try:
            with cache_entry.reporting_write_errors():
                return cache_entry.store(*search())
        except CifarError as error:
            if damage and damage[-1] not in error.problem:
                raise IntegrityError(f"{damage[-1]}\n{error.problem}", error.advice) from error
            raise

    # Given a local path, there is no reason to wait for another process's download.
    return cache_entry.get_or_fill(get, fill, await_download=path is None, warn=progress)


def _manual_advice(entry: CatalogEntry) -> str:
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


def _build_in_memory(entry: CatalogEntry, split: str, pieces: list[LabelledImages]) -> Dataset:
    labels = np.concatenate([piece.labels for piece in pieces])
    return verified_dataset(f"{entry.name}/{split}", joined_images(pieces), labels)
