"""Executes the instructions for a few images at a time, all those of one operation together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cifarkit._batches.kernels.reference import colour, geometry
from cifarkit._batches.transforms.instructions import Draws, Float64Array, Op, Operand
from cifarkit._batches.transforms.portable_math import normal_quantiles
from cifarkit._core import hashing
from cifarkit._core.arrays import SIDE, Array, Int64Array, Uint8Array
from cifarkit._core.pixels import CHUNK, Conversion

_FUNCTIONS = vars(colour) | vars(geometry)
# The images of one call must agree in these columns.
_SHAPE_COLUMNS = {
    op: [1 + k for k, kind in enumerate(op.kinds) if kind in ("height", "width", "mode", "radius")]
    for op in Op
}
_OPS = list(Op)
_BYTES_PER_CALL = 16 * 3 * SIDE * SIDE
_UINT8_CHUNKS = 4  # This many chunks of uint8 take the memory of one chunk of float32.

_Shape = tuple[int, ...]


def render(outs: Sequence[Array], images: Uint8Array, draws: Draws, conversion: Conversion) -> None:
    """Fills the arrays, one after another, with the images that the draws describe."""
    most_pixels = max(math.prod(images.shape[2:]), math.prod(conversion.size))
    chunk, done = max(CHUNK * SIDE * SIDE // most_pixels, 1), 0
    for out in map(conversion.as_nchw, outs):
        for start in range(0, len(out), _UINT8_CHUNKS * chunk):
            part = out[start : start + _UINT8_CHUNKS * chunk]
            part_draws, done = draws.part(done, done + len(part)), done + len(part)
            # `take` is the quicker, but would first copy an array that is not contiguous.
            indices = part_draws.indices
            chosen = images.take(indices, 0) if images.flags.c_contiguous else images[indices]
            batch = _apply_uint8_ops(chosen, part_draws)
            for first in range(0, len(part), chunk):
                samples = batch[first << draws.paired : (first + chunk) << draws.paired]
                _convert(
                    part[first : first + chunk],
                    samples,
                    part_draws.part(first, first + chunk),
                    conversion,
                )


def _convert(out: Array, batch: Uint8Array, draws: Draws, conversion: Conversion) -> None:
    own = np.s_[draws.paired :: 1 + draws.paired]
    if conversion.type_name == "uint8":
        out[...] = batch[own]
        return
    in_place = out.flags.c_contiguous and out.itemsize > 2 and not draws.paired
    floats = conversion.floats(batch, out if in_place else None)
    wanted = draws.acting_on(Operand.FLOATS, Operand.PAIR)
    if draws.paired:  # A partner's instructions stop before its own mixing.
        wanted[::2] &= draws.acting_on(Operand.PAIR)[::2].cumsum(axis=1) == 0
    samples = np.nonzero(wanted)[0].tolist()
    for sample, (op, *arguments) in zip(samples, draws.instructions[wanted].tolist(), strict=True):
        _apply_float_op(floats[sample], floats[sample - 1], op, arguments)
    if not in_place:
        out[...] = conversion.rounded(floats[own])


def _apply_uint8_ops(images: Uint8Array, draws: Draws) -> Uint8Array:
    """Returns the images after their uint8 instructions. It may change the array it is given."""
    # Inside a random transform, images can differ in size for a while. So each size has its arrays.
    by_size: dict[_Shape, Uint8Array] = {images.shape[2:]: images}
    sums: dict[_Shape, tuple[Uint8Array, Array]] = {}
    sizes = np.tile(images.shape[2:], (len(images), 1))
    for op, group, arguments in _groups(draws, sizes):
        images = by_size[size := tuple(sizes[group[0]].tolist())]
        is_all = len(group) == len(images)
        if op in (Op.SUM_START, Op.SUM_ADD, Op.SUM_END):
            if size not in sums:
                sums[size] = np.empty_like(images), np.empty(images.shape, np.float32)
            result = _update_sum(op, images[group], arguments, group, *sums[size])
        else:
            result = _execute(op, images if is_all else images[group], arguments)
        sizes[group] = size = result.shape[2:]
        if is_all:
            by_size[size] = np.ascontiguousarray(result)
            continue
        if size not in by_size:
            by_size[size] = np.empty((len(images), 3, *size), np.uint8)
        by_size[size][group] = result
    return by_size[tuple(sizes[0].tolist())]


def _execute(op: Op, images: Uint8Array, arguments: Float64Array) -> Uint8Array:
    """Runs an operation. Arithmetic gets a few images at a time, to stay in the CPU cache."""
    function, most = _FUNCTIONS[op.name.lower()], max(_BYTES_PER_CALL // images[0].size, 1)
    if len(images) <= most or op in (Op.CROP_PAD, Op.RESIZE, Op.HFLIP, Op.VFLIP):
        return function(images, arguments)
    parts = [slice(start, start + most) for start in range(0, len(images), most)]
    return np.concatenate([function(images[part], arguments[part]) for part in parts])


def _groups(draws: Draws, sizes: Int64Array) -> Iterator[tuple[Op, Int64Array, Float64Array]]:
    """Yields an operation, images for which it is next, and their arguments, until none is left.

    `sizes` has each image's current size, and the caller keeps it up to date.
    """
    on_uint8 = draws.acting_on(Operand.UINT8)
    instructions, counts = draws.instructions[on_uint8], on_uint8.sum(axis=1)
    ops, ends = instructions[:, 0].astype(np.int64), counts.cumsum()
    nexts, every_op, left = ends - counts, sorted(set(ops.tolist())), len(ops)
    while left:
        for op in map(_OPS.__getitem__, every_op):
            (waiting,) = ((ops.take(nexts, mode="clip") == int(op)) & (nexts < ends)).nonzero()
            while len(waiting):
                batch = instructions.take(nexts[waiting], 0)
                shapes = np.concatenate([sizes[waiting], batch[:, _SHAPE_COLUMNS[op]]], axis=1)
                group, waiting = waiting, waiting[:0]
                if (differ := shapes != shapes[0]).any():
                    alike = ~differ.any(axis=1)
                    group, waiting, batch = group[alike], group[~alike], batch[alike]
                nexts[group] += 1
                left -= len(group)
                yield op, group, batch[:, 1:]


def _update_sum(
    op: Op,
    images: Uint8Array,
    arguments: Float64Array,
    at: Int64Array,
    saved: Uint8Array,
    total: Array,
) -> Uint8Array:
    if op == Op.SUM_END:
        return total[at].clip(0, 255).astype(np.uint8)
    if op == Op.SUM_START:
        saved[at], total[at] = images, 0
    total[at] += arguments[:, :1, None, None].astype(np.float32) * images
    return saved[at]


def _apply_float_op(image: Array, partner: Array, op: float, arguments: list[float]) -> None:
    real = image.dtype.type
    if op == Op.ERASE:
        image[_box(arguments)] = np.array(arguments[4:7])[:, None, None]
    elif op == Op.NOISE:
        indices = np.arange(image.size).reshape(image.shape)[_box(arguments)]
        quantiles = hashing.sequence(indices, int(arguments[4])) >> np.uint64(48)
        image[_box(arguments)] = normal_quantiles()[quantiles.astype(np.intp)]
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
