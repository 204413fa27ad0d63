"""The operations that move pixels. Each takes uint8 (N, 3, H, W), and N sets of arguments."""

from functools import lru_cache

import numpy as np

from cifarkit._batches.transforms.instructions import FILTERS, PADDING_MODES, Float64Array
from cifarkit._core.arrays import Array, Int64Array, Uint8Array

_NEAREST, _BILINEAR, _BICUBIC = range(len(FILTERS))
_WEIGHT_ONE = 2**22  # A resize works in integers, with this for a weight of 1.


def unpack_rgb(colours: Float64Array) -> Uint8Array:
    """Returns packed colours as uint8 (N, 3, 1, 1)."""
    return (colours.astype(np.int64)[:, None] >> [16, 8, 0]).astype(np.uint8)[..., None, None]


def crop_pad(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    height, width, _, _, mode = arguments[0, :5].astype(int)  # The same for all images.
    tops, lefts = arguments[:, 2:4].astype(np.intp).T
    above, before = max(-tops.min(), 0), max(-lefts.min(), 0)
    below = max(tops.max() + height - images.shape[2], 0)
    after = max(lefts.max() + width - images.shape[3], 0)
    margins = (0, 0), (0, 0), (above, below), (before, after)
    if PADDING_MODES[mode] == "constant":
        high, wide = images.shape[2:]
        padded = np.empty((len(images), 3, above + high + below, before + wide + after), np.uint8)
        padded[...] = unpack_rgb(arguments[:, 5])
        padded[:, :, above : above + high, before : before + wide] = images
    else:
        padded = np.pad(images, margins, PADDING_MODES[mode])  # type: ignore[call-overload]
    crops = np.lib.stride_tricks.sliding_window_view(padded, (3, height, width), axis=(1, 2, 3))
    return crops[np.arange(len(images)), 0, above + tops, before + lefts]


def hflip(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    return images[..., ::-1]


def vflip(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    return images[:, :, ::-1]


def resize(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    out = np.empty((len(images), 3, *arguments[0, :2].astype(int)), np.uint8)
    for image, resized, numbers in zip(images, out, arguments.astype(int).tolist(), strict=True):
        height, width, top, left, bottom, right, kind = numbers[:7]
        crop: Array = image[:, top:bottom, left:right]
        high, wide = crop.shape[1:]
        if kind == _NEAREST:
            lines, columns = (
                _nearest_indices(0, high / height, height),
                _nearest_indices(0, wide / width, width),
            )
            resized[...] = crop[:, lines[:, None], columns]
            continue
        down, across = _weights(high, height, kind), _weights(wide, width, kind).T
        # Pillow 13's rule for doing the vertical pass first. Older versions never do.
        if high > height and high - height > 2 * (wide - width):
            resized[...] = _round_and_clip(np.floor(_round_and_clip(down @ crop)) @ across)
        else:
            resized[...] = _round_and_clip(down @ np.floor(_round_and_clip(crop @ across)))
    return out


def warp(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    out = np.empty_like(images)
    for kind in np.unique(arguments[:, 0]):
        chosen = arguments[:, 0] == kind
        matrices, fill = arguments[chosen, 2:8].T[..., None, None], unpack_rgb(arguments[chosen, 1])
        if kind == _NEAREST:
            warped, inside = _warp_nearest(images[chosen], matrices)
        else:
            warped, inside = _warp_smoothly(images[chosen], matrices, kind == _BICUBIC)
        out[chosen] = np.where(inside[:, None], warped, fill)
    return out


def _warp_nearest(images: Uint8Array, matrices: Float64Array) -> tuple[Uint8Array, Array]:
    height, width = images.shape[2:]
    a, b, c, d, e, f = matrices
    lines, columns = np.indices((height, width), sparse=True)

    def fixed(number: Float64Array) -> Int64Array:
        return np.floor(number * 65536 + 0.5).astype(np.int64)

    x = fixed(c + a * 0.5 + b * 0.5) + fixed(b) * lines + fixed(a) * columns >> 16
    y = fixed(f + d * 0.5 + e * 0.5) + fixed(e) * lines + fixed(d) * columns >> 16
    for k in np.flatnonzero((b == 0) & (d == 0)):  # Pillow has no fixed point for these.
        x[k] = _nearest_indices(c[k].item(), a[k].item(), width)
        y[k] = _nearest_indices(f[k].item(), e[k].item(), height)[:, None]
    return _pixels_at(images, y, x), (x >= 0) & (x < width) & (y >= 0) & (y < height)


def _warp_smoothly(
    images: Uint8Array, matrices: Float64Array, is_cubic: bool
) -> tuple[Uint8Array, Array]:
    height, width = images.shape[2:]
    a, b, c, d, e, f = matrices
    lines, columns = (axis + 0.5 for axis in np.indices((height, width), sparse=True))
    x, y = a * columns + b * lines + c, d * columns + e * lines + f
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    left, top = np.floor(x - 0.5), np.floor(y - 0.5)
    dx, dy = (x - 0.5 - left)[:, None], (y - 0.5 - top)[:, None]
    reach = (-1, 0, 1, 2) if is_cubic else (0, 1)

    def interpolate(samples: list[Array], t: Float64Array) -> Array:
        if not is_cubic:
            return samples[0] + (samples[1] - samples[0]) * t
        p, q, r, s = samples
        return q + t * (r - p + t * (2 * (p - q) + r - s + t * (q - p - r + s)))

    wide, left, top = images.astype(np.int16), left.astype(np.intp), top.astype(np.intp)
    along = [interpolate([_pixels_at(wide, top + i, left + k) for k in reach], dx) for i in reach]
    return interpolate(along, dy).clip(0, 255).astype(np.uint8), inside


def _pixels_at(images: Array, lines: Array, columns: Array) -> Array:
    """Returns each image's pixels at its own (H, W) indices, which are clamped to the image."""
    count, _, height, width = images.shape
    indices = lines.clip(0, height - 1) * width + columns.clip(0, width - 1)
    starts = np.arange(count * 3).reshape(count, 3, 1, 1) * (height * width)
    return images.take(starts + indices[:, None])


def _nearest_indices(start: float, step: float, count: int) -> Int64Array:
    """Returns the nearest pixels along a scaled axis. Pillow sums the position up step by step."""
    return np.floor(np.cumsum([start + step * 0.5, *[step] * (count - 1)])).astype(np.int64)


@lru_cache(128)
def _weights(before: int, after: int, kind: int) -> Float64Array:
    """Returns the (after, before) matrix of one pass.

    Its entries have 22 bits, so a product with uint8 is exact in float64, in any order of sums.
    """
    scale = before / after
    spread, centres = max(scale, 1), (np.arange(after)[:, None] + 0.5) * scale
    taps, reach = np.arange(before), kind * spread
    x = np.abs((taps - centres + 0.5) * (1 / spread))
    if kind == _BILINEAR:
        weights = np.maximum(1 - x, 0)
    else:
        outer = np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, outer)
    weights *= (taps >= np.trunc(centres - reach + 0.5)) & (taps < np.trunc(centres + reach + 0.5))
    weights = weights / weights.cumsum(axis=1)[:, -1:] * _WEIGHT_ONE
    return np.trunc(weights + np.copysign(0.5, weights)) / _WEIGHT_ONE


def _round_and_clip(sums: Float64Array) -> Float64Array:
    """Adds 0.5 and clips in place, so that truncating then gives the nearest uint8."""
    sums += 0.5
    return sums.clip(0, 255, out=sums)
