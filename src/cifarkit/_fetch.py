"""One file of a companion set: source -> verify -> cache."""

import os
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from cifarkit._core.arguments import switch
from cifarkit._core.errors import CifarError
from cifarkit._core.files import Copy, File
from cifarkit._core.progress import wanted
from cifarkit._core.published import Companion
from cifarkit._formats import named
from cifarkit._store import failover, sources
from cifarkit._store.download import Terms
from cifarkit._store.failures import Failures
from cifarkit._store.folder import root_for
from cifarkit._store.kept import Kept
from cifarkit._store.sources import Place, Remote
from cifarkit._verify.published import proven


@dataclass(frozen=True)
class Options:
    """`load`'s."""

    source: str | os.PathLike[str] | None = None
    cache: bool | str | os.PathLike[str] = True
    download: bool = True
    progress: bool | None = None

    def __post_init__(self) -> None:
        switch("download", self.download)


def fetch(companion: Companion, name: str, options: Options) -> File:
    """The file, or the member of the set's tar, that has this name and its published hash."""
    return _Fetch(companion, name, options).run()


def check(companion: Companion, name: str, file: File) -> None:
    """Hashes the published file of that name, or every member if it is the tar."""
    for each in companion.members or [name]:
        proven(_inside(file, companion, each), companion, each)


def _inside(file: File, companion: Companion, name: str) -> File:
    return named.member(file, name) if companion.members else file


class _Fetch:
    def __init__(self, companion: Companion, name: str, options: Options) -> None:
        self._companion, self._name, self._options = companion, name, options
        self._published = companion.holder(name)
        self._progress = wanted(options.progress)
        root = root_for(options.cache)
        self._store = Kept(root, companion, self._published.name) if root else None
        self._failures = Failures()

    def run(self) -> File:
        store, source, name = self._store, self._options.source, self._published.name
        chosen = None if source is None else sources.given_file(source, self._companion, name)
        if isinstance(chosen, Path) or not store:
            return self._search(chosen)
        if cached := self._cached(store):
            store.tidy()
            return cached
        patience = store.workspace.while_alive(await_download=True, tell=self._progress)
        with store.workspace.turn(patience):
            file = self._fill(store, chosen)
            if store.has_arrived():  # Not if a local tar served: then a part may yet be of use.
                store.workspace.sweep()
        return file

    def _fill(self, store: Kept, chosen: Remote | None) -> File:
        """Another process can deliver: the lock's last holder, or one that has no lock."""
        if store.has_arrived() and (cached := self._cached(store)):
            return cached
        try:
            return self._search(chosen)
        except CifarError:
            if store.has_arrived() and (cached := self._cached(store)):
                return cached
            raise

    def _cached(self, store: Kept) -> File | None:
        if file := store.file():
            with self._failures.noting():
                return self._proven(_inside(file, self._companion, self._name))
        return None

    def _search(self, chosen: Path | Remote | None) -> File:
        store, published = self._store, self._published
        terms = Terms.of(store, published.size, self._progress)
        visit = failover.visit(self._places(chosen), terms, self._failures.note)
        with store.writing() if store else nullcontext(), closing(visit):
            for place in visit:
                with self._failures.noting():
                    if file := self._take(place) if isinstance(place, Copy) else self._find(place):
                        self._failures.warn()
                        return file
        url = f"{self._companion.origin}/{published.name}"
        by_hand = f"Fetch {url} some other way, then pass source=PATH (--source)."
        raise self._failures.summary(self._companion.title, by_hand, alone=chosen is not None)

    def _places(self, chosen: Path | Remote | None) -> list[Place]:
        name = self._published.name
        places = [chosen] if chosen else sources.configured_file(self._companion, name)
        if not self._options.download:
            return [sources.offline(place) for place in places]
        if self._companion.members and not self._store:
            return [sources.offline(place, "cache=False") for place in places]  # Too large to hold.
        return list(places)

    def _find(self, path: Path) -> File | None:
        """A small file is copied to the cache. A large one is read where it lies."""
        for candidate in named.candidates(path, self._companion, self._name):
            with self._failures.noting():
                file = self._proven(candidate)
                if self._store and not self._companion.members:
                    with suppress(OSError):
                        self._store.store(file)
                return file
        return None

    def _take(self, copy: Copy) -> File | None:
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
        return proven(file, self._companion, self._name)
