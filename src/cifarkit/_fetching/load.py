"""Implements `load`, which gives the official data from the cache or the first good source."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from cifarkit._core.arguments import check_bool
from cifarkit._core.arrays import IMAGE_BYTES, LabelledImages, joined_images
from cifarkit._core.building import verified_dataset
from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import CifarError, IntegrityError, explain_shortage
from cifarkit._core.known_sets import catalog, synthetic
from cifarkit._core.system.files import DownloadedCopy
from cifarkit._core.system.progress import shows_progress
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.entry import cache_root
from cifarkit._fetching.cache.manifest import Provenance
from cifarkit._fetching.download.download import DownloadOptions
from cifarkit._fetching.sources import failover, hub, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._reading.formats.choose import for_load
from cifarkit._reading.formats.find import FoundCopy, downloaded, find
from cifarkit._reading.verify.prove import ImagesBySplit, as_official

_Verified = tuple[ImagesBySplit, Provenance]  # The official data, and where it came from.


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
        CifarError: no source provided the official data. The message names the file and the cause.
    """
    return _DatasetSearch(name, source, cache, download, progress, check_pixels=False).run()


def load_checked(
    name: str, *, source: str | Path | None = None, cache: bool = True, download: bool = True
) -> Splits:
    """Works like `load`, but checks cached pixels now, so that it can rebuild a damaged cache."""
    return _DatasetSearch(name, source, cache, download, progress=None, check_pixels=True).run()


class _DatasetSearch:
    """Looks for a dataset in the cache, and then in the sources, until a copy is official."""

    def __init__(
        self,
        name: str,
        source: str | os.PathLike[str] | None,
        cache: bool | str | os.PathLike[str],
        download: bool,
        progress: bool | None,
        check_pixels: bool,
    ) -> None:
        self._entry = entry = catalog.lookup(name)
        self._image_count = sum(split.image_count for split in entry.splits.values())
        self._download = check_bool("download", download)
        self._chosen = None if source is None else places.parse_source(source, entry.hosts)
        self._cache = DatasetEntry(root, entry) if (root := cache_root(cache)) else None
        self._progress, self._check_pixels = shows_progress(progress), check_pixels
        advice = _manual_advice(entry)
        self._failures = Failures(entry.title, advice, is_explicit=source is not None)
        self._damage = ""  # What is wrong with the cached copy.

    def run(self) -> Splits:
        if not self._cache:
            with explain_shortage(self._entry.title):
                verified, _ = self._search()
                return Splits._make(self._in_memory(s, verified.pop(s)) for s in Splits._fields)
        # Given a local path, there is no reason to wait for another process's download.
        await_download = not isinstance(self._chosen, Path)
        get, fill = partial(self._read_cache, self._cache), partial(self._fill_cache, self._cache)
        return self._cache.get_or_fill(get, fill, await_download, warn=self._progress)

    def _in_memory(self, split: str, pieces: list[LabelledImages]) -> Dataset:
        labels = np.concatenate([piece.labels for piece in pieces])
        return verified_dataset(f"{self._entry.name}/{split}", joined_images(pieces), labels)

    def _read_cache(self, cache: DatasetEntry) -> Splits | None:
        """Returns the cached data, unless it is damaged, or the user's path must be verified."""
        try:
            if not (splits := cache.read()):
                return None
            if isinstance(self._chosen, Path) and not cache.source().is_unchanged_in(self._chosen):
                return None
            if self._check_pixels:
                for split in splits:
                    split._storage.check()
        except IntegrityError as error:
            self._damage = error.problem
            self._failures.record(error)
            return None
        return splits

    def _fill_cache(self, cache: DatasetEntry) -> Splits:
        try:
            with cache.reporting_write_errors():
                return cache.store(*self._search())
        except CifarError as error:
            if self._damage not in error.problem:
                raise IntegrityError(f"{self._damage}\n{error.problem}", error.advice) from error
            raise

    def _search(self) -> _Verified:
        """Searches the source that the user chose, or else those in CIFARKIT_SOURCES."""
        entry = self._entry
        if self._chosen:
            sources: list[places.Source] = [self._chosen]
        elif entry.hosts:
            sources = places.configured_sources(entry.hosts)
        else:
            generated = {split: [synthetic.generate(entry, split)] for split in entry.splits}
            self._failures.warn()
            return as_official(generated, entry), Provenance("generated")
        if not self._download:
            sources = [places.skip_if_remote(source, "download=False") for source in sources]
        options = DownloadOptions(self._cache, self._image_count * IMAGE_BYTES, self._progress)
        return failover.try_sources(sources, options, self._failures, self._search_in)

    def _search_in(self, source: Path | DownloadedCopy) -> _Verified | None:
        for found in self._copies_in(source):
            provenance = Provenance.of(found.where, found.paths)
            if verified := self._verify(found):
                return verified, provenance
        return None

    def _copies_in(self, source: Path | DownloadedCopy) -> Iterator[FoundCopy]:
        """Yields the copies in a source. Those that are named like the other set come last."""
        if isinstance(source, DownloadedCopy):
            yield downloaded(source, self._progress)
            return
        other_set = []
        with self._failures.recording():
            for found in find(source, self._progress):
                if found.set_name in (None, self._entry.name):
                    yield found
                else:
                    other_set.append(found)
        while other_set:
            yield other_set.pop(0)

    def _verify(self, found: FoundCopy) -> ImagesBySplit | None:
        """Returns the first copy that is official, and records what is wrong with the others."""
        copies = []
        with self._failures.recording_any(found.where):
            copies = found.copies()
        while copies:
            copy = copies.pop(0)
            with self._failures.recording_any(copy.where):
                missing = copy.missing_parts()
                listed = f"{', '.join(missing)} {'are' if missing[1:] else 'is'}"
                lacking = f"{copy.where}: {listed} missing." if missing else None
                return as_official(for_load(copy, self._image_count), self._entry, lacking)
        return None


def _manual_advice(entry: catalog.CatalogEntry) -> str:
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
