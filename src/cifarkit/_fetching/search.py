"""Tries copy after copy until one is the official data, and keeps what was wrong with each."""

from collections.abc import Iterator
from pathlib import Path

from cifarkit._core.known_sets import synthetic
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._core.rows import IMAGE_BYTES
from cifarkit._core.system.files import DownloadedCopy
from cifarkit._fetching.cache.dataset_entry import DatasetEntry
from cifarkit._fetching.cache.provenance import Provenance
from cifarkit._fetching.download.download import DownloadOptions
from cifarkit._fetching.sources import failover, places
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import Place, Remote
from cifarkit._reading.formats.choose import for_load
from cifarkit._reading.formats.find import FoundCopy, downloaded, find
from cifarkit._reading.verify.prove import RowsBySplit, as_official


class Search:
    def __init__(
        self, entry: CatalogEntry, cache: DatasetEntry | None, progress: bool, failures: Failures
    ) -> None:
        self._entry, self._failures = entry, failures
        self._rows_in_all = sum(split.rows for split in entry.splits.values())
        self._options = DownloadOptions.of(cache, self._rows_in_all * IMAGE_BYTES, progress)

    def run(self, chosen: Path | Remote | None, download: bool) -> tuple[RowsBySplit, Provenance]:
        """Returns the official rows and their source, which is `chosen` if that is given."""
        entry = self._entry
        if chosen:
            tried: list[Place] = [chosen]
        elif entry.hosts:
            tried = places.configured(entry.hosts)
        else:
            drawn = {split: [synthetic.generate(entry, split)] for split in entry.splits}
            self._failures.warn()
            return as_official(drawn, entry), Provenance("generated")
        tried = tried if download else list(map(places.offline, tried))
        return failover.first_accepted(tried, self._options, self._failures, self._official_in)

    def _official_in(self, place: Path | DownloadedCopy) -> tuple[RowsBySplit, Provenance] | None:
        for found in self._copies_in(place):
            provenance = Provenance.of(found.where, found.paths)
            if verified := self._verified(found):
                return verified, provenance
        return None

    def _copies_in(self, place: Path | DownloadedCopy) -> Iterator[FoundCopy]:
        """Yields the copies in a source. Those that are named like the other set come last."""
        if isinstance(place, DownloadedCopy):
            yield downloaded(place, self._options.progress)
            return
        last = []
        with self._failures.noting():
            for found in find(place, self._options.progress):
                if found.set_name in (None, self._entry.name):
                    yield found
                else:
                    last.append(found)
        while last:
            yield last.pop(0)

    def _verified(self, found: FoundCopy) -> RowsBySplit | None:
        copies = []
        with self._failures.noting_reader(found.where):
            copies = found.copies()
        while copies:
            copy = copies.pop(0)
            with self._failures.noting_reader(copy.where):
                missing = copy.missing_parts()
                listed = f"{', '.join(missing)} {'are' if missing[1:] else 'is'}"
                lacking = f"{copy.where}: {listed} missing." if missing else None
                return as_official(for_load(copy, self._rows_in_all), self._entry, lacking)
        return None
