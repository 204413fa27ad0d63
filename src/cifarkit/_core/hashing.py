"""Seeded randomness as a pure function, fixed here so that no NumPy upgrade changes a draw."""

import enum

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

MAX_FIELD = 2**64 - 1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Purpose(enum.IntEnum):
    """Keeps the draws for one use independent of those for another. Never renumber."""

    SHUFFLE = 1
    SHIFT_Y = 2
    SHIFT_X = 3
    FLIP = 4
    SYNTHETIC = 5


def words(count: int, *fields: int) -> Words:
    """One 64-bit word for each of the rows 0 to `count` - 1. No two of them are equal.

    The fields (seed, epoch, purpose) are absorbed one at a time, so (1, 0) and (0, 1) are
    unrelated. They give the starting state of a SplitMix64 sequence, which the row indexes.
    """
    state = np.zeros(1, np.uint64)
    for field in fields:
        state = _mix((state ^ np.uint64(field)) + _GOLDEN)
    return _mix(state + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)


def below(limit: int, count: int, *fields: int) -> NDArray[np.int64]:
    """One of 0 to `limit` - 1 for each row, uneven by at most `limit` / 2**32."""
    high = words(count, *fields) >> np.uint64(32)
    return (high * np.uint64(limit) >> np.uint64(32)).astype(np.int64)


def _mix(x: Words) -> Words:
    """SplitMix64's finaliser, in place. Each step is reversible, so distinct stays distinct."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
