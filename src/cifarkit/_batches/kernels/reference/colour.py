"""The operations that change colours. Each takes uint8 (N, 3, H, W), and N sets of arguments."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from cifarkit._batches.kernels.reference.geometry import unpack_rgb
from cifarkit._batches.transforms.instructions import Float64Array
from cifarkit._core.arrays import Array, Uint8Array

_LEVELS = np.arange(256)
# For each sixth of the colour circle, whether red, green and blue are highest, middle or lowest.
_ROLES = np.array([[0, 1, 2], [1, 0, 2], [2, 0, 1], [2, 1, 0], [1, 2, 0], [0, 2, 1], [0, 1, 2]])


def tone(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    add, below, bits, threshold = arguments[:, :4].T[..., None]
    table = (
        np.where(below > _LEVELS, _LEVELS + np.floor(add), _LEVELS).clip(0, 255).astype(np.int64)
    )
    table &= 0xFF00 >> bits.astype(np.int64)
    return _look_up(images, np.where(table >= threshold, 255 - table, table)[:, None])


def brightness(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    return _blend(0, images, arguments)


def saturation(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    return _blend(_grey(images), images, arguments)


def contrast(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    pixels = images[0, 0].size
    sums = _grey(images).sum((2, 3), np.int64, keepdims=True)
    return _blend((2 * sums + pixels) // (2 * pixels), images, arguments)


def sharpness(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    smooth = images.astype(np.uint16)
    columns = smooth[..., :-2, :] + smooth[..., 1:-1, :] + smooth[..., 2:, :]
    sums = columns[..., :-2] + columns[..., 1:-1] + columns[..., 2:]
    smooth[..., 1:-1, 1:-1] = (sums + 4 * smooth[..., 1:-1, 1:-1] + 6) // 13
    return _blend(smooth, images, arguments)


def hue(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    """Goes to 8-bit HSV and back, with Pillow's roundings."""
    r, g, _ = rgb = images.transpose(1, 0, 2, 3).astype(np.int32)
    high, low = rgb.max(axis=0), rgb.min(axis=0)
    saturations = 255 * (high - low) // np.maximum(high, 1)
    shares = (high - rgb).astype(np.float32) / np.maximum(high - low, 1).astype(np.float32)
    red, green, blue = shares.astype(np.float64)
    sixths = np.where(r == high, blue - green, np.where(g == high, 2 + red - blue, 4 + green - red))
    turns = sixths.astype(np.float32).astype(np.float64) / 6 + 1
    turns = (turns - (turns >= 1)).astype(np.float32).astype(np.float64)
    hues = (turns * 255).astype(np.int32) + arguments[:, :1, None].astype(np.int32) & 255

    sectors = 6 * hues // 255
    parts = 6 * hues - 255 * sectors
    falls = np.where(sectors & 1, parts, 255 - parts), 255
    middle, bottom = ((high * (65025 - saturations * fall) + 32512) // 65025 for fall in falls)
    roles = _ROLES.T.astype(np.uint8).take(sectors, axis=1)
    shifted = np.where(roles == 0, high, np.where(roles == 1, middle, bottom))
    return shifted.astype(np.uint8).transpose(1, 0, 2, 3)


def autocontrast(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    low, high = (f(images, (2, 3))[..., None].astype(np.float64) for f in (np.min, np.max))
    scale = 255 / np.maximum(high - low, 1)
    table = (_LEVELS * scale + -low * scale).clip(0, 255)
    return _look_up(images, np.where(high > low, table, _LEVELS))


def equalize(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    counts = np.bincount(_table_indices(images).ravel(), minlength=len(images) * 768)
    counts = counts.reshape(-1, 3, 256)
    below = counts.cumsum(axis=2) - counts
    step = np.take_along_axis(below, images.max((2, 3))[..., None].astype(np.intp), 2) // 255
    table = np.minimum((below + step // 2) // np.maximum(step, 1), 255)
    return _look_up(images, np.where(step > 0, table, _LEVELS))


def blur(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    """Blurs vertically and then horizontally, in float32, with the edges reflected."""
    values: Array = images.astype(np.float32)
    for radius in arguments[0, :2].astype(int):
        weights, length = _gaussian(radius, arguments[:, 2]), values.shape[2]
        padded = np.pad(values, [(0, 0), (0, 0), (radius, radius), (0, 0)], "reflect")
        values = weights[0] * values
        for k in range(1, radius + 1):
            above, below = (
                padded[:, :, start : start + length] for start in (radius - k, radius + k)
            )
            values += weights[k] * (above + below)
        values = values.swapaxes(2, 3)
    return (values + np.float32(0.5)).clip(0, 255).astype(np.uint8)


def box_blur(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    """Blurs with a box three times horizontally and then vertically, with the edges repeated."""
    for image, sigma in zip(images, arguments[:, 0], strict=True):
        weights, values = _box_weights(sigma), image.astype(np.int64)
        margin = len(weights) // 2
        for _axis in range(2):
            for _pass in range(3):
                padded = np.pad(values, [(0, 0), (0, 0), (margin, margin)], "edge")
                values = sliding_window_view(padded, len(weights), 2) @ weights + 2**23 >> 24
            values = values.swapaxes(1, 2)
        image[:] = values
    return images


def _box_weights(sigma: float) -> Array:
    """Returns the weights, out of 2 ** 24, of a box whose three passes have that deviation."""
    # Arrays keep float32 in every NumPy version, which scalars do not.
    variance = np.array([sigma], np.float32) ** 2 / 3
    n = np.floor((np.sqrt(12 * variance.astype(np.float64) + 1).astype(np.float32) - 1) / 2)
    radius = n + (2 * n + 1) * (n * (n + 1) - 3 * variance) / (6 * (variance - (n + 1) ** 2))
    count, inner = 2 * int(radius[0]) + 1, int((np.float32(2**24) / (2 * radius + 1))[0])
    outer = (2**24 - count * inner) // 2
    return np.array([outer, *[inner] * count, outer])


def paint(images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    boxes = arguments[:, :4].astype(int).tolist()
    for image, box, colour in zip(images, boxes, unpack_rgb(arguments[:, 4]), strict=True):
        image[:, box[0] : box[2], box[1] : box[3]] = colour
    return images


def _grey(images: Uint8Array) -> Array:
    r, g, b = np.split(images.astype(np.int32), 3, axis=1)
    return 19595 * r + 38470 * g + 7471 * b + 32768 >> 16


def _blend(base: ArrayLike, images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    base = np.asarray(base, np.float32)
    values = images - base if base.ndim else images.astype(np.float32)
    values *= arguments[:, :1, None, None].astype(np.float32)
    values += base
    return values.clip(0, 255, out=values).astype(np.uint8)


def _table_indices(images: Uint8Array) -> Array:
    return images + np.arange(0, len(images) * 768, 256).reshape(-1, 3, 1, 1)


def _look_up(images: Uint8Array, tables: Array) -> Uint8Array:
    """Applies a table of 256 entries to each channel of each image."""
    whole = np.broadcast_to(tables, (len(images), 3, 256)).astype(np.uint8, order="C")
    return whole.take(_table_indices(images))


def _gaussian(radius: int, q: Float64Array) -> Array:
    """Returns q ** (k * k) for each distance k, scaled so that both sides together add up to 1."""
    exact, ratio, total = [np.ones_like(q)], q, np.ones_like(q)
    for _ in range(radius):
        exact.append(exact[-1] * ratio)
        ratio, total = ratio * (q * q), total + 2 * exact[-1]
    weights = np.where(np.array(exact) < 1e-12, 0, exact / total)
    return weights.astype(np.float32)[..., None, None, None]
