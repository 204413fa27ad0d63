"""Draws rows by seed, class by class. A row's draw depends on its position in the dataset."""

import numpy as np

from cifarkit._core import hashing
from cifarkit._core.arguments import check_int
from cifarkit._core.hashing import MAX_FIELD, Purpose
from cifarkit._core.rows import BoolArray, Int64Array


def ranks(labels: Int64Array, seed: int, purpose: Purpose) -> Int64Array:
    """Returns each row's rank, from 0, in a random order of its class."""
    order = hashing.permutation(len(labels), check_int("seed", seed, 0, MAX_FIELD), purpose)
    order = order[np.argsort(labels[order], kind="stable")]
    found = np.empty(len(labels), np.int64)
    found[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return found


def sample(labels: Int64Array, count: int, seed: int, purpose: Purpose) -> BoolArray:
    """Returns a mask of exactly `count` rows. Each class has its share, rounded up or down."""
    rank = ranks(labels, seed, purpose)
    shares, remainders = np.divmod(np.bincount(labels) * count, max(len(labels), 1))
    # The largest remainders round up. Equal ones draw lots, or the first classes would always win.
    lots = hashing.permutation(len(shares), int(seed), purpose, 1)
    shares[np.lexsort((lots, -remainders))[: count - shares.sum()]] += 1
    chosen: BoolArray = rank < shares[labels]
    return chosen
