"""Provides the memory for batches, and uses it again once nothing refers to it.

The C library hands large blocks back to the system, and faulting one in anew takes longer than
building the batch. A block comes back here at the moment when NumPy would have freed it: after the
last array, view, tensor or JAX buffer over it is gone.
"""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from cifarkit._core.rows import Array, Uint8Array

_ALIGNMENT = 64  # A cache line. JAX takes such memory without a copy.
# A shelf keeps up to this many bytes, or this many blocks if that is more.
_MOST_SPARE_BYTES, _MOST_LARGE_BLOCKS = 2**27, 8


class _Block(weakref.ref[Any]):
    """Holds memory, and refers weakly to its loan. The loan's end puts it back on its shelf.

    That takes no Python code, unlike `__del__`, in which a Ctrl-C would be swallowed.
    """

    memory: Uint8Array
    address: int  # The first one that is aligned.


# The spare blocks of each size, shared by all loaders. A deque needs no lock, so another thread,
# the garbage collector or a fork may come at any time.
_shelves: dict[int, weakref.ref[deque[_Block]]] = {}


class Pool:
    """Lends out uninitialised arrays of one type. A shelf lasts as long as a pool that uses it.

    It uses only the shelf of its largest array so far, so short batches add no spare blocks.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._in_use: tuple[int, deque[_Block]] = 0, deque()  # The blocks' size, and their shelf.

    def empty(self, shape: tuple[int, ...]) -> Array:
        size, shelf = self._in_use
        if (needed := math.prod(shape) * self._dtype.itemsize) + _ALIGNMENT > size:
            size = _rounded_up(needed) + _ALIGNMENT
            size, shelf = self._in_use = size, _shelf(size)
        try:
            spare = shelf.pop()
            memory, address = spare.memory, spare.address
        except (IndexError, AttributeError):  # An interrupt can leave a block with no memory.
            memory = np.empty(size, np.uint8)
            address = memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT
        loan = _Lease()
        loan.block = _Block(loan, shelf.append)
        loan.block.memory, loan.block.address = memory, address
        loan.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": self._dtype.str,
        }
        return np.asarray(loan)


class _Lease:
    """Is the `base` of an array, and so lives for as long as anything can reach its memory."""

    block: _Block
    __array_interface__: dict[str, object]


def _rounded_up(size: int) -> int:
    """Returns one of four sizes to an octave, so that loaders share few shelves."""
    return size + -size % (1 << max(size.bit_length() - 3, 0))


def _shelf(size: int) -> deque[_Block]:
    shelf = _shelves[size]() if size in _shelves else None
    if shelf is None:
        shelf = deque(maxlen=max(_MOST_SPARE_BYTES // size, _MOST_LARGE_BLOCKS))
        _shelves[size] = weakref.ref(shelf)
    return shelf
