"""A counter-based RNG: each random number is a hash of a key and an index.

The key is a few integer *fields*, such as the seed, the epoch and a `Purpose`. The hash is
SplitMix64, and its 64-bit results are called *words*. There is no state, so any number can be
computed on its own, and no NumPy upgrade can change one.
"""

import enum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cifarkit._core.arrays import Int64Array

Uint64Array = NDArray[np.uint64]

MAX_FIELD = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)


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
    NOISY_SAMPLE = 10
    NOISY_LABEL = 11
    CLIENT = 12
    TRANSFORM = 13
    SAMPLE = 14
    SAMPLE_CLASS = 15


def words(indices: int | Int64Array, *fields: int) -> Uint64Array:
    """Returns a distinct random word for each index. An int means `range(indices)`."""
    return sequence(np.arange(indices) if isinstance(indices, int) else indices, _start(fields))


def sequence(indices: Int64Array, start: int | Uint64Array) -> Uint64Array:
    """Returns the words at these indices of the SplitMix64 sequence with that start."""
    x = indices.astype(np.int64, copy=False).view(np.uint64) * np.uint64(_GOLDEN)
    x += np.asarray(start, np.uint64)
    # This is the finaliser. It is reversible, so no two words collide.
    for shift, factor in _ROUNDS:
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    return x


def below(limit: int, indices: int | Int64Array, *fields: int) -> Int64Array:
    """Draws a number from 0 to `limit` - 1 for each index."""
    return scaled(words(indices, *fields), limit)


def scaled(x: Uint64Array, limit: int | Int64Array) -> Int64Array:
    """Turns words, in place, into integers below `limit`. The bias is at most `limit` / 2**32."""
    x >>= np.uint64(32)
    x *= np.asarray(limit, np.int64).view(np.uint64)
    x >>= np.uint64(32)
    return x.view(np.int64)


def permutation(count: int, *fields: int) -> Int64Array:
    """Returns a random permutation of `range(count)`: the argsort of its `words`."""
    # Putting each index into its word's lowest bits lets a sort replace the argsort, in a third of
    # the time. If two words are equal in all their other bits, fall back to the argsort.
    index_mask = np.uint64(2 ** count.bit_length() - 1)
    keys = words(count, *fields)
    keys &= ~index_mask
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    if (keys[1:] ^ keys[:-1] <= index_mask).any():
        return np.argsort(words(count, *fields)).astype(np.int64)
    keys &= index_mask
    return keys.view(np.int64)


def _start(fields: tuple[int, ...]) -> int:
    """Returns a sequence's start. It mixes in each field, so (1, 0) and (0, 1) are unrelated."""
    return (_hash_fields(fields) + _GOLDEN) & MAX_FIELD


@lru_cache(1024)
def _hash_fields(fields: tuple[int, ...]) -> int:
    if not fields:
        return 0
    x = ((_hash_fields(fields[:-1]) ^ int(fields[-1])) + _GOLDEN) & MAX_FIELD
    for shift, factor in _ROUNDS:
        x = (x ^ x >> shift) * factor & MAX_FIELD
    return x ^ x >> 31
