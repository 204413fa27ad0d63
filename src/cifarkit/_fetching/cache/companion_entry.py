"""Caches one file of a companion set, unchanged. Its hash is checked whenever it is read."""

import shutil
from pathlib import Path

from cifarkit._core.known_sets.companions import Companion
from cifarkit._core.system.files import CHUNK, DownloadedFile, File, open_atomic
from cifarkit._fetching.cache.entry import CacheEntry
from cifarkit._fetching.cache.permissions import allow_removal, make_read_only


class CompanionEntry(CacheEntry):
    def __init__(self, root: Path, companion: Companion, name: str) -> None:
        super().__init__(root, companion.name, [file.name for file in companion.files])
        self._path = self.folder / name
        self._first_identity = self._identity()

    def file(self) -> File | None:
        return File.on_disk(self._path) if self._identity() else None

    def store(self, file: File) -> File:
        """Puts the file in the cache. A download is moved, so it is never on the disk twice."""
        self.folder.mkdir(parents=True, exist_ok=True)
        allow_removal(self._path)
        try:
            if not (isinstance(file, DownloadedFile) and file.move(self._path)):
                self._copy(file)
        except OSError:
            if not self.is_filled():  # If it is, a quicker process deleted our draft.
                raise
        make_read_only(self._path)
        return File.on_disk(self._path)

    def is_filled(self) -> bool:
        """Returns whether the file has been put there, or replaced, since this object was made."""
        return self._identity() not in (None, self._first_identity)

    def _copy(self, file: File) -> None:
        with (
            self.workspace.draft() as draft,
            open_atomic(self._path, draft) as out,
            file.open() as stream,
        ):
            shutil.copyfileobj(stream, out, CHUNK)

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns
