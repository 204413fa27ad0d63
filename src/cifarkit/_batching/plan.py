"""All of a loader's randomness: which image comes when, and what is done to it."""

from dataclasses import dataclass

import numpy as np

from cifarkit._core import hashing
from cifarkit._core.arguments import one_of, whole
from cifarkit._core.hashing import Purpose
from cifarkit._core.rows import SIDE, Ints

# A plan is int64 (N, 4), one line for each image of the output. kernel.c has it as `Draw`.
# out[y, x] = image[y + dy, (31 - x if flip else x) + dx], or black outside the image.
ROW, DY, DX, FLIP = range(4)


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes, drawn anew for each image in each epoch.

    Args:
        shift: move by up to this many pixels on each axis, and fill with black before
            normalising. This is torchvision's `RandomCrop(32, padding=shift)`.
        flip: then mirror left to right, half of the time.
    """

    shift: int = 0
    flip: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shift", whole("shift", self.shift, 0, SIDE))
        object.__setattr__(self, "flip", bool(one_of("flip", self.flip, (False, True))))


def epoch_plan(count: int, shuffle: bool, augment: Augment, seed: int, epoch: int) -> Ints:
    """A whole epoch in order. A batch is a slice of it, so its size changes no draw.

    Draws belong to a row's position in the dataset, so repeated images get different ones.
    """
    plan = np.zeros((count, 4), np.int64)
    plan[:, ROW] = np.arange(count)
    if shift := augment.shift:
        plan[:, DY] = hashing.below(2 * shift + 1, count, seed, epoch, Purpose.SHIFT_Y) - shift
        plan[:, DX] = hashing.below(2 * shift + 1, count, seed, epoch, Purpose.SHIFT_X) - shift
    if augment.flip:
        plan[:, FLIP] = hashing.below(2, count, seed, epoch, Purpose.FLIP)
    if shuffle:
        # The words are all different, so every sorting algorithm gives the same order.
        plan = plan.take(np.argsort(hashing.words(count, seed, epoch, Purpose.SHUFFLE)), axis=0)
    return plan
