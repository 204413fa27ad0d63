"""One file of a companion set: source -> verify -> cache."""

import os
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypedDict

from cifarkit._cache.companion_entry import CompanionEntry
from cifarkit._cache.entry import root_for
from cifarkit._core.arguments import check_bool, one_of
from cifarkit._core.known_sets.companions import COMPANIONS, Companion
from cifarkit._core.system.files import DownloadedCopy, File
from cifarkit._core.system.progress import shows_progress
from cifarkit._download.download import DownloadOptions
from cifarkit._formats import companion_files
from cifarkit._sources import failover, places
from cifarkit._sources.failures import Failures
from cifarkit._sources.places import Place, Remote
from cifarkit._verify.checksums import verified_file


class SourceOptions(TypedDict, total=False):
    """The source and cache options, as in `load`."""

    source: str | os.PathLike[str] | None
    cache: bool | str | os.PathLike[str]
    download: bool
    progress: bool | None


def fetch(set_name: str, name: str, options: SourceOptions) -> File:
    """Returns the set's file, or the member of its tar, with this name and the published hash."""
    for option in options:
        one_of("an option", option, SourceOptions.__annotations__)
    return _Fetch(COMPANIONS[set_name], name, options).run()


def check(companion: Companion, name: str, file: File) -> None:
    """Hashes the published file of that name, or every member if it is the tar."""
    for each in companion.members or [name]:
        verified_file(_inside(file, companion, each), companion, each)


def _inside(file: File, companion: Companion, name: str) -> File:
    return companion_files.member(file, name) if companion.members else file


class _Fetch:
    def __init__(self, companion: Companion, name: str, options: SourceOptions) -> None:
        self._companion, self._name, self._source = companion, name, options.get("source")
        self._download = check_bool("download", options.get("download", True))
        self._published = companion.holder(name)
        self._progress = shows_progress(options.get("progress"))
        root = root_for(options.get("cache", True))
        self._store = CompanionEntry(root, companion, self._published.name) if root else None
        self._is_damaged = False
        url = f"{companion.origin}/{self._published.name}"
        by_hand = f"Fetch {url} some other way, then pass source=PATH (--source)."
        self._failures = Failures(companion.title, by_hand, alone=self._source is not None)

    def run(self) -> File:
        store, source, name = self._store, self._source, self._published.name
        chosen = None if source is None else places.given_file(source, self._companion, name)
        if isinstance(chosen, Path) or not store:
            return self._search(chosen)
        get, fill = partial(self._cached, store), partial(self._search, chosen)
        return store.get_or_fill(get, fill, await_download=True, tell=self._progress)

    def _cached(self, store: CompanionEntry) -> File | None:
        """Returns the cached file if it is sound. One that has failed is not hashed again."""
        if (not self._is_damaged or store.has_arrived()) and (file := store.file()):
            with self._failures.noting():
                return self._proven(_inside(file, self._companion, self._name))
            self._is_damaged = True
        return None

    def _search(self, chosen: Path | Remote | None) -> File:
        tried = self._places(chosen)
        options = DownloadOptions.of(self._store, self._published.size, self._progress)
        with self._store.writing() if self._store else nullcontext():
            return failover.first_accepted(tried, options, self._failures, self._from)

    def _places(self, chosen: Path | Remote | None) -> list[Place]:
        name = self._published.name
        tried = [chosen] if chosen else places.configured_file(self._companion, name)
        if not self._download:
            return [places.offline(place) for place in tried]
        if self._companion.members and not self._store:
            return [places.offline(place, "cache=False") for place in tried]  # Too large to hold.
        return list(tried)

    def _from(self, place: Path | DownloadedCopy) -> File | None:
        return self._find(place) if isinstance(place, Path) else self._take(place)

    def _find(self, path: Path) -> File | None:
        """A small file is copied to the cache. A large one is read where it lies."""
        for candidate in companion_files.candidates(path, self._companion, self._name):
            with self._failures.noting():
                file = self._proven(candidate)
                if self._store and not self._companion.members:
                    with suppress(OSError):
                        self._store.store(file)
                return file
        return None

    def _take(self, copy: DownloadedCopy) -> File | None:
        (file,) = copy.files
        if self._companion.members:
            assert self._store
            check(self._companion, self._published.name, file)
            return _inside(self._store.store(file), self._companion, self._name)
        file = self._proven(file)
        if self._store:
            self._store.store(file)
        return file

    def _proven(self, file: File) -> File:
        return verified_file(file, self._companion, self._name)
