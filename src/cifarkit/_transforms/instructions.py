"""The instructions that every kernel executes. native/instructions.h is their C form.

An instruction is a line of float64 numbers: an `Op`, and then its arguments. Everything random has
been drawn by then, so a kernel needs no generator and no transcendental function.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cifarkit._core.rows import Ints, Mask

Reals = NDArray[np.float64]

MAX_SIDE = 512
MAX_SLOTS = 256  # The most instructions that one image may need.
FILTERS = ("nearest", "bilinear", "bicubic")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


class Op(IntEnum):
    """What an instruction does. Each comment lists the arguments.

    A box is top, left, bottom and right. A colour is one number, 0xRRGGBB. A filter and a padding
    mode are places in the lists above. `TONE` rounds `add` and `bits` down.
    """

    SKIP = 0
    # These act on bytes.
    PLACE = auto()  # height, width, top, left, padding mode, colour: crops, and pads what is out.
    MIRROR = auto()  # Swaps left and right.
    FLIP = auto()  # Swaps top and bottom.
    RESIZE = auto()  # height, width, the source's box, filter
    WARP = auto()  # filter, colour, and a to f: (x, y) comes from (ax + by + c, dx + ey + f).
    TONE = auto()  # add, below, bits, threshold: adds to low bytes, posterises, and solarises.
    BRIGHTNESS = auto()  # factor
    SATURATION = auto()  # factor
    CONTRAST = auto()  # factor
    SHARPNESS = auto()  # factor
    HUE = auto()  # shift, from 0 to 255
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    BLUR = auto()  # vertical radius, horizontal radius, q: a tap at distance k weighs q ** (k * k).
    PAINT = auto()  # box, colour
    SUM_START = auto()  # weight: sets the image aside, and starts a weighted sum with it.
    SUM_ADD = auto()  # weight: adds the image to the sum, and goes back to the one set aside.
    SUM_END = auto()  # Makes the sum the image.
    # These act on floating-point values.
    ERASE = auto()  # box, red, green, blue
    NOISE = auto()  # box, seed
    NORMALIZE = auto()  # three means, three deviations
    MIXUP = auto()  # the image's own share
    CUTMIX = auto()  # the image's own share, and the box that comes from its partner


class Call(NamedTuple):
    """A user's function of one image. Python runs it between two calls of a kernel."""

    function: Callable[..., Any]
    size_before: tuple[int, int]
    size_after: tuple[int, int]


class Slot(NamedTuple):
    """One place in a pipeline, with an instruction for each image."""

    lines: Reals
    call: Call | None = None  # If this is set, a line is 1 or 0 for whether to call, then a seed.

    def only_where(self, applies: Mask | bool) -> "Slot":
        """Returns this slot, in which the other images' instructions have become `SKIP`."""
        self.lines[:, 0] *= applies
        return self

    def spread_out(self, chosen: Ints, count: int) -> "Slot":
        """Returns `count` lines, of which the chosen ones are these and the others `SKIP`."""
        lines = _by_column(count, self.lines.shape[1])
        for column, values in zip(lines.T, self.lines.T, strict=True):
            column[:] = 0
            column[chosen] = values
        return Slot(lines)

    def part(self, lines: slice | Ints) -> "Slot":
        return Slot(self.lines[lines], self.call)


def encode(count: int, op: ArrayLike, *arguments: ArrayLike) -> Slot:
    """Returns `count` instructions. Each argument is one number, or one for each instruction."""
    lines = _by_column(count, 1 + len(arguments))
    for column, values in enumerate((op, *arguments)):
        lines[:, column] = values
    return Slot(lines)


def _by_column(count: int, width: int) -> Reals:
    """Returns uninitialised lines, in which a column is one piece of memory and so quick to write.

    The spare numbers keep the columns from all falling on one set of the processor's cache.
    """
    return np.empty((width, count + 8))[:, :count].T


def packed(colour: Sequence[int]) -> int:
    red, green, blue = colour
    return red << 16 | green << 8 | blue


class Draws(NamedTuple):
    """All that a kernel needs to make one view of some images."""

    rows: Ints  # For each line, the source image.
    byte_slots: Sequence[Slot]
    value_slots: Sequence[Slot]
    paired: bool  # Whether each output has two lines: its mixing partner's, and then its own.
    most_pixels: int  # The size of the largest image along the way.

    def part(self, start: int, stop: int) -> "Draws":
        """Returns the lines for these outputs."""
        lines = slice(start << self.paired, stop << self.paired)
        byte_slots = [slot.part(lines) for slot in self.byte_slots]
        value_slots = [slot.part(lines) for slot in self.value_slots]
        return Draws(self.rows[lines], byte_slots, value_slots, self.paired, self.most_pixels)

    def from_bytes(self, first: int) -> "Draws":
        """Returns the draws from that byte slot on, for a source that has one image a line."""
        return self._replace(rows=np.arange(len(self.rows)), byte_slots=self.byte_slots[first:])
