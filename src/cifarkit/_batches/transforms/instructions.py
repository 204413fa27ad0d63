"""The instructions that every kernel executes. `Op` is the one table that declares them.

An instruction is `WIDTH` float64 numbers: an `Op`, its arguments, and then zeros. Everything random
has been drawn by then, so executing it needs no generator and no transcendental function.
tools/write_headers.py writes this file's C form.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cifarkit._core.rows import BoolArray, Int64Array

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
    "colour": (0, 0xFFFFFF),  # It is 0xRRGGBB.
    "entry": (-(2**20), 2**20),  # That of a matrix.
    "level": (0, 256),
    "bits": (0, 8),
    "factor": (0, 1000),
    "share": (0, 1),
    "real": (-_LARGEST_FLOAT32, _LARGEST_FLOAT32),
    "whole": (0, 2**53),
}
_BOX = "top left bottom right"


class Operand(IntEnum):
    """What an instruction acts on. Those on bytes come before those on floating-point values."""

    NOTHING = 0
    BYTES = 1
    ARRAY = 2  # Bytes as a NumPy array, so only Python can execute it.
    VALUES = 3
    PAIR = 4  # The values of an image and of its partner.


class Op(IntEnum):
    """What an instruction does. A row has its operand, and the kind of each argument.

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
    CROP_PAD = Operand.BYTES, "height width offset offset mode colour"
    RESIZE = Operand.BYTES, f"height width {_BOX} filter"
    HFLIP = Operand.BYTES, ""  # Swaps left and right.
    VFLIP = Operand.BYTES, ""  # Swaps top and bottom.
    # With the entries a to f, (x, y) comes from (ax + by + c, dx + ey + f).
    WARP = Operand.BYTES, "filter colour" + " entry" * 6
    # Adds to the bytes below one level, posterises, and solarises from the other level on. It
    # rounds the offset and the bits down.
    TONE = Operand.BYTES, "offset level bits level"
    BRIGHTNESS = Operand.BYTES, "factor"
    SATURATION = Operand.BYTES, "factor"
    CONTRAST = Operand.BYTES, "factor"
    SHARPNESS = Operand.BYTES, "factor"
    HUE = Operand.BYTES, "level"  # Adds this to each hue, which is a byte.
    AUTOCONTRAST = Operand.BYTES, ""
    EQUALIZE = Operand.BYTES, ""
    # The radii are down and across. A tap at distance k weighs share ** (k * k).
    BLUR = Operand.BYTES, "radius radius share"
    PAINT = Operand.BYTES, f"{_BOX} colour"
    SUM_START = Operand.BYTES, "share"  # Sets the image aside, and starts a weighted sum with it.
    SUM_ADD = Operand.BYTES, "share"  # Adds the image, and goes back to the one set aside.
    SUM_END = Operand.BYTES, ""  # Makes the sum the image.
    CALL = (
        Operand.ARRAY,
        "whole whole",
    )  # The number of a `PerImage`, and its seed.
    ERASE = Operand.VALUES, f"{_BOX} real real real"
    NOISE = Operand.VALUES, f"{_BOX} whole"  # The last is its seed.
    NORMALIZE = Operand.VALUES, "real " * 6  # Three means, and three deviations.
    MIXUP = Operand.PAIR, "share"  # The share is the image's own, here and below.
    CUTMIX = Operand.PAIR, f"share {_BOX}"  # The box comes from the partner.


@cache
def _is_among(operands: tuple[Operand, ...]) -> BoolArray:
    return np.array([op.operand in operands for op in Op])


def packed(colour: Sequence[int]) -> int:
    red, green, blue = colour
    return red << 16 | green << 8 | blue


class Draws(NamedTuple):
    """The instructions of some images. Each image is a line, and `SKIP` fills up short lines."""

    rows: Int64Array  # The source image of each line.
    instructions: Float64Array  # (lines, the most instructions in a line, WIDTH)
    paired: bool = False  # Whether an output has two lines: its mixing partner's, then its own.

    @property
    def ops(self) -> Int64Array:
        return self.instructions[..., 0].astype(np.int64)

    def acting_on(self, *operands: Operand) -> BoolArray:
        return _is_among(operands).take(self.ops)

    def only(self, kept: BoolArray) -> "Draws":
        """Returns the same lines, in which all other instructions have become `SKIP`."""
        return self._replace(instructions=self.instructions * kept[..., np.newaxis])

    def part(self, start: int, stop: int) -> "Draws":
        """Returns the lines for these outputs."""
        lines = slice(start << self.paired, stop << self.paired)
        return Draws(self.rows[lines], self.instructions[lines], self.paired)
