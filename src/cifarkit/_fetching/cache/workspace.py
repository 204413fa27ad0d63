"""Manages the temporary files beside a cache entry: its lock, drafts and partial downloads.

A *draft* is a folder in which files are written before they are renamed into place.

The lock only avoids duplicate work, since some file systems have no locks, or grant one to every
process. So each process writes under random names, and copes if one that finished first deletes
them.
"""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from time import monotonic

from cifarkit._core.system import renames
from cifarkit._core.system.files import draft_folder
from cifarkit._fetching.cache.permissions import allow_removal

# Seconds to wait for a lock's holder that sends no heartbeat. It may be suspended, or have crashed.
_LOCK_TIMEOUT = 90.0

_log = logging.getLogger("cifarkit")


class Workspace:
    def __init__(self, entry: Path, names: Collection[str]) -> None:
        """Takes the entry's folder, and the names of the files that it or a draft can hold."""
        self._root, self._prefix, self._names = entry.parent, f".{entry.name}.", names
        self.lock = self._root / f"{self._prefix}lock"

    def private_path(self, suffix: str) -> Path:
        return self._root / f"{self._prefix}{os.urandom(8).hex()}.{suffix}"

    def draft(self) -> AbstractContextManager[Path]:
        return draft_folder(self._root, self._prefix)

    def parts(self) -> dict[Path, int]:
        """Returns each partial download's path and size."""
        return file_sizes(self._leftovers(r"[0-9a-f]{16}-[0-9a-f]{16}-\d+\.part"))

    def leftover_bytes(self) -> int:
        drafts = (file for folder in self._leftovers("draft") for file in self.files(folder))
        return sum((self.parts() | file_sizes([*drafts, *self._leftovers("discarded")])).values())

    def files(self, folder: Path) -> list[Path]:
        """Returns the files that cifarkit wrote in an entry or a draft. It never writes a link."""
        return [path for name in self._names if _is_plain_file(path := folder / name)]

    def clear(self, folder: Path) -> None:
        """Removes cifarkit's files from the folder, and the folder if it holds nothing else."""
        for file in self.files(folder):
            allow_removal(file)
            file.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()

    def discard(self, folder: Path) -> None:
        """Renames all of cifarkit's files out of the folder, or none. `sweep` deletes them."""
        renames.rename_all((file, self.private_path("discarded")) for file in self.files(folder))
        self.clear(folder)

    def sweep_drafts(self) -> None:
        for folder in self._leftovers("draft"):
            with suppress(OSError):
                self.clear(folder)

    def sweep(self) -> None:
        """Deletes all temporary files. The lock goes last, so it marks an interrupted sweep."""
        self.sweep_drafts()
        for file in (*self.parts(), *self._leftovers("discarded"), self.lock):
            allow_removal(file)
            with suppress(OSError):
                file.unlink()

    def sweep_after_killed_writer(self) -> None:
        if os.path.lexists(self.lock) and os.access(self._root, os.W_OK):
            with self.locked() as free:
                if free:
                    self.sweep()

    @contextmanager
    def locked(self, timeouts: Iterable[float] = ()) -> Iterator[bool]:
        """Tries to take the lock at once, and then with each of the time-outs in turn.

        Yields False if another process still holds it, and True otherwise, even without locks.
        """
        import filelock

        # A soft lock would outlive a killed holder.
        lock = filelock.FileLock(self.lock, fallback_to_soft=False)

        def is_free(timeout: float) -> bool:
            try:
                self._root.mkdir(parents=True, exist_ok=True)
                lock.acquire(timeout)
            except filelock.Timeout:
                return False
            except OSError:  # There are no locks, or the cache is read-only. Go on without one.
                pass
            return True

        free = is_free(0) or any(map(is_free, timeouts))
        try:
            yield free
        finally:
            with suppress(OSError):
                if free:
                    self.lock.unlink()
            lock.release()

    def wait_timeouts(self, await_download: bool = True, warn: bool = False) -> Iterator[float]:
        """Yields time-outs for `locked`, for as long as the lock's holder sends heartbeats.

        Without `await_download`, it also stops as soon as the holder is seen to be downloading.
        """
        level = logging.WARNING if warn else logging.INFO
        _log.log(level, "cifarkit is waiting for the process that holds %s", self.lock)
        parts, mtime, since = self.parts(), self._lock_mtime(), monotonic()
        while monotonic() - since < _LOCK_TIMEOUT:
            yield 0.5
            if not await_download and self.parts() not in (parts, {}):
                return
            if self._lock_mtime() != mtime:
                mtime, since = self._lock_mtime(), monotonic()

    def touch_lock(self) -> None:
        with suppress(OSError):
            os.utime(self.lock)

    def _lock_mtime(self) -> int | None:
        """Returns the lock's mtime, to compare only with itself: other nodes' clocks may differ."""
        try:
            return self.lock.stat().st_mtime_ns
        except OSError:
            return None

    def _leftovers(self, suffix: str) -> list[Path]:
        pattern = re.compile(rf"{re.escape(self._prefix)}[0-9a-f]{{16}}\.{suffix}")
        try:
            with os.scandir(self._root) as entries:
                named = (entry for entry in entries if pattern.fullmatch(entry.name))
                return [Path(entry) for entry in named if not entry.is_symlink()]
        except OSError:
            return []


def file_sizes(files: Iterable[Path]) -> dict[Path, int]:
    found = {}
    for file in files:
        with suppress(OSError):  # Another process can rename or remove it at any time.
            found[file] = file.stat().st_size
    return found


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)  # noqa: PTH113, PTH114
