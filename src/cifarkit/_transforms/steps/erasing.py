"""The steps that hide a box of the image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._core.arguments import check_bool, check_int, check_number, one_of
from cifarkit._core.rows import Array
from cifarkit._transforms.arguments import check_colour, check_probability, check_range, spread
from cifarkit._transforms.boxes import MAX_RATIO, fitting_boxes
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import MAX_SIDE, Op, Slot, encode, packed
from cifarkit._transforms.step import Form, Stage, Step
from cifarkit._transforms.steps.geometry import Fill

_PLACES = ("anywhere", "inside", "fixmatch", "randaugment")


class RandomErasing(Step):
    """Overwrites a random box with probability `p`, as a rule after normalising.

    Before a `ToTensor`, or with dtype="uint8", it overwrites bytes instead.

    Args:
        scale: the range of the box's share of the area.
        ratio: the range of its height over its width.
        value: one number, one for each channel, or "random" for standard normal noise.
        attempts: how many boxes are drawn, at most, to find one that fits.
        log_ratio: False draws the ratio itself evenly, as the first paper's code does.
    """

    _wants_values = True

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
        *,
        attempts: int = 10,
        log_ratio: bool = True,
    ) -> None:
        self.p, self.scale = check_probability(p), check_range("scale", scale, 0, 1)
        self.ratio = check_range("ratio", ratio, 1 / MAX_RATIO, MAX_RATIO)
        self.value: str | tuple[float, ...]
        if isinstance(value, str):
            self.value = one_of("value, unless it is numbers,", value, ["random"])
        else:
            values = (spread("value", value, 1, 3) * 3)[:3]
            self.value = tuple(check_number("value", each, -6e4, 6e4) for each in values)
        self.attempts = check_int("attempts", attempts, 1, 1000)
        self.log_ratio = check_bool("log_ratio", log_ratio)

    def _after(self, form: Form) -> Form:
        if form.stage > Stage.BYTES:
            return form._replace(stage=max(form.stage, Stage.VALUES))
        if isinstance(self.value, str) or not all(each in range(256) for each in self.value):
            raise ValueError(
                f"{self} overwrites bytes here: give it whole values from 0 to 255, "
                "or put it after ToTensor and use a float dtype"
            )
        return form

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        chosen = np.flatnonzero(dice.chance(self.p))
        these, limits = dice.part(0, chosen), (form.height - 1, form.width - 1)
        options = {"least": 0, "attempts": self.attempts}
        high, wide = fitting_boxes(
            these, form, self.scale, self.ratio, *limits, log_ratio=self.log_ratio, **options
        )
        top, left = these.below(form.height - high + 1), these.below(form.width - wide + 1)
        box = top, left, top + high, left + wide
        if isinstance(self.value, str):
            some = encode(len(chosen), Op.NOISE, *box, these.seeds())
        else:
            some = _overwrite(len(chosen), box, self.value, form.stage == Stage.BYTES)
        return [some.spread_out(chosen, len(dice))]


class Cutout(Step):
    """Hides a square with probability `p` (arXiv 1708.04552).

    Args:
        size: its side, or a range (lowest, highest) to draw the side from.
        fill: None sets it to 0 after normalising. A colour, from 0 to 255, is painted on the bytes.
        place: "anywhere" centres it on any pixel, and clips it at the edge. "inside" keeps all of
            it in the image. "fixmatch" and "randaugment" follow those projects' Pillow code: the
            square is pushed in at the top and left, and is one pixel larger than `size`.
    """

    def __init__(
        self,
        size: float | Sequence[float],
        *,
        fill: Fill = None,
        place: str = "anywhere",
        p: float = 1.0,
    ) -> None:
        self.place = one_of("place", place, _PLACES)
        self.size = check_range("size", (spread("size", size, 1, 2) * 2)[:2], 0, MAX_SIDE)
        if place in _PLACES[:2] and any(side % 1 for side in self.size):
            raise ValueError(f"size must be a whole number of pixels, not {size!r}")
        self.fill = None if fill is None else check_colour("fill", fill)
        self.p = check_probability(p)

    @property
    def _wants_values(self) -> bool:  # type: ignore[override]
        return self.fill is None

    def _commutes_with_to_tensor(self) -> bool:
        return True

    def _after(self, form: Form) -> Form:
        if self.place == "inside" and self.size[1] > min(form.size):
            raise ValueError(f"{self} does not fit inside {form.height} x {form.width} pixels")
        if self.fill:
            return super()._after(form)
        if form.stage < Stage.NORMALIZED and not form.stays_bytes:
            raise ValueError(
                f"{self} is 0 after normalising: move it after ToTensor and Normalize, "
                "or pass fill=0 for a black square"
            )
        return form

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        low, high = self.size
        is_whole = self.place in _PLACES[:2]
        side = low + dice.below(int(high - low) + 1) if is_whole else dice.uniform(low, high)
        box = square(dice, form, side, self.place)
        on_bytes = bool(self.fill) or form.stays_bytes
        slot = _overwrite(len(dice), box, self.fill or (0, 0, 0), on_bytes)
        return [slot.only_where(dice.chance(self.p))]


def square(dice: Dice, form: Form, side: Array, place: str) -> tuple[Array, ...]:
    """Returns the top, left, bottom and right of `Cutout`'s squares."""

    def span(length: int) -> tuple[Array, Array]:
        if place == "anywhere":
            return centred(dice.below(length), side, length)
        if place == "inside":
            start: Array = dice.below(length - side.astype(np.int64) + 1)
            return start, start + side
        centre = dice.uniform(0 if place == "fixmatch" else 1, length)
        start = np.maximum(centre - side / 2, 0) // 1
        return start, np.minimum(start + side // 1 + 1, length)

    (top, bottom), (left, right) = span(form.height), span(form.width)
    return top, left, bottom, right


def centred(centre: Array, side: Array | int, length: int) -> tuple[Array, Array]:
    """Returns where a span with that centre starts and ends, clipped to the image."""
    start = centre - side // 2
    return np.maximum(start, 0), np.minimum(start + side, length)


def _overwrite(
    count: int, box: Sequence[ArrayLike], value: Sequence[float], on_bytes: bool
) -> Slot:
    if on_bytes:
        return encode(count, Op.PAINT, *box, packed([int(each) for each in value]))
    return encode(count, Op.ERASE, *box, *value)
