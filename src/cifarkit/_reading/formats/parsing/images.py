"""Decodes many 32 x 32 image files of any common type at once, and encodes PNG.

Opening a file costs Pillow more than decoding so few pixels. So PNG files of the simplest kind are
only inflated, and their scanlines stacked into one tall image that Pillow unfilters in one call.
Any other file is opened on its own.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from types import ModuleType
from typing import Any

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE, SIDE, Uint8Array
from cifarkit._core.errors import REPLACE_IT, FormatError, error_summary, raise_if_shortage
from cifarkit._core.system.threads import default_threads, map_ahead
from cifarkit._reading.formats.parsing import damage, pixels

# The simplest kind: 8-bit RGB, not interlaced, and one IDAT chunk between header and end.
_HEADER = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I17sI", 13, _HEADER, zlib.crc32(_HEADER))
_END = b"\0\0\0\0IEND\xaeB`\x82"
_LINE = 1 + 3 * SIDE  # A filter type, then the pixels.
_SCANLINES = SIDE * _LINE
_STACK_SIZE = 250  # How many images are decoded together.
_TYPES = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF", "PPM")
_EIGHT_BIT = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr")
_LOSSY = {"JPEG", "GIF", "WEBP"}
_LOSSLESS, _RAW = "lossless", "raw"
_SAVE_AGAIN = "Save every image as a 32 x 32 PNG file, or all of them as one uint8 array."


class UndecodableError(Exception):
    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem

    def about(self, what: str) -> FormatError:
        """Returns the error for the user, in which `what` names the file or the row."""
        if self.problem.startswith(("is damaged", "is empty")):
            return FormatError(f"{what} {self.problem}.", REPLACE_IT)
        return damage.NotADatasetError(f"{what} {self.problem}.", _SAVE_AGAIN)


def decode(
    files: Iterable[bytes | None], count: int, where: str, *, raw: bool = False
) -> tuple[Uint8Array, str | None]:
    """Returns the CHW images in `count` files, and the files' type if it loses detail.

    With `raw`, 3,072 bare bytes count as a file too.
    """
    out = np.empty((count, *IMAGE_SHAPE), np.uint8)
    numbered = enumerate(files)
    stacks = iter(lambda: list(islice(numbered, _STACK_SIZE)), [])
    kinds: set[str] = set()
    found = sum(map_ahead(partial(_decode_stack, out, raw, kinds), stacks, default_threads()))
    if found != count:
        raise damage.malformed(where, f"it has {found:,} images but {count:,} labels")
    if kinds == {_RAW}:
        return pixels.to_chw(out.reshape(count, -1), where), None
    if _RAW in kinds:  # Such a cell is more likely a damaged file, and its order is unknown.
        raise damage.malformed(where, "it has both image files and cells of 3,072 bare bytes")
    return out, min(kinds & _LOSSY, default=None)


def decode_cells(
    cells: Iterable[bytes | None], rows: int, where: str
) -> tuple[Uint8Array, str | None]:
    """Decodes a table's column of image files or bare pixels. An error names the row."""
    try:
        return decode(cells, rows, where, raw=True)
    except UndecodableError as error:
        raise error.about(f"{where}: the image in row {error.index}") from error


def encode(images: Uint8Array) -> Iterator[bytes]:
    stacks = (images[start : start + _STACK_SIZE] for start in range(0, len(images), _STACK_SIZE))
    return chain.from_iterable(map_ahead(_encode_stack, stacks, default_threads()))


def _encode_stack(images: Uint8Array) -> list[bytes]:
    """Returns PNG files that store each pixel as its difference from the one to its left."""
    from zlib_ng import zlib_ng

    differences = np.diff(images.transpose(0, 2, 3, 1), axis=2, prepend=np.uint8(0))
    lines = np.insert(differences.reshape(-1, SIDE, _LINE - 1), 0, 1, axis=2)
    chunks = (b"IDAT" + zlib_ng.compress(each.tobytes()) for each in lines)
    with_checksums = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return [_START + chunk + _END for chunk in with_checksums]


def _decode_stack(
    out: Uint8Array, raw: bool, kinds: set[str], stack: list[tuple[int, bytes | None]]
) -> int:
    from PIL import Image
    from zlib_ng import zlib_ng

    simple = [_inflate_simple_png(file or b"", zlib_ng) for _, file in stack]
    if any(simple):
        kinds.add(_LOSSLESS)
    pairs = zip(simple, stack, strict=True)
    scanlines = [png or _decode_with_pillow(file, k, raw, kinds) for png, (k, file) in pairs]
    # Filters refer to the line above, which for an image's first line is black: put one there.
    tall = bytes(_LINE).join([b"", *scanlines])
    size = SIDE, (1 + SIDE) * len(stack)
    image = Image.frombytes("RGB", size, zlib_ng.compress(tall, 0), "zip", "RGB")
    images = np.asarray(image).reshape(len(stack), 1 + SIDE, SIDE, 3)[:, 1:]
    first = stack[0][0]
    out[first : first + len(stack)] = images.transpose(0, 3, 1, 2)
    return len(stack)


def _inflate_simple_png(file: bytes, library: ModuleType) -> bytes | None:
    """Returns the scanlines of a valid PNG file of the simplest kind, or else None."""
    data = file[len(_START) + 8 : -len(_END) - 4]
    if not (file.startswith(_START + len(data).to_bytes(4) + b"IDAT") and file.endswith(_END)):
        return None
    inflater = library.decompressobj()
    try:
        lines: bytes = inflater.decompress(data, _SCANLINES + 1)
    except library.error:
        return None
    is_valid = inflater.eof and len(lines) == _SCANLINES and max(lines[::_LINE]) <= 4
    return lines if is_valid else None


def _decode_with_pillow(file: bytes | None, index: int, raw: bool, kinds: set[str]) -> bytes:
    """Opens any other image file with Pillow, and returns its scanlines."""
    from PIL import Image, UnidentifiedImageError

    if not file:
        raise UndecodableError(index, "is missing" if file is None else "is empty")
    try:
        with _open(file) as image:
            if image.size != (SIDE, SIDE):
                problem = f"is {image.width} x {image.height} pixels, not {SIDE} x {SIDE}"
            elif not _is_eight_bit(image) or getattr(image, "n_frames", 1) > 1:
                problem = "is not a single image with 8 bits for each channel"
            else:
                kind = "JPEG" if "jpeg" in str(image.info.get("compression")) else image.format
                kinds.add(_LOSSLESS if kind == "WEBP" and b"VP8 " not in file else kind)
                _refuse_damage(image, file)
                image.info.pop("transparency", None)  # Or else Pillow warns that RGB loses it.
                return _to_scanlines(np.asarray(image.convert("RGB")))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        problem = f"is far larger than {SIDE} x {SIDE} pixels"
    except Exception as error:  # Pillow reports damage as OSError, SyntaxError and more.
        raise_if_shortage(error)
        # A PNG or JPEG file can have this length too, so it must not pass for pixels when damaged.
        has_header = re.match(rb"(?s).{12}IHDR|\x89PNG|.{6}JFIF", file)
        if raw and len(file) == IMAGE_BYTES and not has_header:
            kinds.add(_RAW)
            chw = np.frombuffer(file, np.uint8).reshape(IMAGE_SHAPE)
            return _to_scanlines(chw.transpose(1, 2, 0))
        if isinstance(error, UnidentifiedImageError):
            problem = "is not an image of a known type"
            problem += f", nor 3,072 bare pixel values: it has {len(file):,} bytes" if raw else ""
        else:
            problem = f"is damaged: {error_summary(error)}"
    raise UndecodableError(index, problem)


class _StrictStream(io.BytesIO):
    """Raises at its end, in a way that Pillow does not catch, so truncation is always an error."""

    def read(self, size: int | None = -1) -> bytes:
        if not (data := super().read(size)) and size:
            raise RuntimeError("it is cut short")
        return data


def _open(file: bytes) -> Any:
    from PIL import Image

    return Image.open(_StrictStream(file), formats=_TYPES)


def _refuse_damage(image: Any, file: bytes) -> None:
    """Raises for the damage that Pillow lets pass while its LOAD_TRUNCATED_IMAGES is on.

    Many training scripts turn that on. It belongs to the whole process, so it is never changed.
    """
    from PIL import Image, ImageFile

    if image.format == "PNG":
        with _open(file) as again:
            again.verify()
    if ImageFile.LOAD_TRUNCATED_IMAGES and image.tile:
        # A decoder that gives up leaves pixels unwritten, and those differ on another background.
        with _open(file) as again:
            again.im = Image.new(again.mode, again.size, 1).im
            if again.tobytes() != image.tobytes():
                raise ValueError("some of its pixels cannot be decoded")


def _is_eight_bit(image: Any) -> bool:
    """Returns whether a colour has 8 bits at most. Pillow calls 16-bit colour "RGB" too."""
    # It then drops the low bytes, and only its decoder's mode shows that.
    return image.mode in _EIGHT_BIT and not re.search(r";16[BLN]", str(image.tile))


def _to_scanlines(image: Uint8Array) -> bytes:
    return np.insert(image.reshape(SIDE, -1), 0, 0, axis=1).tobytes()
