"""A plan carried out in NumPy: the kernel's test oracle, and its stand-in with no compiler."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cifarkit._batching.plan import BOTTOM, DX, DY, FLIP, LEFT, PAD_ROW, RIGHT, ROW, TOP, Plan
from cifarkit._core.pixels import CHUNK, Conversion
from cifarkit._core.rows import IMAGE_SHAPE, Array, Bytes


def render(
    outs: Sequence[Array], images: Bytes, plan: Plan, reflect: bool, conversion: Conversion
) -> None:
    """Fills the arrays, one after another, with an image for each line of the plan."""
    for out in map(conversion.planes, outs):
        for start in range(0, len(out), CHUNK):
            part = out[start : start + CHUNK]
            draws, plan = plan[: len(part)], plan[len(part) :]
            part[...] = conversion.values(_placed(images, draws, reflect))
            _cut_out(part, draws)


def _placed(images: Bytes, plan: Plan, reflect: bool) -> Bytes:
    batch: Bytes = images[plan[:, ROW]]
    batch[plan[:, ROW] == PAD_ROW] = 0
    if reach := np.abs(plan[:, [DY, DX]]).max():
        margins = [(0, 0), (0, 0), (reach, reach), (reach, reach)]
        padded = np.pad(batch, margins, "reflect" if reflect else "constant")
        crops = sliding_window_view(padded, IMAGE_SHAPE, axis=(1, 2, 3))
        batch = crops[np.arange(len(plan)), 0, reach + plan[:, DY], reach + plan[:, DX]]
    flipped = plan[:, FLIP] == 1
    batch[flipped] = batch[flipped, :, :, ::-1]
    return batch


def _cut_out(planes: Array, plan: Plan) -> None:
    for i in np.flatnonzero(plan[:, BOTTOM]):
        top, bottom, left, right = plan[i, [TOP, BOTTOM, LEFT, RIGHT]]
        planes[i, :, top:bottom, left:right] = 0
