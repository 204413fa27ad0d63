"""Executes the instructions for a few images at a time, all those of one operation together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cifarkit._batches.kernels.reference import colour, geometry
from cifarkit._batches.transforms.instructions import Draws, Float64Array, Op, Operand
from cifarkit._batches.transforms.portable_math import normal_quantiles
from cifarkit._core import hashing
from cifarkit._core.pixels import CHUNK, Conversion
from cifarkit._core.rows import SIDE, Array, Int64Array, Uint8Array

_FUNCTIONS = vars(colour) | vars(geometry)
# The images of one call must agree in these columns.
_SHAPING = {
    op: [1 + k for k, kind in enumerate(op.kinds) if kind in ("height", "width", "mode", "radius")]
    for op in Op
}
_OPS = list(Op)
_COMPUTED_AT_ONCE = 16 * 3 * SIDE * SIDE  # bytes
_CHUNKS_OF_BYTES = 4  # So many take the room of one chunk of floats.

_Size = tuple[int, ...]


def render(outs: Sequence[Array], images: Uint8Array, draws: Draws, conversion: Conversion) -> None:
    """Fills the arrays, one after another, with the images that the draws describe."""
    most_pixels = max(math.prod(images.shape[2:]), math.prod(conversion.size))
    chunk, done = max(CHUNK * SIDE * SIDE // most_pixels, 1), 0
    for out in map(conversion.planes, outs):
        for start in range(0, len(out), _CHUNKS_OF_BYTES * chunk):
            part = out[start : start + _CHUNKS_OF_BYTES * chunk]
            these, done = draws.part(done, done + len(part)), done + len(part)
            # `take` is the quicker, but would first copy an array that is not contiguous.
            chosen = images.take(these.rows, 0) if images.flags.c_contiguous else images[these.rows]
            batch = _changed_bytes(chosen, these)
            for at in range(0, len(part), chunk):
                lines = batch[at << draws.paired : (at + chunk) << draws.paired]
                _convert(part[at : at + chunk], lines, these.part(at, at + chunk), conversion)


def _convert(out: Array, batch: Uint8Array, draws: Draws, conversion: Conversion) -> None:
    own = np.s_[draws.paired :: 1 + draws.paired]
    if conversion.type_name == "uint8":
        out[...] = batch[own]
        return
    in_place = out.flags.c_contiguous and out.itemsize > 2 and not draws.paired
    values = conversion.floats(batch, out if in_place else None)
    wanted = draws.acting_on(Operand.FLOATS, Operand.PAIR)
    if draws.paired:  # A partner is wanted as it is before the mixing.
        wanted[::2] &= draws.acting_on(Operand.PAIR)[::2].cumsum(axis=1) == 0
    lines = np.nonzero(wanted)[0].tolist()
    for line, (op, *arguments) in zip(lines, draws.instructions[wanted].tolist(), strict=True):
        _change_values(values[line], values[line - 1], op, arguments)
    if not in_place:
        out[...] = conversion.rounded(values[own])


def _changed_bytes(images: Uint8Array, draws: Draws) -> Uint8Array:
    """Returns the images after their instructions on bytes. It may change the array it is given."""
    # Inside a random step, images can differ in size for a while. So each size has its arrays.
    by_size: dict[_Size, Uint8Array] = {images.shape[2:]: images}
    sums: dict[_Size, tuple[Uint8Array, Array]] = {}
    sizes = np.tile(images.shape[2:], (len(images), 1))
    for op, these, arguments in _groups(draws, sizes):
        images = by_size[size := tuple(sizes[these[0]].tolist())]
        is_all = len(these) == len(images)
        if op in (Op.SUM_START, Op.SUM_ADD, Op.SUM_END):
            if size not in sums:
                sums[size] = np.empty_like(images), np.empty(images.shape, np.float32)
            result = _summed(op, images[these], arguments, these, *sums[size])
        else:
            result = _executed(op, images if is_all else images[these], arguments)
        sizes[these] = size = result.shape[2:]
        if is_all:
            by_size[size] = np.ascontiguousarray(result)
            continue
        if size not in by_size:
            by_size[size] = np.empty((len(images), 3, *size), np.uint8)
        by_size[size][these] = result
    return by_size[tuple(sizes[0].tolist())]


def _executed(op: Op, images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    """Those that compute get few images at a time, so that their temporaries stay in the cache."""
    function, most = _FUNCTIONS[op.name.lower()], max(_COMPUTED_AT_ONCE // images[0].size, 1)
    if len(images) <= most or op in (Op.CROP_PAD, Op.RESIZE, Op.HFLIP, Op.VFLIP):
        return function(images, arguments)
    parts = [slice(start, start + most) for start in range(0, len(images), most)]
    return np.concatenate([function(images[part], arguments[part]) for part in parts])


def _groups(draws: Draws, sizes: Int64Array) -> Iterator[tuple[Op, Int64Array, Float64Array]]:
    """Yields an operation, images for which it is next, and their arguments, until none is left.

    `sizes` has each image's present size, and the caller keeps it so.
    """
    on_bytes = draws.acting_on(Operand.UINT8)
    instructions, counts = draws.instructions[on_bytes], on_bytes.sum(axis=1)
    ops, ends = instructions[:, 0].astype(np.int64), counts.cumsum()
    nexts, every_op, left = ends - counts, sorted(set(ops.tolist())), len(ops)
    while left:
        for op in map(_OPS.__getitem__, every_op):
            (waiting,) = ((ops.take(nexts, mode="clip") == int(op)) & (nexts < ends)).nonzero()
            while len(waiting):
                lines = instructions.take(nexts[waiting], 0)
                shapes = np.concatenate([sizes[waiting], lines[:, _SHAPING[op]]], axis=1)
                these, waiting = waiting, waiting[:0]
                if (differ := shapes != shapes[0]).any():
                    alike = ~differ.any(axis=1)
                    these, waiting, lines = these[alike], these[~alike], lines[alike]
                nexts[these] += 1
                left -= len(these)
                yield op, these, lines[:, 1:]


def _summed(
    op: Op,
    images: Uint8Array,
    arguments: Float64Array,
    at: Int64Array,
    aside: Uint8Array,
    total: Array,
) -> Uint8Array:
    if op == Op.SUM_END:
        return total[at].clip(0, 255).astype(np.uint8)
    if op == Op.SUM_START:
        aside[at], total[at] = images, 0
    total[at] += arguments[:, :1, None, None].astype(np.float32) * images
    return aside[at]


def _change_values(image: Array, partner: Array, op: float, arguments: list[float]) -> None:
    real = image.dtype.type
    if op == Op.ERASE:
        image[_box(arguments)] = np.array(arguments[4:7])[:, None, None]
    elif op == Op.NOISE:
        places = np.arange(image.size).reshape(image.shape)[_box(arguments)]
        ranks = hashing.sequence(places, int(arguments[4])) >> np.uint64(48)
        image[_box(arguments)] = normal_quantiles()[ranks.astype(np.intp)]
    elif op == Op.NORMALIZE:
        mean, std = np.array(arguments[:6], real).reshape(2, 3, 1, 1)
        image[...] = (image - mean) / std
    elif op == Op.MIXUP:
        image[...] = partner * real(1 - arguments[0]) + image * real(arguments[0])
    else:
        image[_box(arguments[1:])] = partner[_box(arguments[1:])]


def _box(arguments: list[float]) -> tuple[slice, ...]:
    top, left, bottom, right = map(int, arguments[:4])
    return np.s_[:, top:bottom, left:right]
