"""Reads and makes the objects that torchvision takes for an image: PIL images, arrays, tensors."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFile
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from cifarkit._batches.transforms.instructions import MAX_SIDE
from cifarkit._core.arrays import Array, Uint8Array
from cifarkit._speedup.core.fallback import require
from cifarkit._speedup.native import pil_memory
from cifarkit._speedup.native.pil_memory import Core, core_of

PilImage = Image.Image
# All that decides what torchvision does with an input, except for its pixels. For an array or a
# tensor it is (class, shape, strides), and for floats their dtype too. For a PIL image it is
# (PilImage, (width, height), whether the image carries a file's metadata).
InputKey = tuple[Any, ...]

TENSOR_CLASSES: tuple[type, ...] = (torch.Tensor,)
with suppress(ImportError):  # torchvision has these from 0.16 on.
    from torchvision import tv_tensors

    TENSOR_CLASSES += (tv_tensors.Image,)

# The kernel reads a tensor through DLPack. An older torch has to export each one for that.
NEEDS_EXPORT = not hasattr(torch.Tensor, "__dlpack_c_exchange_api__")

_has_names = getattr(torch.Tensor, "has_names", None)  # Newer versions have no named tensors.
_MAX_SPANNED_VALUES = 2**23
_TOO_LARGE = f"it gets an image that is empty, or over {MAX_SIDE} pixels a side"


def key_of(image: Any) -> InputKey | str:
    """Returns the input's key, or the reason why the kernel cannot take it. It loads no file."""
    kind = type(image)
    is_file = kind is not PilImage and issubclass(kind, ImageFile.ImageFile) and _is_pillows(kind)
    if kind is PilImage or is_file:
        pixels = core_of(image)
        if type(pixels) is not Core or (is_file and image.tile):
            return "it gets a PIL image that is closed, or not yet read from its file"
        if is_file:
            image.load()  # An animation may have moved on to another frame.
            pixels = core_of(image)
        if pixels.mode != "RGB":
            return "it gets a PIL image that is not RGB"
        width, height = size = pixels.size
        fits = 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE
        return (PilImage, size, is_file or bool(image.info)) if fits else _TOO_LARGE
    if kind in TENSOR_CLASSES:
        if (dtype := image.dtype) is not torch.uint8 and dtype is not torch.float32:
            return "it gets a tensor that is neither uint8 nor float32"
        if not image.is_cpu or image.layout is not torch.strided or torch._C._is_tracing():
            return "it gets a tensor that is sparse, being traced, or not on the CPU"
        if dtype is torch.uint8:
            return kind, image.shape, image.stride()
        if image.requires_grad or forward_ad._current_level >= 0:
            return "it gets a tensor that may need gradients"
        if image.is_neg() or (_has_names and _has_names(image)):
            return "it gets a negated view, or a named tensor"
        return kind, image.shape, image.stride(), dtype
    if kind is np.ndarray and image.dtype.char == "B":
        return kind, image.shape, image.strides
    return "it gets neither a PIL image, a tensor nor a uint8 array"


def has_floats(key: InputKey) -> bool:
    return key[-1] is torch.float32


def _is_pillows(kind: type) -> bool:
    return kind.__module__.startswith("PIL.")


def export(image: Any) -> Any:
    """Returns the image in a form that the kernel reads with an older torch or unknown Pillow."""
    if isinstance(image, PilImage):
        return image if pil_memory.IS_SUPPORTED else np.asarray(image)
    return image if type(image) is np.ndarray else to_dlpack(image)


def to_chw(image: Any) -> Array:
    """Returns the pixels as (3, height, width). For an array or a tensor, that is a view."""
    if isinstance(image, torch.Tensor):  # After `.numpy()`, it could never be resized again.
        return np.from_dlpack(image.as_subclass(torch.Tensor))
    return np.asarray(image).transpose(2, 0, 1)


def pil_from_array(pixels: Uint8Array) -> PilImage:
    """Does what `Image.fromarray` does for a uint8 (height, width, 3) array at any strides."""
    height, width, _ = pixels.shape
    fits = pil_memory.IS_SUPPORTED and 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE
    return pil_memory.kernel.array_to_pil(pixels) if fits else Image.fromarray(pixels)


def example_of(key: InputKey) -> Any:
    """Returns an input with that key, full of noise. Falls back if the kernel cannot take it."""
    kind, shape, strides = key[:3]
    rng = np.random.default_rng(0)
    if kind is PilImage:
        return Image.fromarray(rng.integers(0, 256, (*shape[::-1], 3), np.uint8))
    axes = shape[::-1] if kind is np.ndarray else shape
    require(len(axes) == 3 and axes[0] == 3, "it does not get one image of three channels")
    require(0 < min(axes) <= max(axes) <= MAX_SIDE, _TOO_LARGE)
    span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    is_compact = min(strides) >= 0 and span <= _MAX_SPANNED_VALUES
    require(is_compact, "it gets a reversed view, or a view into a large array")
    values: Array = rng.integers(0, 256, span, np.uint8)
    if has_floats(key):  # Half are as `ToTensor` makes them, where `ToPILImage` may round down.
        values = np.where(rng.random(span) < 0.5, values / 255, rng.random(span)).astype(np.float32)
    array = np.ndarray(shape, values.dtype, values, 0, [each * values.itemsize for each in strides])
    return array if kind is np.ndarray else torch.from_numpy(array).as_subclass(kind)


def shares_memory(first: Any, second: Any) -> bool:
    """Returns whether two arrays or tensors may overlap. A PIL image overlaps with neither."""
    if isinstance(first, PilImage) or isinstance(second, PilImage):
        return False
    return np.may_share_memory(to_chw(first), to_chw(second))


class ResultLayout(NamedTuple):
    """All that a script can observe of a result, except for its pixels."""

    kind: type
    dtype: object  # For a PIL image, its mode.
    size: tuple[int, ...]  # (height, width)
    strides: tuple[int, ...] = ()
    is_view: bool = False  # Whether it shares memory with the input, or has more than it shows.

    @classmethod
    def of(cls, result: Any, source: Any = None) -> "ResultLayout":
        if isinstance(result, PilImage):
            return cls(type(result), result.mode, result.size[::-1])
        is_rgb = type(result) in TENSOR_CLASSES and result.ndim == 3 and len(result) == 3
        require(is_rgb, "its result is neither a PIL image nor a tensor of three channels")
        is_view = result.untyped_storage().nbytes() != result.numel() * result.element_size()
        if source is not None and not (result is source and result.dtype is torch.float32):
            is_view |= shares_memory(result, source)
        return cls(type(result), result.dtype, tuple(result.shape[1:]), result.stride(), is_view)
