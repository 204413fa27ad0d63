"""Writes the pickles of the python edition, with Python 2's strings, which `pickle` cannot write.

Code for the official files expects those strings: it gets the key b"data" or "data", according to
the `encoding` that it passes to `pickle.load`.
"""

import pickle
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import cast

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, Uint8Array

PickleValue = int | str | Sequence[int] | Sequence[str] | Uint8Array

_ITEMS_PER_APPEND = 1000  # cPickle appends a list's items in runs of this length.
_IMAGES_PER_CHUNK = 2000


def encode(fields: Mapping[str, PickleValue], *, as_published: bool = False) -> Iterator[bytes]:
    """Yields the pickle of a dict in chunks. An array in it must be uint8 images.

    With `as_published`, the bytes are exactly those of Python 2's cPickle, and strings must be
    short and ASCII. Otherwise any string will do, and `pickle.load` needs no `encoding`.
    """
    return _Pickler(as_published).encode_dict(fields)


class _Pickler:
    def __init__(self, as_published: bool) -> None:
        self._as_published, self._memo_numbers = as_published, count(1)

    def encode_dict(self, fields: Mapping[str, PickleValue]) -> Iterator[bytes]:
        yield b"\x80%c}%b(" % (2 if self._as_published else 3, self._memoize())
        for key, value in fields.items():
            yield self._scalar(key)
            if isinstance(value, int | str):
                yield self._scalar(value)
            elif isinstance(value, Sequence):
                yield from self._list(value)
            else:
                yield from self._images(value)
        yield b"u."

    def _memoize(self) -> bytes:
        """Numbers the last object, as cPickle did for each one that had a second reference."""
        if not self._as_published:
            return b""
        number = next(self._memo_numbers)
        return b"q%c" % number if number < 256 else struct.pack("<cI", b"r", number)

    def _scalar(self, value: int | str) -> bytes:
        if self._as_published:
            if isinstance(value, int):  # Python 3 writes the same, between a header and a stop.
                return pickle.dumps(value, protocol=2)[2:-1]
            return b"U%c%b%b" % (len(value), value.encode("ascii"), self._memoize())
        if isinstance(value, int):
            return struct.pack("<ci", b"J", value)
        data = value.encode()
        return struct.pack("<cI", b"T" if value.isascii() else b"X", len(data)) + data

    def _list(self, values: Sequence[int | str]) -> Iterator[bytes]:
        yield b"]" + self._memoize()
        length = _ITEMS_PER_APPEND if self._as_published else len(values) + 1
        for start in range(0, len(values) or 1, length):
            yield b"(%be" % b"".join(map(self._scalar, values[start : start + length]))

    def _images(self, images: Uint8Array) -> Iterator[bytes]:
        """Yields an empty array, and then the state that makes it uint8 (N, 3072)."""
        # The opcodes of Python 2's strings, or else those of Python 3's bytes and str.
        if self._as_published:
            empty, dtype, byte_order, pixels = b"U\1b", b"U\2u1K\0K\1", b"U\1|", b"T"
        else:
            empty, dtype, byte_order, pixels = b"C\1b", b"X\2\0\0\0u1\x89\x88", b"X\1\0\0\0|", b"B"
        yield b"cnumpy.core.multiarray\n_reconstruct\n" + self._memoize()
        yield b"cnumpy\nndarray\n" + self._memoize()
        yield b"K\0\x85%b\x87R%b" % (empty, self._memoize())
        yield b"(K\1%b%b\x86" % (self._scalar(len(images)), self._scalar(IMAGE_BYTES))
        yield b"cnumpy\ndtype\n" + self._memoize()
        yield b"%b\x87R%b" % (dtype, self._memoize())
        yield b"(K\3%bNNN%b%bK\0tb" % (byte_order, self._scalar(-1), self._scalar(-1))
        yield b"\x89" + pixels + struct.pack("<I", images.nbytes)
        for start in range(0, len(images), _IMAGES_PER_CHUNK):
            chunk = np.ascontiguousarray(images[start : start + _IMAGES_PER_CHUNK])
            yield cast("bytes", chunk.reshape(-1).data)  # A view, to spare a copy.
        yield b"tb"
