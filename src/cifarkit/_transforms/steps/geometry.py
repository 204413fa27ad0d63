"""The steps that crop, pad, flip and resize. Their arguments and draws are torchvision's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._core.arguments import check_bool, check_int, one_of
from cifarkit._transforms.arguments import (
    Colour,
    check_colour,
    check_filter,
    check_probability,
    check_range,
    check_size,
    spread,
)
from cifarkit._transforms.boxes import MAX_RATIO, fitting_boxes
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import (
    FILTERS,
    MAX_SIDE,
    PADDING_MODES,
    Op,
    Slot,
    encode,
    packed,
)
from cifarkit._transforms.step import Form, Step

Sides = int | Sequence[int]
Fill = float | Sequence[float] | None


class RandomHorizontalFlip(Step):
    """Swaps left and right with probability `p`."""

    _op = Op.MIRROR

    def __init__(self, p: float = 0.5) -> None:
        self.p = check_probability(p)

    def _commutes_with_to_tensor(self) -> bool:
        return True

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        return [encode(len(dice), dice.chance(self.p) * int(self._op))]


class RandomVerticalFlip(RandomHorizontalFlip):
    """Swaps top and bottom with probability `p`."""

    _op = Op.FLIP


class Pad(Step):
    """Adds a border.

    Args:
        padding: its width on all sides, or (left and right, top and bottom), or (left, top, right,
            bottom).
        fill: its colour, from 0 to 255, if the mode is "constant".
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    def __init__(self, padding: Sides, fill: Fill = 0, padding_mode: str = "constant") -> None:
        self.padding, self.fill = _check_padding(padding), check_colour("fill", fill)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)

    def _commutes_with_to_tensor(self) -> bool:
        return not any(self.fill)

    def _size_after(self, form: Form) -> tuple[int, int]:
        left, top, right, bottom = self.padding
        return top + form.height + bottom, left + form.width + right

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        corner = -self.padding[1], -self.padding[0]
        return [place(dice, self._size_after(form), *corner, self.padding_mode, self.fill)]


class RandomCrop(Step):
    """Pads as `Pad` does, and then cuts out `size`, a side or (height, width), at a random place.

    With `pad_if_needed`, an image that is still too small gets what it lacks on both sides.
    """

    def __init__(
        self,
        size: Sides,
        padding: Sides | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size = check_size("size", size)
        self.padding = _check_padding(0 if padding is None else padding)
        self.pad_if_needed = check_bool("pad_if_needed", pad_if_needed)
        self.fill = check_colour("fill", fill)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self._pad = Pad(self.padding, self.fill, self.padding_mode)

    def _commutes_with_to_tensor(self) -> bool:
        return not any(self.fill)

    def _size_after(self, form: Form) -> tuple[int, int]:
        height, width = self._pad._size_after(form)
        if height < self.size[0] or width < self.size[1]:
            if not self.pad_if_needed:
                raise ValueError(
                    f"{self} is larger than the padded image, which is {height} x {width}: "
                    "add padding, or pass pad_if_needed=True"
                )
            self._pad._after(form)
        return self.size

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        slots, (left, top, _, _) = [], self.padding
        height, width = self._pad._size_after(form)
        if height < self.size[0] or width < self.size[1]:
            # The second border reflects the first, so the first has to be there.
            slots = self._pad._draw(dice, form)
            top, left = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
            height, width = height + 2 * top, width + 2 * left
        y, x = dice.below(height - self.size[0] + 1), dice.below(width - self.size[1] + 1)
        return [*slots, place(dice, self.size, y - top, x - left, self.padding_mode, self.fill)]


class CenterCrop(Step):
    """Cuts out the middle, of a side or (height, width). A smaller image gets a black border."""

    def __init__(self, size: Sides) -> None:
        self.size = check_size("size", size)

    def _commutes_with_to_tensor(self) -> bool:
        return True

    def _size_after(self, form: Form) -> tuple[int, int]:
        return self.size

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        spares = form.height - self.size[0], form.width - self.size[1]
        top, left = (round(spare / 2) if spare > 0 else -(-spare // 2) for spare in spares)
        return [place(dice, self.size, top, left, "constant", (0, 0, 0))]


class Resize(Step):
    """Resizes to (height, width), or so that the shorter side is `size`, as Pillow does.

    Args:
        interpolation: "nearest", "bilinear" or "bicubic".
        max_size: a limit for the longer side, where `size` is one number.
    """

    def __init__(
        self,
        size: Sides,
        interpolation: object = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        self.size = check_size("size", size)[: len(spread("size", size, 1, 2))]
        self.interpolation = check_filter(interpolation)
        if max_size is not None:
            if len(self.size) == 2:
                raise ValueError("max_size needs a size of one number")
            max_size = check_int("max_size", max_size, self.size[0] + 1)
        self.max_size = max_size
        _check_antialias(antialias)

    def _size_after(self, form: Form) -> tuple[int, int]:
        if len(self.size) == 2:
            return self.size[0], self.size[1]
        short, long = self.size[0], int(self.size[0] * max(form.size) / min(form.size))
        if self.max_size and long > self.max_size:
            short, long = int(self.max_size * short / long), self.max_size
        return (long, short) if form.width <= form.height else (short, long)

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        size, kind = self._size_after(form), FILTERS.index(self.interpolation)
        return (
            []
            if size == form.size
            else [encode(len(dice), Op.RESIZE, *size, 0, 0, *form.size, kind)]
        )


class RandomResizedCrop(Step):
    """Cuts out a random box, and resizes it to `size`.

    Args:
        scale: the range of the box's share of the area.
        ratio: the range of its width over its height.
    """

    def __init__(
        self,
        size: Sides,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: object = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self.size, self.scale = check_size("size", size), check_range("scale", scale, 0, 1000)
        self.ratio = check_range("ratio", ratio, 1 / MAX_RATIO, MAX_RATIO)
        self.interpolation = check_filter(interpolation)
        _check_antialias(antialias)

    def _size_after(self, form: Form) -> tuple[int, int]:
        return self.size

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        wide, high = fitting_boxes(dice, form, self.scale, self.ratio, form.width, form.height)
        top, left = dice.below(form.height - high + 1), dice.below(form.width - wide + 1)
        if len(failed := np.flatnonzero(wide * high == 0)):
            # These get the largest box in the middle whose ratio is in the range.
            height = max(1, min(form.height, round(form.width / self.ratio[0])))
            width = max(1, min(form.width, round(form.height * self.ratio[1])))
            high[failed], top[failed] = height, (form.height - height) // 2
            wide[failed], left[failed] = width, (form.width - width) // 2
        box, kind = (top, left, top + high, left + wide), FILTERS.index(self.interpolation)
        return [encode(len(dice), Op.RESIZE, *self.size, *box, kind)]


def place(
    dice: Dice, size: tuple[int, int], top: ArrayLike, left: ArrayLike, mode: str, fill: Colour
) -> Slot:
    return encode(len(dice), Op.PLACE, *size, top, left, PADDING_MODES.index(mode), packed(fill))


def _check_padding(padding: object) -> tuple[int, int, int, int]:
    sides = [
        check_int("padding", side, 0, MAX_SIDE) for side in spread("padding", padding, 1, 2, 4)
    ]
    left, top, right, bottom = (sides * 4)[:4]
    return left, top, right, bottom


def _check_antialias(antialias: object) -> None:
    if antialias not in (True, None):
        raise ValueError("antialias must be True, as it always is for a PIL image: leave it out")
