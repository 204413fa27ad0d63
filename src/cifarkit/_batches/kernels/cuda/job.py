"""Builds the CUDA kernel's argument. tools/write_headers.py generates job.cuh from this module."""

from ctypes import Structure, c_double, c_int, c_void_p
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cifarkit._batches.transforms.instructions import WIDTH, Draws, Op
from cifarkit._batches.transforms.portable_math import normal_quantiles
from cifarkit._core.arrays import SIDE, Array
from cifarkit._core.pixels import Conversion

TYPES = ("uint8", "float16", "bfloat16", "float32", "float64")
_HISTOGRAM_BYTES = 4096  # Enough for the three histograms in colour.cuh.
_HAS_SIZE = np.array(["height" in op.kinds for op in Op])  # For each `Op`: it sets the size.


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class WorkspaceLayout(Structure):
    """Where each part of a block's workspace starts, in bytes. An unused part is empty."""

    _fields_ = (
        ("program", c_int),  # The image's instructions, after its partner's if it has one.
        ("tables", c_int),  # An operation's own weights, histograms or indices.
        *_fields(c_int, "first second"),  # Two images, which take turns as an operation's result.
        ("temp", c_int),  # The image between the two passes of a resize or a blur.
        *_fields(c_int, "saved sum"),  # SUM_START's image, and the weighted sum.
        ("partner", c_int),  # The mixing partner, after its uint8 instructions.
        ("size", c_int),
    )


# The addresses in a job, and the type that each one points to.
POINTERS = {
    "images": "const unsigned char",  # (any, 3, SIDE, SIDE)
    "indices": "const long long",
    "instructions": "const double",  # (sample_count, max_instructions, WIDTH)
    "table": "const void",  # (3, 256): each uint8 as a float, or for FLOAT64 as a double.
    "quantiles": "const float",  # Only if an instruction is NOISE.
    "labels": "const unsigned",  # Each image has `label_words` of them.
    "ids": "const long long",
    "out_images": "void",
    "out_labels": "unsigned",
    "out_ids": "long long",
    "scratch": "unsigned char",  # A workspace for each block, or null to work in shared memory.
}


class CudaJob(Structure):
    """The kernel's argument. Only the outputs, `start` and `count` change within a chunk."""

    _fields_ = (
        *((name, c_void_p) for name in POINTERS),
        ("padding", c_double * 3),  # The colour of the images that pad a last batch.
        *_fields(c_int, "sample_count max_instructions paired label_words"),
        *_fields(c_int, "type height width channels_last"),
        ("layout", WorkspaceLayout),
        *_fields(c_int, "start count"),  # The batch's images among those of the chunk.
    )


class PreparedView(NamedTuple):
    """One view of a chunk of batches, ready to be uploaded."""

    job: CudaJob  # Its pointers are not set yet.
    inputs: dict[str, list[Array]]  # The arrays to upload, by the name of their pointer.
    conversion: Conversion


def prepare_view(
    draws: Draws, conversion: Conversion, padding: tuple[float, ...] = (0, 0, 0)
) -> PreparedView:
    """Builds one view's job. `padding` is the colour of the images that pad a last batch."""
    ops = draws.instructions[..., 0].astype(np.uint8)
    used = ops.tobytes()  # `in` is much faster on bytes than on an array.
    job = CudaJob(
        padding=padding,
        sample_count=len(draws.indices),
        max_instructions=ops.shape[1],
        paired=draws.paired,
        type=TYPES.index(conversion.type_name),
        height=conversion.size[0],
        width=conversion.size[1],
        channels_last=conversion.channels_last,
        layout=_layout(draws, ops, used),
    )
    is_uint8 = conversion.type_name == "uint8"
    inputs: dict[str, list[Array]] = {
        "indices": [draws.indices.astype(np.int64, copy=False)],
        "instructions": [draws.instructions],
        "table": [conversion.table.astype(np.float32) if is_uint8 else conversion.float_table],
        "quantiles": [normal_quantiles()] if Op.NOISE in used else [],
    }
    return PreparedView(job, inputs, conversion)


def _layout(draws: Draws, ops: Array, used: bytes) -> WorkspaceLayout:
    """Returns a workspace that is large enough for any of these samples."""
    sized = np.flatnonzero(_HAS_SIZE.take(ops))
    height, width = (draws.instructions.reshape(-1).take(sized * WIDTH + k) for k in (1, 2))
    image = 3 * int((height * width).max(initial=SIDE * SIDE))
    side = int(max(height.max(initial=SIDE), width.max(initial=SIDE)))
    parts = {
        "program": 8 * WIDTH * ops.shape[1] << draws.paired,
        # A resize needs at most four numbers for each pixel of an axis before, and four after.
        "tables": max(_HISTOGRAM_BYTES, 4 * 8 * side),
        "first": image,
        "second": image,
        "temp": 4 * image if Op.BLUR in used else image if Op.RESIZE in used else 0,
        "saved": image if Op.SUM_START in used else 0,
        "sum": 4 * image if Op.SUM_START in used else 0,
        "partner": image if draws.paired else 0,
    }
    starts = accumulate(map(align, parts.values()), initial=0)
    return WorkspaceLayout(**dict(zip([*parts, "size"], starts, strict=True)))


def align(size: int) -> int:
    """Rounds a number of bytes up, so that any type can come next."""
    return -(-size // 16) * 16
