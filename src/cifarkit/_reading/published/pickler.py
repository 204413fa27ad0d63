"""Spells a dict exactly as Python 2's cPickle did, in protocol 2."""

import pickle
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from cifarkit._core.rows import IMAGE_BYTES, Uint8Array

Value = int | str | Sequence[int] | Sequence[str] | Uint8Array

_RUN = 1000  # cPickle appends a list's items in runs of this length.
_STEP = 100  # Images copied at once.


def pickled(fields: Mapping[str, Value]) -> Iterator[bytes]:
    """Yields the pickle in small pieces. Its strings are short and ASCII, and arrays are images."""
    pickler = _Pickler()
    yield b"\x80\x02}" + pickler.remember() + b"("
    for key, value in fields.items():
        yield pickler.atom(key)
        if isinstance(value, int | str):
            yield pickler.atom(value)
        elif isinstance(value, Sequence):
            yield from pickler.items(value)
        else:
            yield from pickler.images(value)
    yield b"u."


class _Pickler:
    def __init__(self) -> None:
        self._memo = count(1)

    def remember(self) -> bytes:
        """Numbers the last object. cPickle did that for each one that had a second reference."""
        number = next(self._memo)
        return (
            struct.pack("<cB", b"q", number) if number < 256 else struct.pack("<cI", b"r", number)
        )

    def atom(self, value: int | str) -> bytes:
        if isinstance(value, int):  # Python 3 spells numbers alike, between a header and a stop.
            return pickle.dumps(value, protocol=2)[2:-1]
        return b"U%c%b%b" % (len(value), value.encode("ascii"), self.remember())

    def items(self, values: Sequence[int | str]) -> Iterator[bytes]:
        yield b"]" + self.remember()
        for start in range(0, len(values), _RUN):
            yield b"(%be" % b"".join(map(self.atom, values[start : start + _RUN]))

    def images(self, images: Uint8Array) -> Iterator[bytes]:
        """Yields an empty array, and then the state that makes it uint8 (N, 3072)."""
        yield b"cnumpy.core.multiarray\n_reconstruct\n" + self.remember()
        yield b"cnumpy\nndarray\n" + self.remember()
        yield b"K\0\x85U\1b\x87R" + self.remember()
        yield b"(K\1%b%b\x86" % (self.atom(len(images)), self.atom(IMAGE_BYTES))
        yield b"cnumpy\ndtype\n" + self.remember()
        yield b"U\2u1K\0K\1\x87R" + self.remember()
        yield b"(K\3U\1|NNN%b%bK\0tb" % (self.atom(-1), self.atom(-1))
        yield b"\x89T" + struct.pack("<I", images.nbytes)
        for start in range(0, len(images), _STEP):
            yield images[start : start + _STEP].tobytes()
        yield b"tb"
