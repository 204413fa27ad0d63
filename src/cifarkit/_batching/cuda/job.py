"""Describes one view's draws to the kernel. job.cuh has the same structures, with comments."""

from ctypes import Structure, c_double, c_int, c_void_p
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import SIDE, Array
from cifarkit._transforms.instructions import MAX_SIDE, Draws, Op
from cifarkit._transforms.portable_math import normal_quantiles

_TYPES = ("uint8", "float16", "bfloat16", "float32", "float64")
_EVERY_BYTE = np.tile(np.arange(256, dtype=np.uint8), (3, 1, 1))
_HISTOGRAM_BYTES = 4096  # This is enough for colour.cuh's three.


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Layout(Structure):
    _fields_ = _fields(c_int, "lines numbers first second spare aside sum partner size")


class Job(Structure):
    _fields_ = (
        *_fields(c_void_p, "images rows columns slot_starts table quantiles labels ids"),
        ("padding", c_double * 3),
        *_fields(c_int, "line_count line_width byte_slots slots paired label_words"),
        *_fields(c_int, "type height width channels_last"),
        ("layout", Layout),
        *_fields(c_int, "start count"),
        *_fields(c_void_p, "out_images out_labels out_ids scratch"),
    )


class Task(NamedTuple):
    """All that decides one view of some batches."""

    draws: Draws
    conversion: Conversion
    padding: tuple[float, ...] = (0, 0, 0)  # The values of the images after those of the draws.


def described(task: Task) -> tuple[Job, dict[str, list[Array]]]:
    """Returns a job without its pointers, and for some of them the arrays to upload."""
    draws, conversion, padding = task
    slots = [slot.lines for slot in (*draws.byte_slots, *draws.value_slots)]
    *starts, line_width = accumulate((lines.shape[1] for lines in slots), initial=0)
    job = Job(
        padding=padding,
        line_count=len(draws.rows),
        line_width=line_width,
        byte_slots=len(draws.byte_slots),
        slots=len(slots),
        paired=draws.paired,
        type=_TYPES.index(conversion.type_name),
        height=conversion.size[0],
        width=conversion.size[1],
        channels_last=conversion.channels_last,
        layout=_layout(draws, line_width),
    )
    is_bytes = conversion.type_name == "uint8"
    has_noise = any(int(Op.NOISE) in slot.lines[:, 0] for slot in draws.value_slots)
    return job, {
        "rows": [draws.rows.astype(np.int64, copy=False)],
        "columns": [lines.T for lines in slots],
        "slot_starts": [np.array(starts, np.int32)],
        "table": [_EVERY_BYTE.astype(np.float32) if is_bytes else conversion.floats(_EVERY_BYTE)],
        "quantiles": [normal_quantiles()] if has_noise else [],
    }


def _layout(draws: Draws, line_width: int) -> Layout:
    """Returns a workspace that is large enough for any of these lines."""
    sizes, ops = [(SIDE, SIDE)], b""  # `draws.most_pixels` lacks the sizes inside a random step.
    for lines, _ in draws.byte_slots:
        ops += (these := lines[:, 0].astype(np.uint8).tobytes())  # Bytes are quick to search.
        if Op.PLACE in these or Op.RESIZE in these:
            # Another instruction's numbers in these columns could only make it too large.
            height, width = (int(min(lines[:, k].max(), MAX_SIDE)) for k in (1, 2))
            sizes.append((height, width))
    image, side = 3 * max(h * w for h, w in sizes), max(map(max, sizes))
    parts = {
        "lines": 8 * line_width << draws.paired,
        # A resize needs at most four numbers for each pixel of an axis before, and four after.
        "numbers": max(_HISTOGRAM_BYTES, 4 * 8 * side),
        "first": image,
        "second": image,
        "spare": 4 * image if Op.BLUR in ops else image if Op.RESIZE in ops else 0,
        "aside": image if Op.SUM_START in ops else 0,
        "sum": 4 * image if Op.SUM_START in ops else 0,
        "partner": image if draws.paired else 0,
    }
    starts = accumulate(map(aligned, parts.values()), initial=0)
    return Layout(**dict(zip([*parts, "size"], starts, strict=True)))


def aligned(size: int) -> int:
    """Rounds a number of bytes up, so that any type can come next."""
    return -(-size // 16) * 16
