"""source -> read -> verify -> cache."""

import os
from pathlib import Path

import numpy as np

from cifarkit._core import catalog
from cifarkit._core.arguments import switch
from cifarkit._core.catalog import Entry
from cifarkit._core.dataset import Dataset, Splits, whole_split
from cifarkit._core.errors import CifarError, IntegrityError
from cifarkit._core.progress import wanted
from cifarkit._core.rows import Rows, joined_images
from cifarkit._search import Search
from cifarkit._store import sources
from cifarkit._store.cache import Cache, Cached
from cifarkit._store.folder import root_for


def load(
    name: str,
    *,
    source: str | os.PathLike[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    download: bool = True,
    progress: bool | None = None,
) -> Splits:
    """The official training and test splits, in the official order, or an error.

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
    entry = catalog.lookup(name)
    download = switch("download", download)
    chosen = None if source is None else sources.given(source, entry.hosts)
    store = Cache(root, entry) if (root := root_for(cache)) else None
    path = chosen if isinstance(chosen, Path) else None
    if store and (splits := _serves(store.open(), path)):
        store.tidy()
        return splits

    progress = wanted(progress)
    search = Search(entry, chosen, store, download, progress)
    if not store:
        verified, _ = search.run()
        return Splits._make(_in_memory(entry, s, verified.pop(s)) for s in Splits._fields)

    # With a copy in hand, there is no reason to wait for another process's download.
    patience = store.workspace.while_alive(await_download=path is None, tell=progress)
    with store.workspace.turn(patience):
        splits = _fill(store, search, path)
        store.workspace.sweep()
    return splits


def _serves(cached: Cached | None, path: Path | None) -> Splits | None:
    if cached and (path is None or cached.source.is_unchanged_in(path)):
        return cached.splits
    return None


def _fill(store: Cache, search: Search, path: Path | None) -> Splits:
    damage = None
    try:
        if splits := _serves(store.read(), path):  # The lock's last holder did the work.
            return splits
    except IntegrityError as error:
        damage = error.problem
        search.failures.note(error)
    try:
        with store.writing():
            return store.store(*search.run())
    except CifarError as error:
        if splits := _serves(store.open(), path):  # A process that had no lock was quicker.
            return splits
        if damage and damage not in error.problem:
            raise IntegrityError(f"{damage}\n{error.problem}", error.advice) from error
        raise


def _in_memory(entry: Entry, split: str, pieces: list[Rows]) -> Dataset:
    labels = np.concatenate([piece.labels for piece in pieces])
    return whole_split(f"{entry.name}/{split}", joined_images(pieces), labels)
