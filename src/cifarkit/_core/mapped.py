"""Memory-maps the cache's arrays, and checks their content before a process first uses it."""

import math
import mmap
import os
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from cifarkit._core.arrays import Uint8Array, sha256
from cifarkit._core.cache_roots import known_roots
from cifarkit._core.errors import (
    IntegrityError,
    NotFoundError,
    error_summary,
    explain_shortage,
    raise_if_shortage,
)
from cifarkit._core.system.change_time import change_time

Stamp = tuple[int, int]  # A file's size and modification time.
_Version = tuple[object, ...]  # Which file this is, when it last changed, and what it should hold.

_REBUILD = (
    "Call cifarkit.load() again, which rebuilds the cache. "
    "If the cache is another user's, ask them to run `cifarkit cache check` and load the set."
)


def stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def crc32(data: Uint8Array | bytes | memoryview, start: int = 0) -> int:
    """Returns the CRC-32 of bytes or a contiguous array. `start` is that of any earlier bytes."""
    from zlib_ng import zlib_ng

    return int(zlib_ng.crc32(data, start))


class OpenArray:
    """Keeps a .npy file open, so that all its maps show the same file, even if it is replaced."""

    def __init__(self, stream: BinaryIO, shape: tuple[int, ...]) -> None:
        """Takes over a stream that is positioned after the header."""
        self._stream, self._offset, self._shape = stream, stream.tell(), shape
        self.array = self._map(mmap.ACCESS_READ)
        weakref.finalize(self, stream.close)

    def status(self) -> os.stat_result:
        return os.fstat(self._stream.fileno())

    def is_whole(self) -> bool:
        """Returns False if the file has been cut short. Reading past its end kills the process."""
        return self.status().st_size >= self._offset + self.array.size

    def copy_on_write(self) -> Uint8Array:
        """Maps the file again. A write to this map reaches neither the file nor another map."""
        return self._map(mmap.ACCESS_COPY)

    def _map(self, access: int) -> Uint8Array:
        pages = mmap.mmap(self._stream.fileno(), 0, access=access)
        flat = np.frombuffer(pages, np.uint8, math.prod(self._shape), self._offset)
        return flat.reshape(self._shape)


@dataclass(frozen=True)
class ArrayFile:
    """Describes a .npy file of uint8, which had this SHA-256 when it had this stamp."""

    path: Path
    shape: tuple[int, ...]
    sha256: str
    stamp: Stamp
    crc32: int | None = None  # Earlier releases did not record one.

    def open(self) -> OpenArray:
        """Maps the file, and checks its header and size. It does not read the content."""
        with explain_shortage(self.path):
            try:
                opened = self._open()
            except Exception as error:  # A damaged header fails in whichever way its parser does.
                raise_if_shortage(error)
                problem = f"{self.path}: cannot be mapped: {error_summary(error)}."
                raise IntegrityError(problem, _REBUILD) from error
        if opened is None:
            raise self.damage_error()
        return opened

    def is_intact(self, opened: OpenArray, *, rehash: bool = False) -> bool:
        """Checks the content, unless this process has done so since the file last changed.

        While the stamp is unchanged, only corruption can have altered the file, and a CRC-32 finds
        that in a tenth of the time of the SHA-256. `rehash` computes the SHA-256 in any case.
        """
        status = opened.status()
        version = self._version(status)
        if version in _checked and not rehash:
            return True
        _checked.discard(version)
        has_same_stamp = (status.st_size, status.st_mtime_ns) == self.stamp
        crc_is_enough = has_same_stamp and self.crc32 is not None and not rehash
        intact = opened.is_whole() and (
            (crc_is_enough and crc32(opened.array) == self.crc32)
            or sha256(opened.array) == self.sha256  # This also overrules a damaged manifest's CRC.
        )
        if intact:
            _checked.add(version)
        return intact

    def damage_error(self) -> IntegrityError:
        return IntegrityError(f"{self.path}: has changed since it was verified.", _REBUILD)

    def _open(self) -> OpenArray | None:
        """Returns None for another array, or a part of one. Windows would blame that on memory."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.path.open("rb"))
            status = os.fstat(stream.fileno())
            version = self._version(status)
            if shared := _open_arrays.get(version):
                return shared
            npy.read_magic(stream)
            is_ours = npy.read_array_header_1_0(stream) == (self.shape, False, np.dtype(np.uint8))
            if not is_ours or status.st_size < stream.tell() + math.prod(self.shape):
                return None
            opened = _open_arrays[version] = OpenArray(stream, self.shape)
            stack.pop_all()
            return opened

    def _version(self, status: os.stat_result) -> _Version:
        times = status.st_mtime_ns, change_time(self.path, status)
        return self.path, status.st_ino, status.st_size, *times, self.sha256

    def to_pickle(self) -> dict[str, Any]:
        """Returns the path as text, since each system refuses to unpickle the other's `Path`."""
        return vars(self) | {"path": self.path.as_posix()}

    @classmethod
    def from_pickle(cls, fields: dict[str, Any]) -> "ArrayFile":
        return replace(cls(**fields), path=Path(fields["path"]))


class CachedPixels:
    """Gives a cached split's pixels, and checks them when they are first asked for.

    If the file is gone or damaged, it takes the same split from another cache on this machine.
    Nothing fails before the pixels are needed, so the rest of a checkpoint opens with no cache.
    It takes no lock, which a fork could inherit: at worst, two threads both do the check.
    """

    def __init__(self, file: ArrayFile) -> None:
        self.file = file
        self._unchecked: OpenArray | None = None
        self._checked: OpenArray | None = None
        with suppress(IntegrityError):  # Opened now, the file may be deleted before it is used.
            self._unchecked = file.open()

    def open_checked(self) -> OpenArray:
        if self._checked is None:
            if (opened := self._unchecked) and self.file.is_intact(opened):
                self._checked = opened
            else:
                opened = self._unchecked = None  # Windows replaces no file that is still open.
                self.file, self._checked = _find_intact(self.file)
        return self._checked


def _find_intact(wanted: ArrayFile) -> tuple[ArrayFile, OpenArray]:
    """Looks for the array at its recorded path, and then under the same name in each cache."""
    folder, name = wanted.path.parent.name, wanted.path.name
    paths = dict.fromkeys([wanted.path, *(root / folder / name for root in known_roots())])
    errors = []
    for path in filter(os.path.exists, paths):
        file = replace(wanted, path=path)
        try:
            opened = file.open()
        except IntegrityError as error:
            errors.append(error)
            continue
        if file.is_intact(opened):
            status = opened.status()
            return replace(file, stamp=(status.st_size, status.st_mtime_ns)), opened
        del opened  # The error's traceback would keep the file open.
        with suppress(OSError):
            os.utime(path, (0, 0))  # With another stamp, the next `load` sees the damage too.
        errors.append(file.damage_error())
    if errors:
        raise errors[0]
    raise NotFoundError(
        f"{wanted.path}: this dataset's pixels are neither there nor in another known cache.",
        f"Call cifarkit.load({Path(folder).stem!r}) first, with cache=FOLDER if you use one.",
    )


# Datasets of one file share its map and its check. A forked child inherits both.
_open_arrays: weakref.WeakValueDictionary[_Version, OpenArray] = weakref.WeakValueDictionary()
_checked: set[_Version] = set()
