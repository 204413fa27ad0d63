"""Recognises any official image by an 8-byte entry. tools/make_index.py writes the entries.

An image's short hash is the start of its pixels' SHA-256. Its entry is that hash with the label
added to the last byte, so the index reveals a label only to someone who has the image.
"""

import hashlib
from importlib import resources

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, Array, Int64Array, Uint8Array
from cifarkit._core.hashing import Uint64Array
from cifarkit._core.known_sets.catalog import CatalogEntry

_LAST_BYTE = np.uint64(0xFF)

_loaded: dict[str, Uint64Array] = {}


def for_split(origin: str) -> Uint64Array:
    """Returns the entries of a split such as "cifar10/test", in the official order."""
    if origin not in _loaded:
        content = (resources.files(__package__) / file_name(origin)).read_bytes()
        _loaded[origin] = np.frombuffer(content, ">u8").astype(np.uint64)
    return _loaded[origin]


def for_set(entry: CatalogEntry) -> Uint64Array:
    """Returns the entries of a whole set, one split after the other."""
    return np.concatenate([for_split(f"{entry.name}/{split}") for split in entry.splits])


def file_name(origin: str) -> str:
    return f"{origin.replace('/', '-')}.index"


def short_hashes(*pieces: Uint8Array) -> Uint64Array:
    digests = bytearray()
    for piece in pieces:
        data = np.ascontiguousarray(piece).reshape(-1).data
        for start in range(0, len(data), IMAGE_BYTES):
            digests += hashlib.sha256(data[start : start + IMAGE_BYTES]).digest()[:8]
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def entries(hashes: Uint64Array, labels: Array) -> Uint64Array:
    return image_keys(hashes) | ((hashes + labels.astype(np.uint64)) & _LAST_BYTE)


def labels_in(entries: Uint64Array, hashes: Uint64Array) -> Int64Array:
    """Returns the labels hidden in `entries`, given the short hashes of the same images."""
    return ((entries - hashes) & _LAST_BYTE).astype(np.int64)


def image_keys(words: Uint64Array) -> Uint64Array:
    """Returns the first seven bytes, which a short hash and its entry have in common."""
    return words & ~_LAST_BYTE


def pair(mine: Uint64Array, theirs: Uint64Array) -> Int64Array:
    """Matches equal words one to one, in order. Returns an index in `theirs`, or -1, for each."""
    my_order, their_order = np.argsort(mine, kind="stable"), np.argsort(theirs, kind="stable")
    mine, theirs = mine[my_order], theirs[their_order]
    earlier_equals = np.arange(len(mine)) - np.searchsorted(mine, mine)
    at = np.searchsorted(theirs, mine) + earlier_equals
    paired = at < np.searchsorted(theirs, mine, side="right")
    positions = np.full(len(mine), -1, np.int64)
    positions[my_order[paired]] = their_order[at[paired]]
    return positions


def locate(mine: Uint64Array, theirs: Uint64Array) -> Int64Array:
    """Returns, for each of `mine`, the index of the first equal word in `theirs`, or -1."""
    distinct, inverse = np.unique(mine, return_inverse=True)
    return pair(distinct, theirs)[inverse]
