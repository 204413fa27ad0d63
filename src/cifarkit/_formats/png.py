"""Decodes many 32 x 32 PNG files at once.

Opening a file costs Pillow more than decoding so few pixels. So files of the usual kind are only
inflated, and their scanlines stacked into one tall picture that Pillow unfilters in a single call.
Any other file is opened on its own.
"""

import io
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from cifarkit._core.rows import SIDE, Bytes

# The usual kind: 8-bit RGB, not interlaced, and one IDAT chunk between header and end.
_HEADER = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I17sI", 13, _HEADER, zlib.crc32(_HEADER))
_END = b"\0\0\0\0IEND\xaeB`\x82"
_LINE = 1 + 3 * SIDE  # A filter type, then the pixels.
_SCANLINES = SIDE * _LINE


class UndecodableError(Exception):
    def __init__(self, index: int, cause: str) -> None:
        self.index, self.cause = index, cause


def decode(files: Sequence[bytes | None]) -> Bytes:
    """uint8 (N, 3, 32, 32)."""
    from PIL import Image

    scanlines = [_scanlines(file or b"") for file in files]
    # Filters refer to the line above, which for an image's first line is black: put one there.
    tall = b"".join(bytes(_LINE) + (lines or bytes(_SCANLINES)) for lines in scanlines)
    size = SIDE, (1 + SIDE) * len(files)
    picture = Image.frombytes("RGB", size, zlib.compress(tall, 0), "zip", "RGB")
    images = np.array(picture).reshape(len(files), 1 + SIDE, SIDE, 3)[:, 1:]
    for index, lines in enumerate(scanlines):
        if lines is None:
            images[index] = _decode_one(files[index], index)
    return images.transpose(0, 3, 1, 2)


def _scanlines(file: bytes) -> bytes | None:
    """The filtered lines of a sound file of the usual kind, or else None."""
    data = file[len(_START) + 8 : -len(_END) - 4]
    if not (file.startswith(_START + len(data).to_bytes(4) + b"IDAT") and file.endswith(_END)):
        return None
    inflater = zlib.decompressobj()
    try:
        lines = inflater.decompress(data, _SCANLINES + 1)
    except zlib.error:
        return None
    sound = inflater.eof and len(lines) == _SCANLINES and max(lines[::_LINE]) <= 4
    return lines if sound else None


def _decode_one(file: bytes | None, index: int) -> Bytes:
    from PIL import Image, UnidentifiedImageError

    if not file:
        raise UndecodableError(index, "is missing")
    try:
        with Image.open(io.BytesIO(file), formats=["PNG"]) as image:
            if image.size == (SIDE, SIDE):
                return np.asarray(image.convert("RGB"))
            cause = f"is {image.width} x {image.height} pixels, not {SIDE} x {SIDE}"
    except UnidentifiedImageError:
        cause = "is not a PNG file"
    except (
        Exception
    ) as error:  # Pillow reports damage as OSError, SyntaxError, ValueError and more.
        cause = f"is a damaged PNG file: {error}"
    raise UndecodableError(index, cause)
