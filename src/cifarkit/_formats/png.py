"""Decodes many 32 x 32 PNG files at once.

Opening a file costs Pillow more than decoding so few pixels. So files of the usual kind are only
inflated, and their scanlines stacked into one tall picture that Pillow unfilters in a single call.
Any other file is opened on its own.
"""

import io
import struct
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import islice
from types import ModuleType

import numpy as np

from cifarkit._core.errors import cause
from cifarkit._core.rows import SIDE, Bytes
from cifarkit._core.threads import default_threads, map_ahead

# The usual kind: 8-bit RGB, not interlaced, and one IDAT chunk between header and end.
_HEADER = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I17sI", 13, _HEADER, zlib.crc32(_HEADER))
_END = b"\0\0\0\0IEND\xaeB`\x82"
_LINE = 1 + 3 * SIDE  # A filter type, then the pixels.
_SCANLINES = SIDE * _LINE
_STACK = 250  # Images in one tall picture.


class UndecodableError(Exception):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"the image in row {row} {problem}")


def decode(files: Iterable[bytes | None], out: Bytes) -> int:
    """Fills `out`, which is (N, 3, 32, 32), from the top. Returns the number of images."""
    numbered = enumerate(files)
    stacks = iter(lambda: list(islice(numbered, _STACK)), [])
    return sum(map_ahead(partial(_decode_stack, out), stacks, default_threads()))


def _decode_stack(out: Bytes, stack: list[tuple[int, bytes | None]]) -> int:
    from PIL import Image
    from zlib_ng import zlib_ng

    scanlines = [_inflated(file or b"", zlib_ng) or _opened(file, row) for row, file in stack]
    # Filters refer to the line above, which for an image's first line is black: put one there.
    tall = bytes(_LINE).join([b"", *scanlines])
    size = SIDE, (1 + SIDE) * len(stack)
    picture = Image.frombytes("RGB", size, zlib_ng.compress(tall, 0), "zip", "RGB")
    images = np.asarray(picture).reshape(len(stack), 1 + SIDE, SIDE, 3)[:, 1:]
    first = stack[0][0]
    out[first : first + len(stack)] = images.transpose(0, 3, 1, 2)
    return len(stack)


def _inflated(file: bytes, library: ModuleType) -> bytes | None:
    """The scanlines of a sound file of the usual kind, or else None."""
    data = file[len(_START) + 8 : -len(_END) - 4]
    if not (file.startswith(_START + len(data).to_bytes(4) + b"IDAT") and file.endswith(_END)):
        return None
    inflater = library.decompressobj()
    try:
        lines: bytes = inflater.decompress(data, _SCANLINES + 1)
    except library.error:
        return None
    sound = inflater.eof and len(lines) == _SCANLINES and max(lines[::_LINE]) <= 4
    return lines if sound else None


def _opened(file: bytes | None, row: int) -> bytes:
    """The scanlines of any other file, each with filter type 0: none."""
    from PIL import Image, UnidentifiedImageError

    if not file:
        raise UndecodableError(row, "is missing")
    try:
        with Image.open(io.BytesIO(file), formats=["PNG"]) as image:
            if image.size == (SIDE, SIDE):
                lines = np.asarray(image.convert("RGB")).reshape(SIDE, -1)
                return np.insert(lines, 0, 0, axis=1).tobytes()
            problem = f"is {image.width} x {image.height} pixels, not {SIDE} x {SIDE}"
    except UnidentifiedImageError:
        problem = "is not a PNG file"
    except Exception as error:  # Pillow reports damage as OSError, SyntaxError and more.
        problem = f"is a damaged PNG file: {cause(error)}"
    raise UndecodableError(row, problem)
