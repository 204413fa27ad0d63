"""`Augment`, the short way to ask for a shift, a flip and a cutout."""

from dataclasses import dataclass
from typing import Any, Literal

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.erasing import Cutout, centred_span, emit_fill
from cifarkit._batches.transforms.builtin.geometry import emit_crop, last_stage_of_padding
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program import Input, ScalarOp
from cifarkit._batches.transforms.program_builder import Number, ProgramBuilder, equal
from cifarkit._batches.transforms.rng import Rng, key_of
from cifarkit._core.arguments import check_int, one_of
from cifarkit._core.arrays import SIDE
from cifarkit._core.hashing import Purpose


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes, drawn anew for each image in each epoch, and applied in this order.

    >>> augment = cifarkit.Augment(shift=4, flip=True)

    Args:
        shift: move by up to this many pixels on each axis. This is torchvision's
            `RandomCrop(32, padding=shift)`.
        pad: what a shift uncovers: "zeros", which is black before normalising, or "reflect".
        flip: True mirrors left to right, half of the time. "alternate" does so in the first
            epoch, and then swaps each image's flip in every epoch (arXiv 2404.00498).
        cutout: the side of a square that is set to 0 after normalising. It is centred on any
            pixel, and clipped at the edge (arXiv 1708.04552).
    """

    __module__ = "cifarkit"  # Pickles name the class by this, so its own module can move.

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


def as_transforms(augment: Augment, *, scheme_1: bool = False) -> tuple[Transform, ...]:
    """Returns the transforms that do the same. docs/repeating.md specifies the random schemes."""
    shift = (_Scheme1Shift if scheme_1 else Shift)(augment.shift, augment.pad, augment.flip)
    cutout = (_Scheme1Cutout if scheme_1 else Cutout)(augment.cutout)
    return (shift, cutout) if augment.cutout else (shift,)


class Shift(Transform):
    """Shifts and flips as `Augment` does, at any size."""

    def __init__(self, shift: int, pad: str, flip: bool | str) -> None:
        self.shift, self.pad, self.flip = shift, pad, flip

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as the public `Augment`. A loader or a container translates that back."""
        return Augment, (), self._arguments()

    @property
    def _mode(self) -> str:
        return "reflect" if self.pad == "reflect" else "constant"

    def _last_stage(self, spec: ImageSpec) -> Stage:
        return last_stage_of_padding(self.shift > 0, self._mode)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        if shift := self.shift:
            axes = Purpose.SHIFT_Y, Purpose.SHIFT_X
            top, left = (self._below(out, rng, 2 * shift + 1, axis) - shift for axis in axes)
            emit_crop(out, spec.size, top, left, self._mode)
        if self.flip == "alternate":
            at_first = _below_by_index(out, 2, Purpose.FLIP, epoch=0)
            is_odd = out.statement(ScalarOp.IS_ODD, out.input(Input.PASS))
            out.emit((1 - equal(at_first, is_odd)) * Op.HFLIP)
        elif self.flip:
            out.emit(self._below(out, rng, 2, Purpose.FLIP) * Op.HFLIP)

    def _below(self, out: ProgramBuilder, rng: Rng, limit: int, purpose: Purpose) -> Number:
        return rng.below(limit)


class _Scheme1Shift(Shift):
    def _below(self, out: ProgramBuilder, rng: Rng, limit: int, purpose: Purpose) -> Number:
        return _below_by_index(out, limit, purpose, out.input(Input.PASS))


class _Scheme1Cutout(Cutout):
    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        axes = Purpose.CUTOUT_Y, Purpose.CUTOUT_X
        centre = [_below_by_index(out, SIDE, axis, out.input(Input.PASS)) for axis in axes]
        (top, bottom), (left, right) = (centred_span(at, self.size[0], SIDE) for at in centre)
        emit_fill(out, (top, left, bottom, right), (0, 0, 0), on_uint8=spec.stays_uint8)


def _below_by_index(out: ProgramBuilder, limit: int, purpose: Purpose, epoch: Number) -> Number:
    """Draws by scheme 1, in which a draw belongs to the image's index in the dataset."""
    return out.statement(ScalarOp.BELOW, key_of(out, epoch, purpose), out.input(Input.INDEX), limit)
