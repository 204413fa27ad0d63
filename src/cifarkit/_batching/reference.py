"""A plan carried out in NumPy: the kernel's test oracle, and its stand-in with no compiler."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cifarkit._batching.plan import DX, DY, FLIP, ROW
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import SIDE, Array, Bytes, Ints


def render(images: Bytes, plan: Ints, conversion: Conversion) -> Array:
    batch = images[plan[:, ROW]]
    if reach := np.abs(plan[:, [DY, DX]]).max(initial=0):
        padded = np.pad(batch, [(0, 0), (0, 0), (reach, reach), (reach, reach)])
        crops = sliding_window_view(padded, (3, SIDE, SIDE), axis=(1, 2, 3))
        batch = crops[np.arange(len(plan)), 0, reach + plan[:, DY], reach + plan[:, DX]]
    flipped = plan[:, FLIP] == 1
    batch[flipped] = batch[flipped, :, :, ::-1]
    return conversion.apply(batch)
