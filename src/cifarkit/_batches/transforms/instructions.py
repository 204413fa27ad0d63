"""Defines the instructions, the operations on one image that every kernel executes.

An instruction is `WIDTH` float64 numbers: an `Op`, its arguments, and then zeros. Its random
parameters have already been drawn, so executing it needs no RNG and no transcendental function.
tools/write_headers.py generates the same tables for C and CUDA.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cifarkit._core.arrays import BoolArray, Int64Array

Float64Array = NDArray[np.float64]

WIDTH = 9
MAX_SIDE = 512
MAX_INSTRUCTIONS = 256  # For one image.
FILTERS = ("nearest", "bilinear", "bicubic")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# The lowest and highest value of each kind of argument. A `height` and a `width` come first, and
# are the size of the result. A box runs from `top` to `right`, and lies inside the image.
BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("height", "width"), (1, MAX_SIDE)),
    **dict.fromkeys(("top", "left", "bottom", "right", "radius"), (0, MAX_SIDE)),
    "offset": (-4 * MAX_SIDE, 4 * MAX_SIDE),
    "mode": (0, len(PADDING_MODES) - 1),
    "filter": (0, len(FILTERS) - 1),
    "colour": (0, 0xFFFFFF),  # 0xRRGGBB
    "entry": (-(2**20), 2**20),  # An entry of an affine matrix.
    "level": (0, 256),
    "bits": (0, 8),
    "factor": (0, 1000),
    "share": (0, 1),
    "sigma": (0, 16),
    "real": (-_LARGEST_FLOAT32, _LARGEST_FLOAT32),
    "whole": (0, 2**53),
}
_BOX = "top left bottom right"


class Operand(IntEnum):
    """What an instruction acts on. An image gets all its uint8 instructions before any others."""

    NOTHING = 0
    UINT8 = 1
    ARRAY = 2  # A uint8 NumPy array, which is passed to a user's Python function.
    FLOATS = 3
    PAIR = 4  # The floats of an image and of the partner that it is mixed with.


class Op(IntEnum):
    """What an instruction does. Each member lists its operand and the kinds of its arguments.

    Each kernel executes it with the function that has the same name in lower case.
    """

    operand: Operand
    kinds: list[str]

    def __new__(cls, operand: Operand, kinds: str = "") -> Self:
        op = int.__new__(cls, len(cls.__members__))
        op._value_, op.operand, op.kinds = int(op), operand, kinds.split()
        return op

    SKIP = Operand.NOTHING, ""
    # Crops at a top and a left, and pads what lies outside.
    CROP_PAD = Operand.UINT8, "height width offset offset mode colour"
    RESIZE = Operand.UINT8, f"height width {_BOX} filter"
    HFLIP = Operand.UINT8, ""
    VFLIP = Operand.UINT8, ""
    # With the entries a to f, (x, y) comes from (ax + by + c, dx + ey + f).
    WARP = Operand.UINT8, "filter colour" + " entry" * 6
    # Adds the offset to pixels below the first level, posterises to that many bits, and solarises
    # from the second level up. The offset and the bits are rounded down.
    TONE = Operand.UINT8, "offset level bits level"
    BRIGHTNESS = Operand.UINT8, "factor"
    SATURATION = Operand.UINT8, "factor"
    CONTRAST = Operand.UINT8, "factor"
    SHARPNESS = Operand.UINT8, "factor"
    HUE = Operand.UINT8, "level"  # Adds this to each pixel's hue, in 8-bit HSV.
    AUTOCONTRAST = Operand.UINT8, ""
    EQUALIZE = Operand.UINT8, ""
    # The vertical and horizontal radius. The weight at distance k is share ** (k * k).
    BLUR = Operand.UINT8, "radius radius share"
    PAINT = Operand.UINT8, f"{_BOX} colour"
    SUM_START = Operand.UINT8, "share"  # Saves the image, and starts a weighted sum with it.
    SUM_ADD = Operand.UINT8, "share"  # Adds the image to the sum, and restores the saved one.
    SUM_END = Operand.UINT8, ""  # Replaces the image with the sum.
    CALL = Operand.ARRAY, "whole whole"  # The index of a `PerImage`, and its seed.
    ERASE = Operand.FLOATS, f"{_BOX} real real real"
    NOISE = Operand.FLOATS, f"{_BOX} whole"  # The last is its seed.
    NORMALIZE = Operand.FLOATS, "real " * 6  # Three means, and three standard deviations.
    MIXUP = Operand.PAIR, "share"  # Here and below, the share is the image's own weight.
    CUTMIX = Operand.PAIR, f"share {_BOX}"  # The box comes from the partner.
    BOX_BLUR = Operand.UINT8, "sigma"  # Pillow's GaussianBlur.


CPU_ONLY = (Op.BOX_BLUR,)  # No transform of a `Loader` emits these, so CUDA lacks them.


@cache
def _is_among(operands: tuple[Operand, ...]) -> BoolArray:
    return np.array([op.operand in operands for op in Op])


def pack_rgb(colour: Sequence[int]) -> int:
    red, green, blue = colour
    return red << 16 | green << 8 | blue


class Draws(NamedTuple):
    """The instructions that were drawn for some samples, padded with `SKIP` to one length."""

    indices: Int64Array  # The index of each sample's source image.
    instructions: Float64Array  # (samples, max_instructions, WIDTH)
    paired: bool = False  # Whether an output mixes two samples: a partner, then its own.

    @property
    def ops(self) -> Int64Array:
        return self.instructions[..., 0].astype(np.int64)

    def acting_on(self, *operands: Operand) -> BoolArray:
        return _is_among(operands).take(self.ops)

    def only(self, kept: BoolArray) -> "Draws":
        """Returns the same samples, with `SKIP` in place of every other instruction."""
        return self._replace(instructions=self.instructions * kept[..., np.newaxis])

    def part(self, start: int, stop: int) -> "Draws":
        """Returns the samples of the outputs from `start` up to `stop`."""
        samples = slice(start << self.paired, stop << self.paired)
        return Draws(self.indices[samples], self.instructions[samples], self.paired)
