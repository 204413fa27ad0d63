"""Converts the stored uint8 images to what a model takes: a layout, a dtype and a normalisation."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from cifarkit._core.arguments import one_of
from cifarkit._core.arrays import SIDE, Array, Uint8Array
from cifarkit._core.known_sets.catalog import CatalogEntry, Channels

Layout = Literal["NCHW", "NHWC", "flat"]
Preset = Literal["standard", "legacy", "symmetric", "imagenet"]

_LAYOUTS = ("NCHW", "NHWC", "flat")
FLOATS = ("float32", "float16", "float64")
DTYPES = (*FLOATS, "uint8")
CHUNK = 64  # Images converted at once, so that the temporaries stay in the processor's cache.
_EVERY_LEVEL = np.tile(np.arange(256, dtype=np.uint8), (3, 1, 1))


class HasImages(Protocol):
    def _pixels(self) -> Uint8Array: ...


@dataclass(frozen=True, init=False)
class Normalize:
    """Computes (x / 255 - mean) / std. Give one number, or one each for red, green and blue.

    >>> images, labels = test.arrays(normalize=cifarkit.Normalize(0.5, 0.25))

    Args:
        mean: what is subtracted, on the scale from 0 to 1.
        std: the standard deviation to divide by, on the same scale.
    """

    mean: Channels
    std: Channels

    def __init__(
        self, mean: float | Sequence[float] | Array, std: float | Sequence[float] | Array
    ) -> None:
        object.__setattr__(self, "mean", _channels("mean", mean))
        object.__setattr__(self, "std", _channels("std", std))
        if min(self.std) <= 0:
            raise ValueError(f"std must be above 0, not {std!r}")
        if max(self.mean) > 1:
            raise ValueError(f"mean must be on the 0-1 scale, not {mean!r}: divide by 255")

    @classmethod
    def of(cls, dataset: HasImages) -> Normalize:
        """Measures the mean and deviation of each channel, over all of the dataset's pixels.

        Args:
            dataset: the `Dataset` to measure, usually the training set.
        """
        images = dataset._pixels()
        if not len(images):
            raise ValueError("an empty dataset has no mean")
        count = len(images) * SIDE * SIDE
        sums, squares = np.zeros((2, 3), np.int64)
        for start in range(0, len(images), CHUNK):
            chunk = images[start : start + CHUNK]
            sums += chunk.sum((0, 2, 3), dtype=np.int64)
            squares += np.square(chunk, dtype=np.uint16).sum((0, 2, 3), dtype=np.int64)
        # Python's integers keep the subtraction exact.
        spread = [count * int(q) - int(s) ** 2 for s, q in zip(sums, squares, strict=True)]
        return cls(sums / (255 * count), [math.sqrt(s) / (255 * count) for s in spread])

    def _undone(self, images: Array) -> Array:
        """Returns (N, 3, H, W) values as whole numbers, from 0 to 255 if this normalised them."""
        mean, std = np.array([self.mean, self.std], np.float32).reshape(2, 3, 1, 1)
        levels: Array = np.rint((images.astype(np.float32) * std + mean) * 255)
        return levels


def _channels(name: str, value: object) -> Channels:
    problem = f"{name} must be one finite number or three, not {value!r}"
    try:
        red, green, blue = np.broadcast_to(np.asarray(value, np.float64), 3).tolist()
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if not math.isfinite(red + green + blue):
        raise ValueError(problem)
    return red, green, blue


class _NormalizeTransform(Protocol):
    """The `Normalize` of `cifarkit.transforms` or of torchvision."""

    mean: Any
    std: Any


Normalization = Preset | Normalize | _NormalizeTransform | None  # What `normalize=` takes.


def resolve(normalize: Normalization, entry: CatalogEntry | None) -> Normalize:
    """Returns the mean and deviation that a `normalize=` argument stands for."""
    kind = type(normalize)  # A subclass may compute something else, so only these types count.
    if kind.__name__ == "Normalize" and kind.__module__.startswith(("cifarkit.", "torchvision.")):
        return Normalize(vars(normalize)["mean"], vars(normalize)["std"])
    match normalize:
        case Normalize():
            return normalize
        case None:
            return Normalize(0, 1)
        case "symmetric":
            return Normalize(0.5, 0.5)
        case "imagenet":
            return Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        case "standard" | "legacy":
            if entry is None:
                raise ValueError(
                    f"normalize={normalize!r} needs data from cifarkit.load(), and this dataset "
                    "has no origin: pass normalize=cifarkit.Normalize.of(dataset) instead"
                )
            return Normalize(*(entry.standard if normalize == "standard" else entry.legacy))
    raise ValueError(
        "normalize must be one of None, 'standard', 'legacy', 'symmetric', 'imagenet' "
        f"or a Normalize(mean, std) from cifarkit or torchvision, not {normalize!r}"
    )


def dtype_among(dtype: DTypeLike, names: Sequence[str]) -> str:
    """Returns the dtype's name, which must be one of `names`. It takes a name or a NumPy type."""
    name: object = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    return str(one_of("dtype", name, names))


class Conversion:
    """Checks one choice of layout, dtype and normalisation, and defines its exact result.

    NumPy has no bfloat16. Where `dtypes` offers it, the result is its bits as uint16.
    """

    def __init__(
        self,
        layout: Layout,
        dtype: DTypeLike,
        normalize: Normalization,
        entry: CatalogEntry | None,
        dtypes: Sequence[str] = DTYPES,
    ) -> None:
        self.layout = one_of("layout", layout, _LAYOUTS)
        self.type_name = dtype_among(dtype, dtypes)
        if self.type_name == "uint8" and normalize is not None:
            raise ValueError(
                "dtype='uint8' cannot be normalised: leave out normalize, or choose a float dtype"
            )
        self.normalize = resolve(normalize, entry)
        self.size = SIDE, SIDE
        self.channels_last = layout == "NHWC"
        self.dtype = np.dtype("uint16" if self.type_name == "bfloat16" else self.type_name)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Returns the shape of one image."""
        if self.layout == "flat":
            return (3 * math.prod(self.size),)
        return (*self.size, 3) if self.channels_last else (3, *self.size)

    def with_size(self, size: tuple[int, int], normalize: Normalize | None = None) -> Conversion:
        """Returns the same conversion for images of that size, and with another normalisation."""
        other = copy.copy(self)
        other.size, other.normalize = size, normalize or self.normalize
        for cached in ("shape", "table"):
            vars(other).pop(cached, None)
        return other

    def values(self, images: Uint8Array) -> Array:
        """Converts uint8 of shape (..., 3, height, width)."""
        return images if self.type_name == "uint8" else self.rounded(self.floats(images))

    def floats(self, images: Uint8Array, out: Array | None = None) -> Array:
        """Returns the values before they are rounded: as float32, unless the type is float64."""
        real = np.float64 if self.type_name == "float64" else np.float32
        x: Array = np.divide(images, real(255), out, dtype=real)
        x -= np.array(self.normalize.mean, x.dtype)[:, None, None]
        x /= np.array(self.normalize.std, x.dtype)[:, None, None]
        return x

    def rounded(self, x: Array) -> Array:
        if self.type_name == "bfloat16":
            bits = x.view(np.uint32)
            x = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # To the nearest, and ties to even.
        return x.astype(self.dtype, copy=False)

    @cached_property
    def table(self) -> Array:
        """Returns the result for each uint8 value in each channel, with the shape (3, 256)."""
        return self.values(_EVERY_LEVEL).reshape(3, 256)

    @property
    def float_table(self) -> Array:
        """Returns the same values before they are rounded."""
        return self.floats(_EVERY_LEVEL).reshape(3, 256)

    def as_nchw(self, out: Array) -> Array:
        """Returns a view of a result as (N, 3, height, width), whatever its layout."""
        if self.channels_last:
            return out.reshape(-1, *self.shape).transpose(0, 3, 1, 2)
        return out.reshape(-1, 3, *self.size)

    def apply(self, images: Uint8Array) -> Array:
        """Returns the converted images as a new C-contiguous array."""
        out = np.empty((len(images), *self.shape), self.dtype)
        nchw = self.as_nchw(out)
        for start in range(0, len(images), CHUNK):
            nchw[start : start + CHUNK] = self.values(images[start : start + CHUNK])
        return out
