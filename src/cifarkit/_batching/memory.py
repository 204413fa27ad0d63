"""Provides the memory for batches, and uses it again once nothing refers to it.

The C library hands large blocks back to the system, and faulting one in anew takes longer than
building the batch. A block comes back here at the moment when NumPy would have freed it: after the
last array, view, tensor or JAX buffer over it is gone.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from cifarkit._core.rows import Array, Bytes

_ALIGNMENT = 64  # A cache line. JAX takes such memory without a copy.
_MOST_SPARE_BYTES = 2**27

_Block = tuple[Bytes, int]  # The memory, and its first aligned address.


class Pool:
    """Lends out uninitialised arrays of one type. It keeps `in_use` of a shape, however large."""

    def __init__(self, dtype: np.dtype[Any], in_use: int = 4) -> None:
        self._dtype, self._in_use = dtype, in_use
        # By shape, of which a view has two. A deque needs no lock, so another thread, the
        # garbage collector or a fork may come at any time.
        self._spare: dict[tuple[int, ...], deque[_Block]] = {}

    def empty(self, shape: tuple[int, ...]) -> Array:
        try:
            block = self._spare[shape].pop()
        except LookupError:
            memory = np.empty(math.prod(shape) * self._dtype.itemsize + _ALIGNMENT, np.uint8)
            block = memory, memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT
            most = max(_MOST_SPARE_BYTES // len(memory), self._in_use)
            self._spare.setdefault(shape, deque(maxlen=most))
        return np.asarray(_Loan(self._spare[shape], block, shape, self._dtype))


class _Loan:
    """Is the `base` of an array, and so lives for as long as anything can reach its memory."""

    def __init__(
        self, spare: deque[_Block], block: _Block, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._spare, self._block = spare, block
        self.__array_interface__ = {
            "version": 3,
            "data": (block[1], False),
            "shape": shape,
            "typestr": dtype.str,
        }

    def __del__(self) -> None:
        self._spare.append(self._block)
