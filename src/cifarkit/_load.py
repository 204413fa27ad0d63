"""source -> read -> verify -> cache."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cifarkit._core import catalog, synthetic
from cifarkit._core.catalog import Entry
from cifarkit._core.dataset import Dataset, Splits, whole_split
from cifarkit._core.errors import (
    CifarError,
    DownloadError,
    FormatError,
    IntegrityError,
    NotFoundError,
    OtherSetError,
)
from cifarkit._core.files import Copy, full_path
from cifarkit._core.progress import wanted
from cifarkit._core.rows import Rows
from cifarkit._formats.find import find
from cifarkit._formats.read import read
from cifarkit._store import download as downloads
from cifarkit._store import sources
from cifarkit._store.cache import Cache, default_root
from cifarkit._store.provenance import Provenance
from cifarkit._verify.prove import prove

_log = logging.getLogger("cifarkit")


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
    if not (source is None or _is_path(source)):
        raise ValueError(f"source must be None, a path or a URL, not {source!r}")
    store = _cache(cache, entry)
    places = [] if source is None else sources.given(source, entry.hosts)

    cached = store.open() if store else None
    if cached and all(cached.source.is_unchanged_in(p) for p in places if isinstance(p, Path)):
        return cached.splits

    search = _Search(entry, store, download, wanted(progress))
    if places:
        verified, provenance = search.first_official(places, chosen=True)
    elif entry.hosts:
        verified, provenance = search.first_official(sources.configured(entry.hosts), chosen=False)
    else:
        verified = {s: prove([synthetic.generate(entry, s)], entry, s) for s in entry.splits}
        provenance = Provenance("generated")

    if store:
        return store.store(verified, provenance)
    return Splits._make(_in_memory(entry, split, verified.pop(split)) for split in Splits._fields)


def _in_memory(entry: Entry, split: str, pieces: list[Rows]) -> Dataset:
    labels = np.concatenate([piece.labels for piece in pieces])
    blocks = [piece.images for piece in pieces]
    images = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    return whole_split(entry, split, np.ascontiguousarray(images), labels)


def _is_path(value: object) -> bool:
    """Not "", which is more likely an unset variable than the working folder."""
    return isinstance(value, str | os.PathLike) and value != ""


def _cache(cache: bool | str | os.PathLike[str], entry: Entry) -> Cache | None:
    if isinstance(cache, bool):
        return Cache(default_root(), entry) if cache else None
    if not _is_path(cache):
        raise ValueError(f"cache must be True, False or a folder, not {cache!r}")
    return Cache(full_path(cache), entry)


class _Search:
    """Tries copy after copy, and keeps what was wrong with each."""

    def __init__(self, entry: Entry, store: Cache | None, download: bool, progress: bool) -> None:
        self._entry = entry
        self._scratch = store.scratch if store else None
        self._download = download
        self._progress = progress
        self._failures: list[CifarError] = []

    def first_official(
        self, places: list[sources.Place], chosen: bool
    ) -> tuple[dict[str, list[Rows]], Provenance]:
        for copy in self._copies(places):
            provenance = Provenance.of(copy)
            try:
                verified = self._verified(copy)
            except (NotFoundError, FormatError, IntegrityError, DownloadError) as error:
                # Only the words: the traceback would keep this copy's arrays in memory.
                self._failures.append(type(error)(*error.args))
                continue
            for failure in self._failures:
                if not isinstance(failure, OtherSetError):
                    _log.warning("cifarkit passed over %s", failure.problem)
            return verified, provenance
        raise self._summary(chosen)

    def _copies(self, places: list[sources.Place]) -> Iterator[Copy]:
        for place in places:
            if isinstance(place, Path):
                try:
                    yield from find(place)
                except NotFoundError as error:
                    self._failures.append(error)
            elif self._download:
                yield downloads.as_copy(place, self._scratch, self._progress)
            else:
                problem = f"{downloads.address(place)}: not tried, since download=False."
                self._failures.append(NotFoundError(problem, "Allow the download, or give a path."))

    def _verified(self, copy: Copy) -> dict[str, list[Rows]]:
        parts = read(copy, self._entry.layout, self._progress)
        return {split: prove(parts[split], self._entry, split) for split in catalog.SPLITS}

    def _summary(self, chosen: bool) -> CifarError:
        """One error for all failures, of the kind that tells the most."""
        failures = [f for f in self._failures if not isinstance(f, OtherSetError)] or self._failures
        kinds = (IntegrityError, FormatError, DownloadError)
        kind = next((k for k in kinds if any(isinstance(f, k) for f in failures)), NotFoundError)
        if chosen and len(failures) == 1:
            return kind(*failures[0].args)
        nothing = "CIFARKIT_SOURCES and HF_HUB_OFFLINE leave no host to ask, and no copy was found."
        lines = [failure.problem for failure in failures] or [nothing]
        name = self._entry.name
        return kind(
            "\n  ".join([f"No source gave {self._entry.title}:", *lines]),
            f"With a copy at hand, run `cifarkit download {name} --source PATH`, or pass source=.\n"
            f"CIFARKIT_SOURCES lists where to look: paths, URLs, or any of {sources.DEFAULT}.",
        )
