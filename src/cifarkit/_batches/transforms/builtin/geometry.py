"""Transforms that crop, pad, flip and resize. Their arguments and draws are torchvision's."""

from collections.abc import Sequence

from cifarkit._batches.transforms.arguments import (
    Colour,
    Fill,
    Range,
    as_tuple,
    broadcast,
    check_colour,
    check_filter,
    check_probability,
    check_range,
    check_size,
)
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import FILTERS, MAX_SIDE, PADDING_MODES, Op, pack_rgb
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    maximum,
    minimum,
    sqrt,
    where,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.torchvision_table import Api
from cifarkit._core.arguments import check_bool, check_int, one_of

Sides = int | Sequence[int]

MAX_RATIO = 1e6


class RandomHorizontalFlip(Transform):
    """Swaps left and right with probability `p`.

    >>> augment = T.RandomHorizontalFlip()
    """

    _op = Op.HFLIP

    def __init__(self, p: float = 0.5) -> None:
        self.p = check_probability(p)

    def _last_stage(self, spec: ImageSpec) -> Stage:
        return Stage.NORMALIZED

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        out.emit(rng.chance(self.p) * self._op)


class RandomVerticalFlip(RandomHorizontalFlip):
    """Swaps top and bottom with probability `p`.

    >>> augment = T.RandomVerticalFlip()
    """

    _op = Op.VFLIP


class Pad(Transform):
    """Adds a border.

    >>> augment = T.Pad(4, padding_mode="reflect")

    Args:
        padding: its width on all sides, or (left and right, top and bottom), or (left, top, right,
            bottom).
        fill: its colour, from 0 to 255, if the mode is "constant".
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    def __init__(self, padding: Sides, fill: Fill = 0, padding_mode: str = "constant") -> None:
        self.padding, self.fill = _check_padding(padding), check_colour("fill", fill)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)

    def _last_stage(self, spec: ImageSpec) -> Stage:
        return last_stage_of_padding(any(self.padding), self.padding_mode, self.fill)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        left, top, right, bottom = self.padding
        return top + spec.height + bottom, left + spec.width + right

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        corner = -self.padding[1], -self.padding[0]
        emit_crop(out, self._size_after(spec), *corner, self.padding_mode, self.fill)


class RandomCrop(Transform):
    """Pads the image, and then cuts out a box at a random place.

    >>> augment = T.RandomCrop(32, padding=4)

    Args:
        size: the box's side, or (height, width).
        padding, fill, padding_mode: as for `Pad`.
        pad_if_needed: an image that is still too small gets what it lacks, on both sides.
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

    def _last_stage(self, spec: ImageSpec) -> Stage:
        pads = any(self.padding) or self.size[0] > spec.height or self.size[1] > spec.width
        return last_stage_of_padding(pads, self.padding_mode, self.fill)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        height, width = self._pad._size_after(spec)
        if height < self.size[0] or width < self.size[1]:
            if not self.pad_if_needed:
                raise ValueError(
                    f"{self} is larger than the padded image, which is {height} x {width}: "
                    "add padding, or pass pad_if_needed=True"
                )
            self._pad._output_spec(spec)
        return self.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        (left, top, _, _), padded = self.padding, self._pad._size_after(spec)
        spare = [have - want for have, want in zip(padded, self.size, strict=True)]
        if min(spare) < 0:
            if self._api is not Api.V2:  # v1 pads twice, and v2 adds both borders as one.
                self._pad._draw(out, rng, spec)
                top = left = 0
            top, left = top + max(-spare[0], 0), left + max(-spare[1], 0)
        draws = [True, True]  # Whether it draws a position along each axis.
        if self._api is Api.V1:  # It draws for both axes, unless there is no room along either.
            draws = [any(spare)] * 2
        elif self._api is Api.V2:  # It draws for each axis along which there is room.
            draws = [*map(bool, spare)]
        y, x = (rng.below(abs(spare[k]) + 1) if draws[k] else 0 for k in (0, 1))
        if self._api is not Api.V2 or any(draws) or padded != spec.size:
            emit_crop(out, self.size, y - top, x - left, self.padding_mode, self.fill)


class CenterCrop(Transform):
    """Cuts out the middle, of `size`: a side or (height, width). It pads with black if needed.

    >>> augment = T.CenterCrop(24)
    """

    def __init__(self, size: Sides) -> None:
        self.size = check_size("size", size)

    def _last_stage(self, spec: ImageSpec) -> Stage:
        return last_stage_of_padding(self.size[0] > spec.height or self.size[1] > spec.width)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        return self.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        spares = spec.height - self.size[0], spec.width - self.size[1]
        top, left = (round(spare / 2) if spare > 0 else -(-spare // 2) for spare in spares)
        emit_crop(out, self.size, top, left)


class Resize(Transform):
    """Resizes to (height, width), or so that the shorter side is `size`, as Pillow does.

    >>> augment = T.Resize(224, "bicubic")

    Args:
        interpolation: "nearest", "bilinear" or "bicubic".
        max_size: a limit for the longer side, where `size` is one number.
        antialias: must be True or None. As in Pillow, shrinking always antialiases.
    """

    def __init__(
        self,
        size: Sides,
        interpolation: object = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        self.size = check_size("size", size)[: len(as_tuple("size", size, 1, 2))]
        self.interpolation = check_filter(interpolation)
        if max_size is not None:
            if len(self.size) == 2:
                raise ValueError("max_size needs a size of one number")
            max_size = check_int("max_size", max_size, self.size[0] + 1)
        self.max_size = max_size
        _check_antialias(antialias)

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        return spec if self._size_after(spec) == spec.size else super()._output_spec(spec)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        if len(self.size) == 2:
            return self.size[0], self.size[1]
        short, long = self.size[0], int(self.size[0] * max(spec.size) / min(spec.size))
        if self.max_size and long > self.max_size:
            short, long = int(self.max_size * short / long), self.max_size
        return (long, short) if spec.width <= spec.height else (short, long)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        if (size := self._size_after(spec)) != spec.size:
            out.emit(Op.RESIZE, *size, 0, 0, *spec.size, FILTERS.index(self.interpolation))


class RandomResizedCrop(Transform):
    """Cuts out a random box, and resizes it to `size`, which is a side or (height, width).

    >>> augment = T.RandomResizedCrop(32, scale=(0.2, 1))

    Args:
        scale: the range of the box's share of the area.
        ratio: the range of its width over its height.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: must be True or None. As in Pillow, shrinking always antialiases.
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

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        return self.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        height, width = spec.size
        fits, wide, high = draw_box(out, rng, spec, self.scale, self.ratio, (width, height))
        with out.when(fits):
            top, left = rng.below(height + 1 - high), rng.below(width + 1 - wide)
        # If none fits, it is the largest box in the middle whose ratio is in the range.
        most_high = max(1, min(height, round(width / self.ratio[0])))
        most_wide = max(1, min(width, round(height * self.ratio[1])))
        top, high = where(fits, top, (height - most_high) // 2), where(fits, high, most_high)
        left, wide = where(fits, left, (width - most_wide) // 2), where(fits, wide, most_wide)
        box = top, left, top + high, left + wide
        out.emit(Op.RESIZE, *self.size, *box, FILTERS.index(self.interpolation))


def draw_box(
    out: ProgramBuilder,
    rng: Rng,
    spec: ImageSpec,
    scale: Range,
    ratio: Range,
    most: tuple[int, int],
    *,
    least: int = 1,
    attempts: int = 10,
    log_ratio: bool = True,
) -> tuple[Number, Number, Number]:
    """Returns whether one of `attempts` boxes fits, and the two sides of the first that does.

    `scale` is the range of its share of the image's area, and `ratio` that of its first side over
    its second. A box fits if each side is from `least` to its own limit in `most`.
    """
    attempt, until = out.loop()
    rng = rng.part(attempt)
    area = rng.uniform(*scale) * (spec.height * spec.width)
    shape = rng.log_uniform(*ratio) if log_ratio else rng.uniform(*ratio)
    first, second = rng.round_side(sqrt(area * shape)), rng.round_side(sqrt(area / shape))
    fits = (first <= most[0]) * (second <= most[1]) * (minimum(first, second) >= least)
    until(maximum(fits, attempt >= attempts - 1))
    return fits, first, second


def emit_crop(
    out: ProgramBuilder,
    size: tuple[int, int],
    top: Number,
    left: Number,
    mode: str = "constant",
    fill: Colour = (0, 0, 0),
) -> None:
    out.emit(Op.CROP_PAD, *size, top, left, PADDING_MODES.index(mode), pack_rgb(fill))


def last_stage_of_padding(pads: bool, mode: str = "constant", fill: Colour = (0, 0, 0)) -> Stage:
    """Returns the latest stage at which a crop or pad gives the same result as on uint8.

    Moving pixels does so at any stage. A border of 0 is black only until `Normalize`, and any other
    fill is on another scale after `ToTensor`.
    """
    if not pads or mode != "constant":
        return Stage.NORMALIZED
    return Stage.UINT8 if any(fill) else Stage.FLOAT


def _check_padding(padding: object) -> tuple[int, int, int, int]:
    sides = broadcast("padding", padding, 1, 2, 4)
    left, top, right, bottom = (check_int("padding", side, 0, MAX_SIDE) for side in sides)
    return left, top, right, bottom


def _check_antialias(antialias: object) -> None:
    if antialias not in (True, None, "warn"):  # The last is the default in torchvision 0.16.
        raise ValueError("antialias must be True, as it always is for a PIL image: leave it out")
