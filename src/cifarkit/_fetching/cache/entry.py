"""Defines `CacheEntry`, the folder of one set in the cache, which is filled under a lock."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from time import monotonic
from typing import TypeVar

from cifarkit._core.arguments import is_path
from cifarkit._core.cache_roots import default_root
from cifarkit._core.errors import CLOSE_IT, CifarError, explain_write_failure, is_in_use
from cifarkit._core.system.files import full_path
from cifarkit._fetching.cache.manifest import Manifest
from cifarkit._fetching.cache.workspace import Workspace, file_sizes

T = TypeVar("T")

USE_ANOTHER_FOLDER = (
    "Set CIFARKIT_CACHE or cache= to a writable folder with 400 MB free (3 GB for CIFAR-C). "
    "Or pass cache=False, which works for everything but a download of CIFAR-C."
)


def cache_root(cache: bool | str | os.PathLike[str]) -> Path | None:
    """Returns the folder that the `cache=` argument selects, or None for no cache."""
    if isinstance(cache, bool):
        return default_root() if cache else None
    if not is_path(cache):
        raise ValueError(f"cache must be True, False or a folder, not {cache!r}")
    return full_path(cache)


class CacheEntry(ABC):
    """Locks, measures and removes one set's folder. `files` names what it may hold."""

    def __init__(self, root: Path, name: str, files: Collection[str]) -> None:
        # The suffix avoids a clash with a user's own cifar10 folder in the same place.
        self.folder = root / f"{name}.cifarkit"
        self.workspace = Workspace(self.folder, files)
        self._last_heartbeat = monotonic()

    @abstractmethod
    def is_filled(self) -> bool:
        """Returns whether the requested data is in the cache, whichever process put it there."""

    def heartbeat(self) -> None:
        """Tells waiting processes that this one is alive. Raises if another filled the entry."""
        if monotonic() - self._last_heartbeat > 1:
            self.workspace.touch_lock()
            if self.is_filled():
                raise CifarError(f"{self.folder}: was filled by another process.", "Load it again.")
            self._last_heartbeat = monotonic()

    def get_or_fill(
        self, get: Callable[[], T | None], fill: Callable[[], T], await_download: bool, warn: bool
    ) -> T:
        """Returns what `get` finds in the entry, or else what `fill` puts there, under the lock.

        With `await_download`, it waits for a holder of the lock that is downloading. With `warn`,
        waiting is logged as a warning.
        """
        if found := get():
            self.workspace.sweep_after_killed_writer()
            return found
        with self.workspace.locked(self.workspace.wait_timeouts(await_download, warn)):
            try:
                found = get() or fill()  # The lock's last holder may have done the work.
            except CifarError:
                if not (found := get()):  # A process that had no lock may have been quicker.
                    raise
            if self.is_filled():  # If a local file was used instead, keep partial downloads.
                self.workspace.sweep()
        return found

    def size(self) -> int:
        return sum(file_sizes(self.workspace.files(self.folder)).values())

    def remove(self) -> None:
        """Deletes the entry's files, all or none, and its temporary files. Other files stay."""
        if self.folder.is_symlink():
            raise CifarError(
                f"{self.folder}: is a link, which cifarkit did not make, and has left alone.",
                "Delete the link, or remove the set in the cache that it leads to.",
            )
        Manifest.read(self.folder)  # Refuses a newer format.
        if not self.folder.parent.is_dir():
            return
        with self.workspace.locked() as free:
            if not free:
                problem = f"{self.folder}: another process is writing it."
                raise CifarError(problem, "Stop that process, or let it finish.")
            try:
                self.workspace.discard(self.folder)
            except OSError as error:
                if is_in_use(error):
                    raise CifarError(f"{self.folder}: cannot be removed.", CLOSE_IT) from error
                raise
            self.workspace.sweep()

    def reporting_write_errors(self) -> AbstractContextManager[None]:
        failure = "cannot write the cache"
        return explain_write_failure(self.folder.parent, failure, USE_ANOTHER_FOLDER)
