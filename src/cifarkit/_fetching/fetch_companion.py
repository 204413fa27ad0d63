"""Gets one file of a companion set from the cache, or else finds, verifies and caches it."""

import os
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypedDict

from cifarkit._core.arguments import check_bool, one_of
from cifarkit._core.known_sets.companions import COMPANIONS, Companion
from cifarkit._core.system.files import DownloadedCopy, File
from cifarkit._core.system.progress import shows_progress
from cifarkit._fetching.cache.companion_entry import CompanionEntry
from cifarkit._fetching.cache.entry import root_for
from cifarkit._fetching.download.download import DownloadOptions
from cifarkit._fetching.sources import failover, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import Place, Remote
from cifarkit._reading import companion_files
from cifarkit._reading.companion_files import verified_file


class SourceOptions(TypedDict, total=False):
    """Lists the source and cache options, which mean what they do in `load`."""

    source: str | os.PathLike[str] | None
    cache: bool | str | os.PathLike[str]
    download: bool
    progress: bool | None


def fetch(set_name: str, name: str, options: SourceOptions) -> File:
    """Returns the set's file, or the member of its tar, with this name and the published hash."""
    for option in options:
        one_of("an option", option, SourceOptions.__annotations__)
    return _Fetch(COMPANIONS[set_name], name, options).run()


def check_hashes(companion: Companion, name: str, file: File) -> None:
    """Hashes the published file of that name, or every member if it is the tar."""
    for each in companion.members or [name]:
        verified_file(_member_or_file(file, companion, each), companion, each)


def _member_or_file(file: File, companion: Companion, name: str) -> File:
    return companion_files.member(file, name) if companion.members else file


class _Fetch:
    def __init__(self, companion: Companion, name: str, options: SourceOptions) -> None:
        self._companion, self._name, self._source = companion, name, options.get("source")
        self._download = check_bool("download", options.get("download", True))
        self._published = companion.file_holding(name)
        self._progress = shows_progress(options.get("progress"))
        root = root_for(options.get("cache", True))
        self._cache = CompanionEntry(root, companion, self._published.name) if root else None
        self._is_damaged = False
        url = f"{companion.origin}/{self._published.name}"
        by_hand = f"Fetch {url} some other way, then pass source=PATH (--source)."
        self._failures = Failures(companion.title, by_hand, alone=self._source is not None)

    def run(self) -> File:
        cache, source, name = self._cache, self._source, self._published.name
        chosen = None if source is None else places.given_file(source, self._companion, name)
        if isinstance(chosen, Path) or not cache:
            return self._search(chosen)
        get, fill = partial(self._cached, cache), partial(self._search, chosen)
        return cache.get_or_fill(get, fill, await_download=True, warn=self._progress)

    def _cached(self, cache: CompanionEntry) -> File | None:
        """Returns the cached file if it is sound. One that has failed is not hashed again."""
        if (not self._is_damaged or cache.has_arrived()) and (file := cache.file()):
            with self._failures.noting():
                return self._verified(_member_or_file(file, self._companion, self._name))
            self._is_damaged = True
        return None

    def _search(self, chosen: Path | Remote | None) -> File:
        tried = self._places(chosen)
        options = DownloadOptions.of(self._cache, self._published.size, self._progress)
        with self._cache.writing() if self._cache else nullcontext():
            return failover.first_accepted(tried, options, self._failures, self._verified_in)

    def _places(self, chosen: Path | Remote | None) -> list[Place]:
        name = self._published.name
        tried = [chosen] if chosen else places.configured_file(self._companion, name)
        if not self._download:
            return [places.offline(place) for place in tried]
        if self._companion.members and not self._cache:
            return [places.offline(place, "cache=False") for place in tried]  # Too large for RAM.
        return list(tried)

    def _verified_in(self, place: Path | DownloadedCopy) -> File | None:
        return self._from_path(place) if isinstance(place, Path) else self._from_download(place)

    def _from_path(self, path: Path) -> File | None:
        """Returns the verified file in a path. A small one is cached, and a large one is not."""
        for candidate in companion_files.candidates(path, self._companion, self._name):
            with self._failures.noting():
                file = self._verified(candidate)
                if self._cache and not self._companion.members:
                    with suppress(OSError):
                        self._cache.store(file)
                return file
        return None

    def _from_download(self, copy: DownloadedCopy) -> File | None:
        (file,) = copy.files
        if self._companion.members:
            assert self._cache
            check_hashes(self._companion, self._published.name, file)
            return _member_or_file(self._cache.store(file), self._companion, self._name)
        file = self._verified(file)
        if self._cache:
            self._cache.store(file)
        return file

    def _verified(self, file: File) -> File:
        return verified_file(file, self._companion, self._name)
