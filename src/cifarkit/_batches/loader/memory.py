"""Provides the memory for batches, and reuses it once nothing refers to it.

malloc hands large blocks back to the system, and the page faults of a new one take longer than
building the batch. So a buffer returns to a free list at the moment when NumPy would have freed it:
after the last array, view, tensor or JAX array over it is gone.
"""

import ctypes
import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from cifarkit._core.arrays import Array, Uint8Array

_ALIGNMENT = 64  # A cache line. JAX takes such memory without a copy.
# A free list keeps up to this many bytes, or this many buffers if that is more.
_MAX_FREE_BYTES, _MAX_LARGE_BUFFERS = 2**27, 8


class _Buffer(weakref.ref[Any]):
    """Holds memory and a weak reference to its lease, whose callback frees it for reuse.

    That takes no Python code, unlike `__del__`, in which a Ctrl-C would be swallowed.
    """

    memory: Uint8Array
    address: int  # The first one that is aligned.


# The free buffers of each size, shared by all loaders. A deque needs no lock, so another thread,
# the garbage collector or a fork may come at any time.
_free_lists: dict[int, weakref.ref[deque[_Buffer]]] = {}


class ArrayPool:
    """Hands out uninitialised arrays of one dtype. A free list lasts while a pool uses it.

    It uses only the free list for its largest array so far, so short batches add no buffers.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._in_use: tuple[int, deque[_Buffer]] = 0, deque()  # A size, and its free list.

    def empty(self, shape: tuple[int, ...]) -> Array:
        size, free_list = self._in_use
        if (needed := math.prod(shape) * self._dtype.itemsize) + _ALIGNMENT > size:
            size = _round_up(needed) + _ALIGNMENT
            size, free_list = self._in_use = size, _free_list_for(size)
        try:
            spare = free_list.pop()
            memory, address = spare.memory, spare.address
        except (IndexError, AttributeError):  # An interrupt can leave a buffer with no memory.
            memory = np.empty(size, np.uint8)
            address = memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT
        lease = _Lease()
        lease.buffer = _Buffer(lease, free_list.append)
        lease.buffer.memory, lease.buffer.address = memory, address
        return array_at(address, shape, self._dtype, owner=lease)


def array_at(address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object) -> Array:
    """Returns a contiguous array over that memory. It and its views keep `owner` alive."""
    memory: Any = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory)


class _Lease:
    """Owns an array's buffer, and lives for as long as anything can reach that memory."""

    buffer: _Buffer


def _round_up(size: int) -> int:
    """Returns the size, rounded up by at most a quarter so that loaders can share free lists."""
    return size + -size % (1 << max(size.bit_length() - 3, 0))


def _free_list_for(size: int) -> deque[_Buffer]:
    free_list = _free_lists[size]() if size in _free_lists else None
    if free_list is None:
        free_list = deque(maxlen=max(_MAX_FREE_BYTES // size, _MAX_LARGE_BUFFERS))
        _free_lists[size] = weakref.ref(free_list)
    return free_list
