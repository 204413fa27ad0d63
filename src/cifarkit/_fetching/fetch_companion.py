"""Gets one file of a companion set from the cache, or else finds, verifies and caches it."""

from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from cifarkit._core.arguments import check_bool, one_of
from cifarkit._core.known_sets.companions import COMPANIONS, Companion
from cifarkit._core.system.files import DownloadedCopy, File
from cifarkit._core.system.progress import shows_progress
from cifarkit._fetching.cache.companion_entry import CompanionEntry
from cifarkit._fetching.cache.entry import cache_root
from cifarkit._fetching.download.download import DownloadOptions
from cifarkit._fetching.sources import failover, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import SourceOptions
from cifarkit._reading import companion_files
from cifarkit._reading.companion_files import verified_file


def fetch(set_name: str, name: str, options: SourceOptions) -> File:
    """Returns the verified file of that name, which for CIFAR-C is a member of its tar archive."""
    for option in options:
        one_of("an option", option, SourceOptions.__annotations__)
    return _CompanionSearch(COMPANIONS[set_name], name, options).run()


def check_hashes(companion: Companion, name: str, file: File) -> None:
    """Hashes the published file of that name, or every member if it is the tar."""
    for each in companion.members or [name]:
        verified_file(_member_or_file(file, companion, each), companion, each)


def _member_or_file(file: File, companion: Companion, name: str) -> File:
    return companion_files.member(file, name) if companion.members else file


class _CompanionSearch:
    """Looks for one file in the cache, and then in the sources, until its hash is right."""

    def __init__(self, companion: Companion, name: str, options: SourceOptions) -> None:
        self._companion, self._name = companion, name
        self._download = check_bool("download", options.get("download", True))
        self._published = companion.file_holding(name)
        self._progress = shows_progress(options.get("progress"))
        root = cache_root(options.get("cache", True))
        self._cache = CompanionEntry(root, companion, self._published.name) if root else None
        self._is_damaged = False
        self._chosen = None
        if (source := options.get("source")) is not None:
            self._chosen = places.parse_companion_source(source, companion, self._published.name)
        url = f"{companion.origin}/{self._published.name}"
        advice = f"Fetch {url} some other way, then pass source=PATH (--source)."
        self._failures = Failures(companion.title, advice, is_explicit=source is not None)

    def run(self) -> File:
        if isinstance(self._chosen, Path) or not self._cache:
            return self._search()
        get = partial(self._read_cache, self._cache)
        return self._cache.get_or_fill(get, self._search, await_download=True, warn=self._progress)

    def _read_cache(self, cache: CompanionEntry) -> File | None:
        """Returns the cached file if it is intact. One that has failed is not hashed again."""
        if (not self._is_damaged or cache.is_filled()) and (file := cache.file()):
            with self._failures.recording():
                return self._verify(_member_or_file(file, self._companion, self._name))
            self._is_damaged = True
        return None

    def _search(self) -> File:
        companion, chosen, name = self._companion, self._chosen, self._published.name
        sources = [chosen] if chosen else places.configured_companion_sources(companion, name)
        # The tar of CIFAR-C is too large to download into memory.
        if not self._download or (companion.members and not self._cache):
            reason = "cache=False" if self._download else "download=False"
            sources = [places.skip_if_remote(source, reason) for source in sources]
        options = DownloadOptions(self._cache, self._published.size, self._progress)
        with self._cache.reporting_write_errors() if self._cache else nullcontext():
            return failover.try_sources(sources, options, self._failures, self._search_in)

    def _search_in(self, source: Path | DownloadedCopy) -> File | None:
        return self._from_path(source) if isinstance(source, Path) else self._from_download(source)

    def _from_path(self, path: Path) -> File | None:
        """Returns the verified file in a path. A small one is cached, and a large one is not."""
        for candidate in companion_files.candidates(path, self._companion, self._name):
            with self._failures.recording():
                file = self._verify(candidate)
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
        file = self._verify(file)
        if self._cache:
            self._cache.store(file)
        return file

    def _verify(self, file: File) -> File:
        return verified_file(file, self._companion, self._name)
