"""Executes the instructions for a few images at a time, all those of one operation together."""

from collections.abc import Callable, Sequence

import numpy as np

from cifarkit._batching.reference import colour, geometry
from cifarkit._core import hashing
from cifarkit._core.pixels import CHUNK, Conversion
from cifarkit._core.rows import SIDE, Array, Bytes
from cifarkit._transforms.instructions import Draws, Op, Reals, Slot
from cifarkit._transforms.portable_math import normal_quantiles

_ON_BYTES: dict[int, Callable[[Bytes, Reals], Bytes]] = {
    Op.PLACE: geometry.place,
    Op.MIRROR: lambda images, _: images[..., ::-1],
    Op.FLIP: lambda images, _: images[:, :, ::-1],
    Op.RESIZE: geometry.resize,
    Op.WARP: geometry.warp,
    Op.TONE: colour.tone,
    Op.BRIGHTNESS: colour.brightness,
    Op.SATURATION: colour.saturation,
    Op.CONTRAST: colour.contrast,
    Op.SHARPNESS: colour.sharpness,
    Op.HUE: colour.hue,
    Op.AUTOCONTRAST: colour.autocontrast,
    Op.EQUALIZE: colour.equalize,
    Op.BLUR: colour.blur,
    Op.PAINT: colour.paint,
}


def render(outs: Sequence[Array], images: Bytes, draws: Draws, conversion: Conversion) -> None:
    """Fills the arrays, one after another, with the images that the draws describe."""
    chunk, done = max(CHUNK * SIDE * SIDE // draws.most_pixels, 1), 0
    for out in map(conversion.planes, outs):
        for start in range(0, len(out), chunk):
            part = out[start : start + chunk]
            part[...] = _made(images, draws.part(done, done + len(part)), conversion)
            done += len(part)


def _made(images: Bytes, draws: Draws, conversion: Conversion) -> Array:
    batch = _changed_bytes(images.take(draws.rows, 0), draws.byte_slots)
    own = np.s_[draws.paired :: 1 + draws.paired]
    if conversion.type_name == "uint8":
        return batch[own]
    values = conversion.floats(batch)
    for slot in draws.value_slots:
        _change_values(values, slot.lines)
    return conversion.rounded(values[own])


def _changed_bytes(images: Bytes, slots: Sequence[Slot]) -> Bytes:
    """Returns the images after these slots. It may change the array that it is given."""
    # Inside a random step, images can differ in size for a while. So each size has an array.
    by_size, sizes = {images.shape[2:]: images}, np.tile(images.shape[2:], (len(images), 1))
    aside: Bytes
    total: Array
    for slot in slots:
        ops = slot.lines[:, 0]
        for op in sorted(set(ops.astype(int).tolist()) - {Op.SKIP}):
            these = np.flatnonzero(ops == op)
            images, arguments = by_size[tuple(sizes[these[0]])], slot.lines[these, 1:]
            is_all = len(these) == len(images)
            if op == Op.SUM_START:
                aside, total = images.copy(), np.zeros(images.shape, np.float32)
            if op in (Op.SUM_START, Op.SUM_ADD):
                total[these] += arguments[:, :1, None, None].astype(np.float32) * images[these]
                result = aside[these]
            elif op == Op.SUM_END:
                result = total[these].clip(0, 255).astype(np.uint8)
            else:
                result = _ON_BYTES[op](images if is_all else images[these], arguments)
            sizes[these] = size = result.shape[2:]
            if is_all:
                by_size[size] = np.ascontiguousarray(result)
                continue
            if size not in by_size:
                by_size[size] = np.empty((len(images), 3, *size), np.uint8)
            by_size[size][these] = result
    return by_size[tuple(sizes[0])]


def _change_values(values: Array, lines: Reals) -> None:
    real = values.dtype.type
    for number in np.flatnonzero(lines[:, 0]).tolist():
        (op, *arguments), image = lines[number].tolist(), values[number]
        if op == Op.ERASE:
            image[_box(arguments)] = np.array(arguments[4:7])[:, None, None]
        elif op == Op.NOISE:
            places = np.arange(image.size).reshape(image.shape)[_box(arguments)]
            ranks = hashing.sequence(places, int(arguments[4])) >> np.uint64(48)
            image[_box(arguments)] = normal_quantiles()[ranks.astype(np.intp)]
        elif op == Op.NORMALIZE:
            mean, std = np.array(arguments[:6], real).reshape(2, 3, 1, 1)
            image[...] = (image - mean) / std
        elif number % 2 == 0:
            pass  # This line is a partner, which is wanted as it is before the mixing.
        elif op == Op.MIXUP:
            image[...] = values[number - 1] * real(1 - arguments[0]) + image * real(arguments[0])
        else:
            image[_box(arguments[1:])] = values[number - 1][_box(arguments[1:])]


def _box(arguments: list[float]) -> tuple[slice, ...]:
    top, left, bottom, right = map(int, arguments[:4])
    return np.s_[:, top:bottom, left:right]
