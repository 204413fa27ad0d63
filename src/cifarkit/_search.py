"""Tries copy after copy until one is the official data, and keeps what was wrong with each."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cifarkit._core import catalog, synthetic
from cifarkit._core.catalog import Entry
from cifarkit._core.errors import CifarError
from cifarkit._core.files import Copy
from cifarkit._core.rows import IMAGE_BYTES
from cifarkit._formats.choose import for_load
from cifarkit._formats.find import Find, downloaded, find
from cifarkit._store import failover, sources
from cifarkit._store.cache import Cache
from cifarkit._store.download import Terms
from cifarkit._store.failures import Failures
from cifarkit._store.provenance import Provenance
from cifarkit._store.sources import Place, Remote
from cifarkit._verify.prove import Pieces, prove


class Search:
    def __init__(
        self,
        entry: Entry,
        chosen: Path | Remote | None,
        store: Cache | None,
        download: bool,
        progress: bool,
    ) -> None:
        self._entry, self._chosen, self._download = entry, chosen, download
        self._rows_in_all = sum(split.rows for split in entry.splits.values())
        self._terms = Terms.of(store, self._rows_in_all * IMAGE_BYTES, progress)
        self.failures = Failures()

    def run(self) -> tuple[Pieces, Provenance]:
        entry = self._entry
        if self._chosen:
            found = self._first_official([self._chosen])
        elif entry.hosts:
            found = self._first_official(sources.configured(entry.hosts))
        else:
            drawn = {split: [synthetic.generate(entry, split)] for split in entry.splits}
            found = prove(drawn, entry), Provenance("generated")
        self.failures.warn()
        return found

    def _first_official(self, places: list[Place]) -> tuple[Pieces, Provenance]:
        places = places if self._download else list(map(sources.offline, places))
        with closing(failover.visit(places, self._terms, self.failures.note)) as visited:
            for found in (found for place in visited for found in self._finds(place)):
                provenance = Provenance.of(found.where, found.paths)
                if verified := self._verified(found):
                    return verified, provenance
        raise self._summary()

    def _finds(self, place: Path | Copy) -> Iterator[Find]:
        """What is named like the other set comes last."""
        if isinstance(place, Copy):
            yield downloaded(place, self._terms.progress)
            return
        last = []
        with self.failures.noting():
            for found in find(place, self._terms.progress):
                if found.set_name in (None, self._entry.name):
                    yield found
                else:
                    last.append(found)
        while last:
            yield last.pop(0)

    def _verified(self, found: Find) -> Pieces | None:
        editions = []
        with self.failures.noting():
            editions = found.editions()
        while editions:
            edition = editions.pop(0)
            with self.failures.noting():
                lacks = edition.lacks()
                verb = "are" if lacks[1:] else "is"
                short = f"{edition.where}: {', '.join(lacks)} {verb} missing." if lacks else None
                return prove(for_load(edition, self._rows_in_all), self._entry, short)
        return None

    def _summary(self) -> CifarError:
        name, hosts = self._entry.name, self._entry.hosts
        file = f"{catalog.ORIGIN}/{hosts.archives[0]}" if hosts else "the file"
        by_hand = (
            f"Fetch {file} some other way, then run `cifarkit download {name} --source PATH`, "
            "or pass source=PATH."
        )
        return self.failures.summary(self._entry.title, by_hand, alone=self._chosen is not None)
