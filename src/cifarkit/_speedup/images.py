"""Knows the objects that torchvision takes for an image: what they hold, and how they lie."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFile

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import MAX_SIDE
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import Array, Uint8Array

Picture = Image.Image
# All that decides what torchvision does with an input, but for its pixels: a type, a shape, and
# either the strides or whether a picture has more to it than pixels.
Key = tuple[type, tuple[int, ...], Any]

_core = vars(Image)["core"]  # Pillow's part in C.
_MOST_SPANNED_BYTES = 2**23
_TENSORS: tuple[type, ...] = (torch.Tensor,)
with suppress(ImportError):  # torchvision has these from 0.16 on.
    from torchvision import tv_tensors

    _TENSORS += (tv_tensors.Image,)


def key_of(image: Any) -> Key | None:
    """Returns None for an input that no kernel takes, such as floats or a grey picture."""
    kind = type(image)
    if kind is Picture:
        return (kind, image.size, bool(image.info)) if image.mode == "RGB" else None
    if kind is np.ndarray:
        return (kind, image.shape, image.strides) if image.dtype.char == "B" else None
    if kind in _TENSORS:
        is_plain = image.dtype is torch.uint8 and image.is_cpu and image.layout is torch.strided
        is_plain = is_plain and not torch.jit.is_tracing()
        return (kind, image.shape, image.stride()) if is_plain else None
    if issubclass(kind, ImageFile.ImageFile) and kind.__module__.startswith("PIL."):
        image.load()
        return (Picture, image.size, True) if image.mode == "RGB" else None
    return None


def pixels_of(image: Any) -> Any:
    """Returns a buffer of (height, width, channels). A picture's is a copy, and has a fourth."""
    if not isinstance(image, Picture):
        return image if type(image) is np.ndarray else planes_of(image).transpose(1, 2, 0)
    # This is the heart of `tobytes`, which takes four times as long.
    pixels, encoder = image.im, _core.raw_encoder("RGB", "RGBX")
    width, height = pixels.size
    encoder.setimage(pixels, (0, 0, width, height))
    return memoryview(encoder.encode(4 * width * height)[2]).cast("B", (height, width, 4))


def planes_of(image: Any) -> Array:
    """Returns the pixels as (3, height, width). It copies none but a picture's."""
    if isinstance(image, torch.Tensor):
        return image.as_subclass(torch.Tensor).numpy()  # type: ignore[no-any-return]
    return np.asarray(pixels_of(image)).transpose(2, 0, 1)[:3]


def picture_of(triples: Uint8Array) -> Picture:
    """Does what `Image.fromarray` does for a contiguous array, in a third of the time."""
    height, width, _ = triples.shape
    pixels, decoder = _core.new("RGB", (width, height)), _core.raw_decoder("RGB", "RGB")
    decoder.setimage(pixels, (0, 0, width, height))
    decoder.decode(triples)
    return _BLANK._new(pixels)


_BLANK = Image.new("RGB", (1, 1))


def picture_of_row(row: Uint8Array) -> Picture:
    """Does what `Image.fromarray` does for a (height, width, 3) array at any strides."""
    if not (interleave := _interleaver(row.shape)):
        return Image.fromarray(row)
    interleave(triples := np.empty(row.shape, np.uint8), row.transpose(2, 0, 1), 0, 0)
    return picture_of(triples)


@lru_cache(4)
def _interleaver(shape: tuple[int, ...]) -> Callable[..., object] | None:
    """torchvision keeps its rows as planes, which NumPy is slow to turn into triples."""
    fits = 0 < min(shape) <= max(shape) <= MAX_SIDE
    if reason_to_be_off() or not fits or not shortcuts_work():
        return None
    triples = Conversion("NHWC", "uint8", None, None).with_size((shape[0], shape[1]))
    return cpu.kernel_for(cpu.NO_PROGRAM, triples).render_one


def reason_to_be_off() -> str:
    if os.environ.get("CIFARKIT_NATIVE") == "0":
        return "CIFARKIT_NATIVE is 0"
    return "cifarkit was installed without its C kernel" if cpu.IN_USE == "numpy" else ""


@cache
def shortcuts_work() -> bool:
    """Tells whether this Pillow has the insides that the two functions above use."""
    triples = np.arange(45, dtype=np.uint8).reshape(3, 5, 3)
    try:
        ours, theirs = picture_of(triples), Image.fromarray(triples)
        is_same = ours == theirs and vars(ours).keys() == vars(theirs).keys()
        return is_same and np.array_equal(planes_of(theirs), planes_of(triples))
    except Exception:
        return False


def example_of(key: Key) -> Any:
    """Returns such an input, full of noise, or raises ValueError if no kernel takes it."""
    kind, shape, detail = key
    axes = (3, *shape) if kind is Picture else shape[::-1] if kind is np.ndarray else shape
    if len(axes) != 3 or axes[0] != 3:
        raise ValueError("its input is not one image of three channels")
    if not 0 < min(axes[1:]) <= max(axes[1:]) <= MAX_SIDE:
        raise ValueError(f"its input is empty, or over {MAX_SIDE} pixels a side")
    rng = np.random.default_rng(0)
    if kind is Picture:
        return Image.fromarray(rng.integers(0, 256, (*shape[::-1], 3), np.uint8))
    span = 1 + sum((length - 1) * step for length, step in zip(shape, detail, strict=True))
    if min(detail) < 0 or span > _MOST_SPANNED_BYTES:
        raise ValueError("its input is a reversed view, or one into a large array")
    array = np.ndarray(shape, np.uint8, rng.integers(0, 256, span, np.uint8), 0, detail)
    return array if kind is np.ndarray else torch.from_numpy(array).as_subclass(kind)


def every_byte(kind: type) -> Any:
    """Returns an input of that type, with each byte once in each channel, in order."""
    triples = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    if kind in _TENSORS:
        return torch.from_numpy(planes_of(triples)).as_subclass(kind)
    return Image.fromarray(triples) if kind is Picture else triples


class Layout(NamedTuple):
    """All that a script can tell of a result, but for its pixels."""

    kind: type
    dtype: object  # A picture's mode.
    size: tuple[int, ...]
    strides: tuple[int, ...] = ()
    is_view: bool = False  # Whether it shares its memory with the input, or has more than it shows.

    @classmethod
    def of(cls, result: Any, source: Any = None) -> "Layout":
        if isinstance(result, Picture):
            return cls(type(result), result.mode, result.size[::-1])
        if type(result) not in _TENSORS or result.ndim != 3 or len(result) != 3:
            raise ValueError("it gives no RGB picture or tensor")
        is_view = result.untyped_storage().nbytes() != result.numel() * result.element_size()
        if source is not None and not isinstance(source, Picture):
            is_view |= np.may_share_memory(planes_of(result), planes_of(source))
        return cls(type(result), result.dtype, tuple(result.shape[1:]), result.stride(), is_view)
