"""Draws boxes of a random area and shape, for crops and for erasing."""

import numpy as np

from cifarkit._core.rows import Ints
from cifarkit._transforms.arguments import Range
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.step import Form

MAX_RATIO = 1e6


def fitting_boxes(
    dice: Dice,
    form: Form,
    scale: Range,
    ratio: Range,
    most_first: int,
    most_second: int,
    *,
    least: int = 1,
    attempts: int = 10,
    log_ratio: bool = True,
) -> tuple[Ints, Ints]:
    """Returns the two sides of each sample's first box that fits, or 0 and 0 if none does.

    `scale` is the range of its share of the image's area, and `ratio` that of its first side over
    its second. A box fits if each side is from `least` to its own limit.
    """
    firsts, seconds = np.zeros((2, len(dice)), np.int64)
    waiting = np.arange(len(dice))
    for attempt in range(attempts):
        these = dice.part(attempt, waiting)
        area = these.uniform(*scale) * (form.height * form.width)
        shape = these.log_uniform(*ratio) if log_ratio else these.uniform(*ratio)
        first, second = np.rint(np.sqrt(area * shape)), np.rint(np.sqrt(area / shape))
        fits = (
            (first <= most_first) & (second <= most_second) & (np.minimum(first, second) >= least)
        )
        firsts[waiting], seconds[waiting] = first * fits, second * fits
        if not len(waiting := waiting[~fits]):
            break
    return firsts, seconds
