"""`Augment`, the short way to ask for a shift, a flip and a cutout."""

from dataclasses import dataclass
from typing import Literal

from cifarkit._core import hashing
from cifarkit._core.arguments import check_int, one_of
from cifarkit._core.hashing import Purpose
from cifarkit._core.rows import SIDE, Ints
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import Op, Slot, encode
from cifarkit._transforms.step import Form, Step
from cifarkit._transforms.steps.erasing import Cutout, centred
from cifarkit._transforms.steps.geometry import place


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes, drawn anew for each image in each epoch, and applied in this order.

    Args:
        shift: move by up to this many pixels on each axis. This is torchvision's
            `RandomCrop(32, padding=shift)`.
        pad: what a shift uncovers: "zeros", which is black before normalising, or "reflect".
        flip: True mirrors left to right, half of the time. "alternate" does so in the first
            epoch, and then swaps each image's flip in every epoch (arXiv 2404.00498).
        cutout: the side of a square that is set to 0 after normalising. It is centred on any
            pixel, and clipped at the edge (arXiv 1708.04552).
    """

    shift: int = 0
    pad: Literal["zeros", "reflect"] = "zeros"
    flip: bool | Literal["alternate"] = False
    cutout: int = 0

    def __post_init__(self) -> None:
        pad = one_of("pad", self.pad, ("zeros", "reflect"))
        flip = one_of("flip", self.flip, (False, True, "alternate"))
        checked = {
            # A reflection leaves out the edge itself, so it is one pixel narrower than the image.
            "shift": check_int("shift", self.shift, 0, SIDE - (pad == "reflect")),
            "flip": flip if flip == "alternate" else bool(flip),
            "cutout": check_int("cutout", self.cutout, 0, SIDE),
        }
        vars(self).update(checked)


def as_steps(augment: Augment, *, scheme_1: bool = False) -> tuple[Step, ...]:
    """Returns the steps that do the same. With `scheme_1`, they draw as the first release did."""
    shift = (_RowShift if scheme_1 else Shift)(augment.shift, augment.pad, augment.flip)
    cutout = (_RowCutout if scheme_1 else Cutout)(augment.cutout)
    return (shift, cutout) if augment.cutout else (shift,)


class Shift(Step):
    """Shifts and flips as `Augment` does, at any size."""

    def __init__(self, shift: int, pad: str, flip: bool | str) -> None:
        self.shift, self.pad, self.flip = shift, pad, flip

    def _commutes_with_to_tensor(self) -> bool:
        return True

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        slots = []
        if shift := self.shift:
            axes = Purpose.SHIFT_Y, Purpose.SHIFT_X
            top, left = (self._below(dice, 2 * shift + 1, axis) - shift for axis in axes)
            mode = "reflect" if self.pad == "reflect" else "constant"
            slots.append(place(dice, form.size, top, left, mode, (0, 0, 0)))
        if self.flip == "alternate":
            seed, epoch, rows, _, passes = dice.samples
            is_odd = (epoch if passes is None else passes) % 2 == 1
            flips = hashing.below(2, rows, seed, 0, Purpose.FLIP) ^ is_odd
            slots.append(encode(len(dice), flips * int(Op.MIRROR)))
        elif self.flip:
            slots.append(encode(len(dice), self._below(dice, 2, Purpose.FLIP) * int(Op.MIRROR)))
        return slots

    def _below(self, dice: Dice, limit: int, purpose: Purpose) -> Ints:
        return dice.below(limit)


class _RowShift(Shift):
    def _below(self, dice: Dice, limit: int, purpose: Purpose) -> Ints:
        return _below_by_row(dice, limit, purpose)


class _RowCutout(Cutout):
    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        (top, bottom), (left, right) = (
            centred(_below_by_row(dice, SIDE, axis), int(self.size[0]), SIDE)
            for axis in (Purpose.CUTOUT_Y, Purpose.CUTOUT_X)
        )
        op = Op.PAINT if form.stays_bytes else Op.ERASE
        return [encode(len(dice), op, top, left, bottom, right, 0, 0, 0)]


def _below_by_row(dice: Dice, limit: int, purpose: Purpose) -> Ints:
    """Draws by scheme 1, in which a draw belongs to the row's position in the dataset.

    With `steps=`, each pass over the rows draws as an epoch of its own.
    """
    seed, epoch, rows, _, passes = dice.samples
    epochs = epoch if passes is None else passes
    return hashing.scaled(hashing.words_in_epochs(rows, seed, epochs, purpose), limit)
