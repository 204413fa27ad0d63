"""The steps that mark where bytes become floats, and where those are normalised."""

from collections.abc import Sequence

from cifarkit._core import pixels
from cifarkit._transforms.arguments import spread
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import Op, Slot, encode
from cifarkit._transforms.step import Form, Stage, Step


class ToTensor(Step):
    """Turns bytes into x / 255. It may be left out, since a loader with a float dtype does that."""

    def __init__(self) -> None:
        pass

    def _after(self, form: Form) -> Form:
        need_floats(self, form)
        return form._replace(stage=max(form.stage, Stage.TENSOR))

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        return []


class Normalize(Step):
    """Gives (x - mean) / std, where x runs from 0 to 1. It takes the place of `normalize=`."""

    _wants_values = True

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self._numbers = pixels.Normalize(spread("mean", mean, 1, 3), spread("std", std, 1, 3))
        self.mean, self.std = self._numbers.mean, self._numbers.std

    def _after(self, form: Form) -> Form:
        need_floats(self, form)
        if form.stage == Stage.NORMALIZED:
            raise ValueError(f"{self} would normalise a second time: keep one Normalize")
        return form._replace(stage=Stage.NORMALIZED)

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        if form.stage < Stage.VALUES:
            return []  # The kernel normalises as it converts the bytes.
        return [encode(len(dice), Op.NORMALIZE, *self.mean, *self.std)]


def need_floats(step: Step, form: Form) -> None:
    if form.stays_bytes:
        raise ValueError(f"{step} gives floats: leave it out, or choose a float dtype")
