"""Recognises and reads the published python batches, several times faster than torchvision does.

torchvision spends its time on each file's MD5, and on decoding the pixels as Latin-1 text. Here a
file is recognised by its CRC-32, and its pixels are used where they lie. Every byte is read on
every call, so an edit is noticed even if it keeps the file's size and modification time.
"""

import hashlib
import io
import pickle
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES
from cifarkit._core.known_sets import catalog
from cifarkit._core.mapped import crc32
from cifarkit._reading.published.editions import EDITIONS, Edition

_CHUNK_BYTES = 1 << 18  # A chunk of this size stays in the processor's cache for its checksum.

# The size and CRC-32 of each batch, by its SHA-256. The files of class names are simply hashed.
_CHECKSUMS = {
    EDITIONS[name].sha256[file]: (size, crc)
    for name, file, size, crc in [
        ("cifar10", "data_batch_1", 31_035_704, 0x5BFF4ED7),
        ("cifar10", "data_batch_2", 31_035_320, 0x7D87A2C9),
        ("cifar10", "data_batch_3", 31_035_999, 0x76160A31),
        ("cifar10", "data_batch_4", 31_035_696, 0x97F25E13),
        ("cifar10", "data_batch_5", 31_035_623, 0xB7C6A0BB),
        ("cifar10", "test_batch", 31_035_526, 0x9DF085D1),
        ("cifar100", "train", 155_249_918, 0x311FD824),
        ("cifar100", "test", 31_049_707, 0x25482874),
    ]
}


def is_published(path: Path, sha256: str) -> bool:
    """Returns whether `path` holds the published file that has this SHA-256."""
    try:
        return path.is_file() and _has_checksum(_read_chunks(path), sha256)
    except OSError:
        return False


def read_batch(path: Path) -> dict[str, Any] | None:
    """Returns the dict in a published batch file, or None if `path` is any other file.

    The dict's "data" is a read-only view of the file.
    """
    for edition in EDITIONS.values():
        for split, files in edition.batches.items():
            if path.name in files:
                return _read_batch(path, edition, split)
    return None


def _read_batch(path: Path, edition: Edition, split: str) -> dict[str, Any] | None:
    try:  # A map saves a copy of the pixels, which the caller copies anyway.
        content = np.asarray(np.memmap(path, np.uint8, "r"))
    except (OSError, ValueError):  # The file is empty, or its file system cannot map it.
        return None
    if not _has_checksum([content.data], edition.sha256[path.name]):
        return None
    # The pickle holds the pixels as one string. Unpickle all but that, with None in its place.
    images = catalog.ENTRIES[edition.name].splits[split].image_count // len(edition.batches[split])
    size = images * IMAGE_BYTES
    header = re.search(re.escape(pickle.BINSTRING + size.to_bytes(4, "little")), content.data)
    assert header  # Every published batch has it.
    start, end = header.end(), header.end() + size
    rest = content[: header.start()].tobytes() + pickle.NONE + content[end:].tobytes()
    batch: dict[str, Any] = _UnpicklerWithoutArrays(io.BytesIO(rest), encoding="latin1").load()
    return batch | {"data": content[start:end].reshape(images, IMAGE_BYTES)}


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _has_checksum(chunks: Iterable[bytes | memoryview], sha256: str) -> bool:
    if sha256 not in _CHECKSUMS:
        return hashlib.sha256(b"".join(chunks)).hexdigest() == sha256
    size, crc = 0, 0
    for chunk in chunks:
        size, crc = size + len(chunk), crc32(chunk, crc)
    return (size, crc) == _CHECKSUMS[sha256]


class _IgnoredObject:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _UnpicklerWithoutArrays(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _IgnoredObject
