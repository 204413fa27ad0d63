"""Gives a dataset to spawned workers through one file that they all map, and not through pipes.

A worker reads its pipe only after importing the script, and a pipe holds 64 KB. So torch starts one
worker after another, and copies the pixels several times for each. Here the pipes carry only a few
hundred bytes, and the workers start together. Each maps the large arrays copy-on-write: it sees
them as they were at its start, and its own edits stay its own.
"""

import mmap
import os
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from multiprocessing import reduction
from typing import IO, Any, NamedTuple

import numpy as np

from cifarkit._core.arrays import Array
from cifarkit._speedup.dataloader import split_pickle

_MIN_BYTES = 2**16  # A smaller array stays in the pickle.
_CHUNK_BYTES = 2**20


class _StoredArray(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    order: Any  # "C" or "F", as pickle would have chosen.


class Snapshot:
    """The file for the workers of one iterator. It has no name, and lasts as long as they do."""

    def __init__(self) -> None:
        self._stored: dict[int, tuple[Array, _StoredArray]] = {}  # By the array's id.

    @cached_property
    def _file(self) -> IO[bytes]:
        if hasattr(os, "memfd_create"):  # Unlike /dev/shm, this has no limit of its own.
            return open(os.memfd_create("cifarkit dataset"), "r+b")  # noqa: PTH123
        return tempfile.TemporaryFile()

    def wrap(self, value: object) -> object:
        """Returns an object that a process which is being spawned unpickles as the value."""
        return split_pickle.Reducer(lambda: self._reduce(value))

    def _reduce(self, value: object) -> tuple[Any, ...]:
        pickled, arrays = split_pickle.dumps(value, _is_large_array)
        try:
            stored = [self._store(array) for array in (np.frombuffer(pickled, np.uint8), *arrays)]
            return _load, (_handle_for_child(self._file.fileno()), self._file.tell(), stored)
        except OSError as error:
            if error.errno is None:  # This is not the file's, but a signal handler's TimeoutError.
                raise
            return split_pickle.loads, (pickled, arrays)  # The disk is full, so the pipe has to do.

    def close(self) -> None:
        self._stored.clear()
        if "_file" in vars(self):
            with suppress(OSError):
                self._file.close()

    def _store(self, array: Array) -> _StoredArray:
        if id(array) not in self._stored:
            file, order = self._file, "F" if array.flags.fnc else "C"
            file.write(bytes(-file.tell() % 64))  # This aligns the array.
            stored = _StoredArray(array.shape, array.dtype, file.tell(), order)
            ordered = array.T if order == "F" else array
            step = max(1, _CHUNK_BYTES // ordered[:1].nbytes)
            for start in range(0, len(ordered), step):
                file.write(_contiguous(ordered[start : start + step]).data)
            file.flush()
            self._stored[id(array)] = array, stored
        return self._stored[id(array)][1]


def _is_large_array(value: Any) -> bool:
    is_numeric = type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative
    return is_numeric and value.nbytes >= _MIN_BYTES


def _contiguous(array: Array) -> Array:
    if array.flags.c_contiguous or array.shape[-1] != 3:
        return np.ascontiguousarray(array)
    # torchvision's `data` is an HWC view of CHW pixels. NumPy copies it faster channel by channel.
    result = np.empty(array.shape, array.dtype)
    for channel in range(3):
        result[..., channel] = array[..., channel]
    return result


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _handle_for_child(descriptor: int) -> Any:
        return reduction.DupHandle(msvcrt.get_osfhandle(descriptor), _winapi.FILE_GENERIC_READ)

    def _descriptor_of(handle: Any) -> int:
        return msvcrt.open_osfhandle(handle.detach(), os.O_RDONLY)

else:
    _handle_for_child = reduction.DupFd

    def _descriptor_of(handle: Any) -> int:
        return int(handle.detach())


def _load(handle: Any, size: int, stored: list[_StoredArray]) -> Any:
    with open(_descriptor_of(handle), "rb", 0) as file:  # noqa: PTH123
        memory = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
    pickled, *arrays = (
        np.ndarray(shape, dtype, memory, offset, order=order)
        for shape, dtype, offset, order in stored
    )
    return split_pickle.loads(pickled.tobytes(), arrays)
