"""Transforms that rotate, shear, scale and move an image within its frame."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from cifarkit._batches.transforms.arguments import (
    Fill,
    as_tuple,
    check_colour,
    check_filter,
    check_range,
    check_signed_range,
)
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import FILTERS, MAX_SIDE, Op, pack_rgb
from cifarkit._batches.transforms.portable_math import RADIANS, round_to_15_decimals, sin_cos
from cifarkit._batches.transforms.program_builder import Number, ProgramBuilder, rint
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.torchvision_table import Api
from cifarkit._core.arguments import check_number

MAX_DEGREES = 720
_MAX_SHEAR = 89
_MAX_REACH = 2**15  # Past this coordinate, Pillow switches to other arithmetic than the kernels'.


class RandomRotation(Transform):
    """Rotates anticlockwise by an angle from a range.

    >>> augment = T.RandomRotation(15)

    Args:
        degrees: (lowest, highest), or one number x for (-x, x).
        interpolation: "nearest", "bilinear" or "bicubic".
        expand: must be False, since the images of a batch have one size.
        center: the (x, y) to turn about. By default it is the middle.
        fill: the colour of what is uncovered, from 0 to 255.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: object = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        if expand:
            raise ValueError("expand=True gives each image its own size: use Pad, and then rotate")
        self.degrees = check_signed_range("degrees", degrees, MAX_DEGREES)
        self.interpolation, self.center = check_filter(interpolation), _check_center(center)
        self.fill = check_colour("fill", fill)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        matrix = rotation_matrix(rng.uniform(*self.degrees), spec, rng.math, self.center)
        out.emit(Op.WARP, FILTERS.index(self.interpolation), pack_rgb(self.fill), *matrix)


class RandomAffine(Transform):
    """Rotates clockwise, moves, scales and shears, all at once.

    >>> augment = T.RandomAffine(10, translate=(0.1, 0.1), scale=(0.9, 1.1))

    Args:
        degrees, fill, center: as for `RandomRotation`.
        translate: the largest move along x and along y, as shares of the width and the height.
        scale: the range of the zoom.
        shear: the range of the shear along x in degrees, or that and then the range along y.
        interpolation: "nearest", "bilinear" or "bicubic".
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: object = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        self.degrees = check_signed_range("degrees", degrees, MAX_DEGREES)
        shares = as_tuple("translate", (0, 0) if translate is None else translate, 2)
        self.translate = tuple(check_number("translate", share, 0, 1) for share in shares)
        self.scale = check_range("scale", (1, 1) if scale is None else scale, 1e-3, 1e3)
        shears = as_tuple("shear", 0 if shear is None else shear, 1, 2, 4)
        along_x = check_signed_range("shear", shears[:2], _MAX_SHEAR)
        along_y = check_signed_range("shear", shears[2:] or 0, _MAX_SHEAR)
        self.shear = along_x + along_y
        self.interpolation, self.center = check_filter(interpolation), _check_center(center)
        self.fill = check_colour("fill", fill)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        steepest = np.abs(self.shear).reshape(2, 2).max(axis=1)
        sin, cos = sin_cos(steepest * RADIANS)
        stretch = ((1 + sin[0] / cos[0]) / cos[1] + 1) / self.scale[0]
        span = max(spec.size) * (1 + max(self.translate)) + max(map(abs, self.center or [0]))
        if (1.5 * stretch + 1) * span >= _MAX_REACH:
            raise ValueError(f"{self} can shrink an image to nothing: use less shear or more scale")
        return spec.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        # torchvision draws only for the ranges that were written out, even if they are neutral.
        moves = self._original_argument("translate", True)
        zooms = self._original_argument("scale", True)
        shears = len(self._original_argument("shear", self.shear) or ())
        angle = rng.uniform(*self.degrees) * RADIANS
        reaches = self.translate[0] * spec.width, self.translate[1] * spec.height
        move_x, move_y = (rint(rng.uniform(-reach, reach)) if moves else 0 for reach in reaches)
        scale = rng.uniform(*self.scale) if zooms else 1
        shear_x, shear_y = (
            rng.uniform(*self.shear[k : k + 2]) * RADIANS if k < shears else 0.0 for k in (0, 2)
        )

        # This is the inverse of "shear, rotate and scale about the centre, then move". The order
        # of the operations decides the last bits, and so the pixels that lie on a border.
        (sin, cos), (skew_sin, skew_cos) = map(rng.math.sin_cos, (angle, angle - shear_y))
        slope, narrowing = rng.math.tan(shear_x), rng.math.sin_cos(shear_y)[1]
        d, e = -skew_sin / narrowing / scale, skew_cos / narrowing / scale
        x, y = self.center or (spec.width / 2, spec.height / 2)
        from_x, from_y = x + move_x, y + move_y
        if self._api is Api.V2:
            a = (cos - skew_sin / narrowing * slope) / scale
            b = (skew_cos / narrowing * slope + sin) / scale
            c, f = x - a * from_x - b * from_y, y - d * from_x - e * from_y
        else:
            a = (cos - skew_sin * slope / narrowing) / scale
            b = (skew_cos * slope / narrowing + sin) / scale
            c, f = x - (a * from_x + b * from_y), y - (d * from_x + e * from_y)
        out.emit(Op.WARP, FILTERS.index(self.interpolation), pack_rgb(self.fill), a, b, c, d, e, f)


def rotation_matrix(
    degrees: Number, spec: ImageSpec, math: ModuleType, center: tuple[float, ...] | None = None
) -> tuple[Number, ...]:
    """Returns `Op.WARP`'s six numbers for Pillow's `rotate`."""
    sin, cos = map(round_to_15_decimals, math.sin_cos(degrees % 360 * -RADIANS))
    x, y = center or (spec.width / 2, spec.height / 2)
    return cos, sin, cos * -x + sin * -y + x, -sin, cos, sin * x + cos * -y + y


def _check_center(center: object) -> tuple[float, ...] | None:
    if center is None:
        return None
    coordinates = as_tuple("center", center, 2)
    return tuple(check_number("center", each, -MAX_SIDE, 2 * MAX_SIDE) for each in coordinates)
