"""Goes through the sources for `load`, until a copy in one of them is the official data."""

from collections.abc import Iterator
from pathlib import Path

from cifarkit._core.arrays import IMAGE_BYTES
from cifarkit._core.known_sets import synthetic
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._core.system.files import DownloadedCopy
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.manifest import Provenance
from cifarkit._fetching.download.download import DownloadOptions
from cifarkit._fetching.sources import failover, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import RemoteSource, Source
from cifarkit._reading.formats.choose import for_load
from cifarkit._reading.formats.find import FoundCopy, downloaded, find
from cifarkit._reading.verify.prove import ImagesBySplit, as_official

Verified = tuple[ImagesBySplit, Provenance]  # The official data, and where it came from.


class Search:
    def __init__(
        self, entry: CatalogEntry, cache: DatasetEntry | None, progress: bool, failures: Failures
    ) -> None:
        self._entry, self._failures = entry, failures
        self._image_count = sum(split.image_count for split in entry.splits.values())
        self._options = DownloadOptions.of(cache, self._image_count * IMAGE_BYTES, progress)

    def run(self, chosen: Path | RemoteSource | None, download: bool) -> Verified:
        """Searches the source that the user chose, or else those in CIFARKIT_SOURCES."""
        entry = self._entry
        if chosen:
            sources: list[Source] = [chosen]
        elif entry.hosts:
            sources = places.configured_sources(entry.hosts)
        else:
            generated = {split: [synthetic.generate(entry, split)] for split in entry.splits}
            self._failures.warn()
            return as_official(generated, entry), Provenance("generated")
        sources = sources if download else list(map(places.skip_if_remote, sources))
        return failover.try_sources(sources, self._options, self._failures, self._search_in)

    def _search_in(self, source: Path | DownloadedCopy) -> Verified | None:
        for found in self._copies_in(source):
            provenance = Provenance.of(found.where, found.paths)
            if verified := self._verify(found):
                return verified, provenance
        return None

    def _copies_in(self, source: Path | DownloadedCopy) -> Iterator[FoundCopy]:
        """Yields the copies in a source. Those that are named like the other set come last."""
        if isinstance(source, DownloadedCopy):
            yield downloaded(source, self._options.progress)
            return
        other_set = []
        with self._failures.recording():
            for found in find(source, self._options.progress):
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
