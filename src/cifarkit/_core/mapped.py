"""Maps a verified array from disk, and hashes it again if the file may have changed."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from cifarkit._core.errors import IntegrityError, cause_of, raise_if_shortage, shortage_reported
from cifarkit._core.rows import Bytes, sha256

Stamp = tuple[int, int]


def stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class ArrayFile:
    """Describes a .npy file of bytes, which had this hash at this stamp (size and mtime)."""

    path: Path
    shape: tuple[int, ...]
    sha256: str
    stamp: Stamp
    # Each load has its own number, and the copies of a dataset keep it. So they share one map, and
    # a later load never sees what torch has written into that map's private pages.
    load_id: int = 0

    def map(self, *, rehash: bool = False) -> Bytes:
        """Returns the content, mapped. It is hashed again if asked, or if the stamp has changed."""
        advice = "Call cifarkit.load() again to rebuild the cache."
        with shortage_reported(self.path):
            try:
                current = stamp(self.path)
                if not rehash and (shared := _maps.get((self, current))) is not None:
                    return shared
                # Copy-on-write: torch ignores the read-only flag, and an in-place operation on
                # pages that cannot be written would kill the process.
                array: Bytes = np.asarray(np.load(self.path, mmap_mode="c"))
                unchanged = not rehash and stamp(self.path) == self.stamp
            except Exception as error:  # A damaged header fails in whichever way its parser does.
                raise_if_shortage(error)
                problem = f"{self.path}: cannot be mapped: {cause_of(error)}."
                raise IntegrityError(problem, advice) from error
        well_formed = array.shape == self.shape and array.dtype == np.uint8 and array.flags.carray
        if not (well_formed and (unchanged or sha256(array) == self.sha256)):
            raise IntegrityError(f"{self.path}: has changed since it was verified.", advice)
        _maps[self, current] = array
        return array


_maps: WeakValueDictionary[tuple[ArrayFile, Stamp], Bytes] = WeakValueDictionary()
