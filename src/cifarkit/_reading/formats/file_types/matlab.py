"""Reads the MATLAB edition: the numbers, text and cells of text in Level 5 MAT files.

SciPy's reader is not used, since one changed byte in a file can crash its process.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from cifarkit._core.system.files import CHUNK, File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, fields
from cifarkit._reading.formats.parsing.labels import DecodedImages

# Types of data element.
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 12: "i8", 13: "u8"}
_NUMBERS |= {7: "f4", 9: "f8"}
_TEXTS = {1: "latin-1", 2: "latin-1", 4: "utf-16", 16: "utf-8", 17: "utf-16", 18: "utf-32"}
_MATRIX, _COMPRESSED = 14, 15
# Classes of matrix.
_CELL, _CHAR, _NUMERIC = 1, 4, range(6, 16)
_COMPLEX = 0x800


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    return fields.decode(variables(stream, file, budget), file.where)


def variables(stream: IO[bytes], file: File, budget: Budget) -> dict[str, Any]:
    with damage.as_format_error(file.where, "a readable MAT file"):
        order = {b"IM": "<", b"MI": ">"}[stream.read(128)[126:]]
        reader = _Reader(order, file, budget)
        return dict(map(reader.matrix, reader.top_level(stream)))


class _Reader:
    def __init__(self, order: str, file: File, budget: Budget) -> None:
        self._order, self._file, self._budget = order, file, budget

    def top_level(self, stream: IO[bytes]) -> Iterator[memoryview]:
        while tag := stream.read(8):
            kind, size = struct.unpack(f"{self._order}II", _check_length(tag, 8))
            if size > self._file.size:
                raise EOFError
            if kind == _COMPRESSED:
                yield self._inflate(stream, size)
            elif kind == _MATRIX:
                yield memoryview(_check_length(stream.read(size), size))
            else:
                raise ValueError(f"an element has the type {kind}")

    def matrix(self, content: memoryview, *, in_cell: bool = False) -> tuple[str, Any]:
        """Returns a variable's name and value: an array, a list of texts, or None if irrelevant."""
        parts = self._elements(content)
        flags = int(self._array(*next(parts))[0])
        if (kind := flags & 0xFF) not in (_CELL, _CHAR, *_NUMERIC) or flags & _COMPLEX:
            return "", None
        shape = self._array(*next(parts))[:32].tolist()
        name = bytes(next(parts)[1]).decode("latin-1")
        if kind == _CELL:
            cells = [] if in_cell else [self.matrix(cell, in_cell=True)[1] for _, cell in parts]
            are_texts = all(isinstance(cell, list) for cell in cells)
            return name, ["".join(cell) for cell in cells] if are_texts else None
        if kind == _CHAR:
            return name, self._lines(*next(parts), shape[0])
        return name, self._array(*next(parts)).reshape(shape, order="F")

    def _inflate(self, stream: IO[bytes], size: int) -> memoryview:
        from zlib_ng import zlib_ng

        inflater, content = zlib_ng.decompressobj(), bytearray()
        declared = 0
        for start in range(0, size, CHUNK):
            step = min(CHUNK, size - start)
            data = _check_length(stream.read(step), step)
            if not declared:
                content += inflater.decompress(data, 8)
                data = inflater.unconsumed_tail
                declared = 8 + struct.unpack_from(f"{self._order}I", content, 4)[0]
                self._budget.spend(declared, self._file.where)
            content += inflater.decompress(data, declared - len(content) + 1)
            if len(content) > declared:
                break
        if not inflater.eof or len(content) != declared:
            raise ValueError("a variable has the wrong size")
        return memoryview(content)[8:]

    def _elements(self, content: memoryview) -> Iterator[tuple[int, memoryview]]:
        offset = 0
        while offset < len(content):
            self._budget.spend(1000, self._file.where)
            kind, size = struct.unpack_from(f"{self._order}II", content, offset)
            start, following = offset + 8, offset + 8 + size + -size % 8
            if kind >> 16:  # Up to four bytes share the tag's eight.
                kind, size, start, following = kind & 0xFFFF, kind >> 16, offset + 4, offset + 8
            yield kind, _check_length(content[start : start + size], size)
            offset = following

    def _array(self, kind: int, data: memoryview) -> Any:
        return np.frombuffer(data, self._order + _NUMBERS[kind])

    def _lines(self, kind: int, data: memoryview, count: int) -> list[str]:
        """Returns the lines of a character matrix, which is stored by column and padded."""
        codec = _TEXTS[kind]
        if codec in ("utf-16", "utf-32"):
            codec += "-le" if self._order == "<" else "-be"
        text = bytes(data).decode(codec)
        if count <= 1:
            return [text]
        self._budget.spend(100 * count, self._file.where)
        return [text[line::count].rstrip() for line in range(count)]


def _check_length(data: Any, size: int) -> Any:
    if len(data) != size:
        raise EOFError
    return data
