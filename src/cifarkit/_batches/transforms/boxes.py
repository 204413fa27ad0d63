"""Draws boxes of a random area and shape, for crops and for erasing."""

from cifarkit._batches.transforms.arguments import Range
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    maximum,
    minimum,
    sqrt,
)
from cifarkit._batches.transforms.rng import Rng

MAX_RATIO = 1e6


def draw_box(
    out: ProgramBuilder,
    rng: Rng,
    spec: ImageSpec,
    scale: Range,
    ratio: Range,
    most: tuple[int, int],
    *,
    least: int = 1,
    attempts: int = 10,
    log_ratio: bool = True,
) -> tuple[Number, Number, Number]:
    """Returns whether one of `attempts` boxes fits, and the two sides of the first that does.

    `scale` is the range of its share of the image's area, and `ratio` that of its first side over
    its second. A box fits if each side is from `least` to its own limit in `most`.
    """
    attempt, until = out.loop()
    rng = rng.part(attempt)
    area = rng.uniform(*scale) * (spec.height * spec.width)
    shape = rng.log_uniform(*ratio) if log_ratio else rng.uniform(*ratio)
    first, second = rng.round_side(sqrt(area * shape)), rng.round_side(sqrt(area / shape))
    fits = (first <= most[0]) * (second <= most[1]) * (minimum(first, second) >= least)
    until(maximum(fits, attempt >= attempts - 1))
    return fits, first, second
