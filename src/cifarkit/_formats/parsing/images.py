"""Decodes many 32 x 32 image files of any common type at once, and encodes PNG.

Opening a file costs Pillow more than decoding so few pixels. So PNG files of the usual kind are
only inflated, and their scanlines stacked into one tall picture that Pillow unfilters in one call.
Any other file is opened on its own.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from types import ModuleType
from typing import Any

import numpy as np

from cifarkit._core.errors import cause_of
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, SIDE, Bytes
from cifarkit._core.system.threads import default_threads, map_ahead

# The usual kind: 8-bit RGB, not interlaced, and one IDAT chunk between header and end.
_HEADER = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I17sI", 13, _HEADER, zlib.crc32(_HEADER))
_END = b"\0\0\0\0IEND\xaeB`\x82"
_LINE = 1 + 3 * SIDE  # A filter type, then the pixels.
_SCANLINES = SIDE * _LINE
_STACK = 250  # Images in one tall picture.
_TYPES = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF", "PPM")
_EIGHT_BIT = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr")


class UndecodableError(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def decode(
    files: Iterable[bytes | None], out: Bytes, *, raw: bool = False
) -> tuple[int, str | None]:
    """Decodes the files into the first rows of `out`, which is (N, 3, 32, 32).

    With `raw`, three bare colour planes count as a file too. Returns the number of images, and
    their type if any is of a lossy one.
    """
    numbered = enumerate(files)
    stacks = iter(lambda: list(islice(numbered, _STACK)), [])
    lossy: set[str] = set()
    with _strict_pillow():
        count = sum(map_ahead(partial(_decode_stack, out, raw, lossy), stacks, default_threads()))
    return count, min(lossy, default=None)


@contextmanager
def _strict_pillow() -> Iterator[None]:
    """Makes Pillow refuse cut files. Many training scripts turn that off for the whole process."""
    from PIL import ImageFile

    was_lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES |= was_lenient


def encode(images: Bytes) -> Iterator[bytes]:
    stacks = (images[start : start + _STACK] for start in range(0, len(images), _STACK))
    return chain.from_iterable(map_ahead(_encode_stack, stacks, default_threads()))


def _encode_stack(images: Bytes) -> list[bytes]:
    """Returns PNG files that store each pixel as its difference from the one to its left."""
    from zlib_ng import zlib_ng

    steps = np.diff(images.transpose(0, 2, 3, 1), axis=2, prepend=np.uint8(0))
    lines = np.insert(steps.reshape(-1, SIDE, _LINE - 1), 0, 1, axis=2)
    chunks = (b"IDAT" + zlib_ng.compress(each.tobytes()) for each in lines)
    return [
        _START + (len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) + _END for c in chunks
    ]


def _decode_stack(
    out: Bytes, raw: bool, lossy: set[str], stack: list[tuple[int, bytes | None]]
) -> int:
    from PIL import Image
    from zlib_ng import zlib_ng

    scanlines = [_inflated(f or b"", zlib_ng) or _opened(f, row, raw, lossy) for row, f in stack]
    # Filters refer to the line above, which for an image's first line is black: put one there.
    tall = bytes(_LINE).join([b"", *scanlines])
    size = SIDE, (1 + SIDE) * len(stack)
    picture = Image.frombytes("RGB", size, zlib_ng.compress(tall, 0), "zip", "RGB")
    images = np.asarray(picture).reshape(len(stack), 1 + SIDE, SIDE, 3)[:, 1:]
    first = stack[0][0]
    out[first : first + len(stack)] = images.transpose(0, 3, 1, 2)
    return len(stack)


def _inflated(file: bytes, library: ModuleType) -> bytes | None:
    """Returns the scanlines of a sound PNG file of the usual kind, or else None."""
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


def _opened(file: bytes | None, row: int, raw: bool, lossy: set[str]) -> bytes:
    """Opens any other image file with Pillow, and returns its scanlines."""
    from PIL import Image, UnidentifiedImageError

    if not file:
        raise UndecodableError(row, "is missing" if file is None else "is empty")
    try:
        with Image.open(io.BytesIO(file), formats=_TYPES) as image:
            if image.size != (SIDE, SIDE):
                problem = f"is {image.width} x {image.height} pixels, not {SIDE} x {SIDE}"
            elif not _is_eight_bit(image) or getattr(image, "n_frames", 1) > 1:
                problem = "is not one picture with 8 bits a colour"
            else:
                kind = "JPEG" if "jpeg" in str(image.info.get("compression")) else image.format
                if kind in ("JPEG", "GIF") or (kind == "WEBP" and b"VP8 " in file):
                    lossy.add(kind)
                image.info.pop("transparency", None)  # Or else Pillow warns that RGB loses it.
                return _unfiltered(np.asarray(image.convert("RGB")))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        problem = f"is far larger than {SIDE} x {SIDE} pixels"
    except Exception as error:  # Pillow reports damage as OSError, SyntaxError and more.
        # A PNG or JPEG file can have this length too, so it must not pass for pixels when damaged.
        has_header = re.match(rb"(?s).{12}IHDR|\x89PNG|.{6}JFIF", file)
        if raw and len(file) == IMAGE_BYTES and not has_header:
            planes = np.frombuffer(file, np.uint8).reshape(IMAGE_SHAPE)
            return _unfiltered(planes.transpose(1, 2, 0))
        if isinstance(error, UnidentifiedImageError):
            problem = "is not an image of a known type"
        else:
            problem = f"is damaged: {cause_of(error)}"
    raise UndecodableError(row, problem)


def _is_eight_bit(image: Any) -> bool:
    """Returns whether a colour has 8 bits at most. Pillow calls 16-bit colour "RGB" too."""
    # It then drops the low bytes, and only its decoder's mode shows that.
    return image.mode in _EIGHT_BIT and not re.search(r";16[BLN]", str(image.tile))


def _unfiltered(picture: Bytes) -> bytes:
    return np.insert(picture.reshape(SIDE, -1), 0, 0, axis=1).tobytes()
