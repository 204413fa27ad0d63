"""The steps that mix each image with the previous one of its batch. They draw once a batch."""

from collections.abc import Sequence

import numpy as np

from cifarkit._core.arguments import check_int, check_number
from cifarkit._core.rows import Array, Ints
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import Op, Slot, encode
from cifarkit._transforms.step import Form, Stage, Step
from cifarkit._transforms.steps.tensors import need_floats


class MixUp(Step):
    """Blends each image with its partner (arXiv 1710.09412). Labels become float32 (N, classes).

    Args:
        alpha: the image's own share is drawn from Beta(alpha, alpha).
        num_classes: by default, the number of the dataset's classes.
    """

    _wants_values = True

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: object = "default",
    ) -> None:
        if labels_getter != "default":
            raise ValueError("the loader knows its labels: leave out labels_getter")
        self.alpha = check_number("alpha", alpha, 1e-6, 1e6)
        self.num_classes = None if num_classes is None else check_int("num_classes", num_classes, 1)

    def _after(self, form: Form) -> Form:
        need_floats(self, form)
        if form.stage == Stage.BYTES:
            raise ValueError(f"{self} works on floats: move it after ToTensor")
        return form._replace(stage=max(form.stage, Stage.VALUES))

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        share = dice.dirichlet(self.alpha, 2)[0].astype(np.float32)
        return [encode(len(dice), Op.MIXUP, share)]


class CutMix(MixUp):
    """Pastes a box from each image's partner (arXiv 1905.04899). The arguments are `MixUp`'s.

    The labels are mixed by the box's area, after it has been clipped at the edge.
    """

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        half = np.sqrt(dice.dirichlet(self.alpha, 2)[1]) / 2
        spans = []
        for length in form.size:
            centre, reach = dice.below(length), half * length // 1
            spans.append((np.maximum(centre - reach, 0), np.minimum(centre + reach, length)))
        (top, bottom), (left, right) = spans
        share = 1 - (bottom - top) * (right - left) / (form.height * form.width)
        return [encode(len(dice), Op.CUTMIX, share, top, left, bottom, right)]


def soft_labels(labels: Ints, slots: Sequence[Slot], classes: int) -> Array:
    """Returns the mixed labels, given the label and the value slots of each paired line."""
    shares = np.ones(len(labels) // 2)
    for slot in slots:
        ops, share = slot.lines[1::2, :2].T
        shares = np.where(ops >= Op.MIXUP, share, shares)
    soft, outputs = np.zeros((len(shares), classes), np.float32), np.arange(len(shares))
    soft[outputs, labels[::2]] = 1 - shares
    soft[outputs, labels[1::2]] += shares.astype(np.float32)
    return soft
