"""Turns arrays of pixels, in any usual shape and type of number, into uint8 CHW images."""

from collections.abc import Iterable

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE, SIDE, Array, Uint8Array
from cifarkit._core.errors import FormatError

_HWC = (SIDE, SIDE, 3)
SHAPES = ((IMAGE_BYTES,), IMAGE_SHAPE, _HWC)
CHUNK_IMAGES = 500

_SAMPLE_SIZE = 64
_MIN_RATIO = 1.15  # How much rougher the wrong order must make a sample.


def are_images(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.shape[1:] in SHAPES and value.dtype.kind in "iuf"


def to_uint8(array: Array, where: str) -> Uint8Array:
    if array.dtype == np.uint8:
        return array
    out = np.empty(array.shape, np.uint8)
    fill(out, (array[k : k + CHUNK_IMAGES] for k in range(0, len(array), CHUNK_IMAGES)), where)
    return out


def fill(out: Uint8Array, chunks: Iterable[Array], where: str) -> int:
    """Writes integers, or floats that are k / 255, into `out` as uint8. Returns how many."""
    filled, scales = 0, set()
    for chunk in chunks:
        scale = 255 if chunk.dtype.kind == "f" and chunk.max(initial=0) <= 1 else 1
        scales |= {scale} if chunk.any() else set()
        if len(scales) > 1 or (whole := _to_whole_numbers(chunk, scale)) is None:
            problem = "has pixels outside 0 to 255, or that are neither whole nor k / 255"
            advice = "Save the images as uint8. Normalised or resized ones cannot be restored."
            raise FormatError(f"{where}: {problem}.", advice)
        out[filled : filled + len(chunk)] = whole
        filled += len(chunk)
    return filled


def to_chw(images: Uint8Array, where: str) -> Uint8Array:
    """Returns images of any of the `SHAPES` as (N, 3, 32, 32). It works in place where it can."""
    if images.ndim == 2:
        is_hwc = _is_hwc(images, where)
        images = images.reshape(-1, *(_HWC if is_hwc else IMAGE_SHAPE))
    if images.shape[1:] == IMAGE_SHAPE:
        return np.ascontiguousarray(images)
    if not images.flags.carray:
        return np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    out = images.reshape(-1, *IMAGE_SHAPE)
    for start in range(0, len(images), CHUNK_IMAGES):
        chunk = slice(start, start + CHUNK_IMAGES)
        out[chunk] = images[chunk].transpose(0, 3, 1, 2).copy()
    return out


def _to_whole_numbers(chunk: Array, scale: int) -> Array | None:
    if chunk.dtype.kind == "f":
        # The tolerance covers the rounding of x / 255 and x * (1 / 255), also by way of float32.
        tolerance = 0.125 if chunk.itemsize == 2 and scale > 1 else 1e-3
        with np.errstate(all="ignore"):
            scaled = np.multiply(chunk, scale, dtype=np.float32)
            chunk = np.rint(scaled)
            if not np.abs(scaled - chunk).max(initial=0) <= tolerance:
                return None
    return chunk if 0 <= chunk.min(initial=0) <= chunk.max(initial=0) <= 255 else None


def _is_hwc(flat: Uint8Array, where: str) -> bool:
    """Returns whether flat images are HWC. In the right order, neighbours are the most alike."""
    sample = flat[:: max(1, len(flat) // _SAMPLE_SIZE)].astype(np.int16)
    as_chw = sample.reshape(-1, *IMAGE_SHAPE)
    as_hwc = sample.reshape(-1, *_HWC).transpose(0, 3, 1, 2)
    if np.array_equal(as_chw, as_hwc):
        return False
    if _is_grey(as_chw) != _is_grey(as_hwc):
        return _is_grey(as_hwc)
    of_chw, of_hwc = _roughness(as_chw), _roughness(as_hwc)
    if (of_chw > _MIN_RATIO * of_hwc).all():
        return True
    if (of_hwc > _MIN_RATIO * of_chw).all():
        return False
    raise FormatError(
        f"{where}: its flat images may be in CHW order (as in CIFAR) or in HWC order (RGBRGB).",
        "Save them with four axes: numpy.savez(PATH, x=flat.reshape(-1, 3, 32, 32), y=labels) for "
        "CHW, or with flat.reshape(-1, 32, 32, 3) for HWC.",
    )


def _is_grey(images: Array) -> bool:
    return bool((images == images[:, :1]).all())


def _roughness(images: Array) -> Array:
    """Returns how much neighbouring pixels differ: vertically, and in both directions together.

    The horizontal difference alone misleads: pale HWC images look smoother when read as CHW.
    """
    vertical, horizontal = (np.abs(np.diff(images, axis=axis)).sum() for axis in (2, 3))
    return np.array([vertical, vertical + horizontal])
