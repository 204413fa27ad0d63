"""Draws seeded random numbers by a pure function, so that no NumPy upgrade changes a draw."""

import enum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cifarkit._core.rows import Ints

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
    CUTOUT_Y = 6
    CUTOUT_X = 7
    SPLIT = 8
    PER_CLASS = 9
    NOISY_ROW = 10
    NOISY_LABEL = 11
    CLIENT = 12


def words(rows: int | Ints, *fields: int) -> Words:
    """Returns a distinct 64-bit word for each row. An int `rows` means rows 0 to `rows` - 1.

    The fields (seed, epoch, purpose) give the start of a SplitMix64 sequence, indexed by row.
    """
    x = np.arange(rows, dtype=np.uint64) if isinstance(rows, int) else rows.astype(np.uint64)
    x *= _GOLDEN
    x += _start(fields)
    return _mix(x)


def below(limit: int, rows: int | Ints, *fields: int) -> Ints:
    """Draws a number from 0 to `limit` - 1 for each row, uneven by at most `limit` / 2**32."""
    x = words(rows, *fields)
    x >>= np.uint64(32)
    x *= np.uint64(limit)
    x >>= np.uint64(32)
    return x.view(np.int64)


def permutation(count: int, *fields: int) -> Ints:
    """Returns the rows 0 to `count` - 1, shuffled by sorting their `words`."""
    # With the row in a word's lowest bits, a sort does the work of an argsort in a third of the
    # time. The two agree unless two words tie in all their other bits.
    low = np.uint64(2 ** count.bit_length() - 1)
    keys = words(count, *fields)
    keys &= ~low
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    if (keys[1:] ^ keys[:-1] <= low).any():
        return np.argsort(words(count, *fields)).astype(np.int64)
    keys &= low
    return keys.view(np.int64)


@lru_cache(16)
def _start(fields: tuple[int, ...]) -> Words:
    """Returns a sequence's start. It mixes in each field, so (1, 0) and (0, 1) are unrelated."""
    state = np.zeros(1, np.uint64)
    for field in fields:
        state = _mix((state ^ np.uint64(field)) + _GOLDEN)
    return state + _GOLDEN


def _mix(x: Words) -> Words:
    """Applies SplitMix64's finaliser in place. It is reversible, so no two words collide."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
