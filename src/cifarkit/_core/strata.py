"""Does seeded, stratified sampling. The result depends on the order of the dataset's samples."""

import numpy as np

from cifarkit._core import hashing
from cifarkit._core.arguments import check_int
from cifarkit._core.arrays import BoolArray, Int64Array
from cifarkit._core.hashing import MAX_FIELD, Purpose


def ranks(labels: Int64Array, seed: int, purpose: Purpose) -> Int64Array:
    """Returns each sample's position, from 0, in a random shuffle of its class."""
    order = hashing.permutation(len(labels), check_int("seed", seed, 0, MAX_FIELD), purpose)
    order = order[np.argsort(labels[order], kind="stable")]
    result = np.empty(len(labels), np.int64)
    result[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return result


def sample(labels: Int64Array, count: int, seed: int, purpose: Purpose) -> BoolArray:
    """Returns a mask of exactly `count` samples. Each class has its share, rounded up or down."""
    rank = ranks(labels, seed, purpose)
    shares, remainders = np.divmod(np.bincount(labels) * count, max(len(labels), 1))
    # The largest remainders round up. Ties are broken at random, so that no class is favoured.
    tie_breaks = hashing.permutation(len(shares), int(seed), purpose, 1)
    shares[np.lexsort((tie_breaks, -remainders))[: count - shares.sum()]] += 1
    chosen: BoolArray = rank < shares[labels]
    return chosen
