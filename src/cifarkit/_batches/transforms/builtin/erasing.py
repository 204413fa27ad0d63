"""Transforms that hide a box of the image."""

from collections.abc import Sequence

from cifarkit._batches.transforms.arguments import (
    Colour,
    Fill,
    broadcast,
    check_colour,
    check_probability,
    check_range,
)
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.geometry import MAX_RATIO, draw_box
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import MAX_SIDE, Op, pack_rgb
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    floor,
    maximum,
    minimum,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.torchvision_table import Api
from cifarkit._core.arguments import check_bool, check_int, check_number, one_of

_PLACES_OF_WHOLE_PIXELS = ("anywhere", "inside")
_PLACES = (*_PLACES_OF_WHOLE_PIXELS, "fixmatch", "randaugment")


class RandomErasing(Transform):
    """Overwrites a random box with probability `p`, usually after normalising.

    Before a `ToTensor`, or with dtype="uint8", `value` is a uint8 colour instead. A value that can
    be either, such as 2 or 128, needs a `ToTensor` in the pipeline or a `Normalize` before it.

    >>> augment = T.RandomErasing(0.25, value="random")

    Args:
        scale: the range of the box's share of the area.
        ratio: the range of its height over its width.
        value: one number, one for each channel, or "random" for standard normal noise.
        inplace: has no effect. It is accepted because torchvision has it.
        attempts: how many boxes are drawn, at most, to find one that fits.
        log_ratio: False draws the ratio itself evenly, as the first paper's code does.
    """

    _needs_floats = True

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
            values = broadcast("value", value, 1, 3)
            self.value = tuple(check_number("value", each, -6e4, 6e4) for each in values)
        self.attempts = check_int("attempts", attempts, 1, 1000)
        self.log_ratio = check_bool("log_ratio", log_ratio)

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        if spec.stage > Stage.UINT8:
            return spec._replace(is_overwritten=True)
        if not self._colour:
            raise ValueError(
                f"{self} overwrites uint8 here: give it values from 0 to 255, "
                "or put it after ToTensor and use a float dtype"
            )
        return spec

    @property
    def _colour(self) -> Colour | None:
        """Returns the value as a uint8 colour, if it can be one."""
        try:
            return check_colour("value", self.value)
        except ValueError:
            return None

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        with out.when(rng.chance(self.p)):
            if self._api is Api.V1 and spec.is_overwritten:
                # v1 makes a new tensor even if no box fits, and only an instruction shows that.
                emit_fill(out, (0, 0, 0, 0), (0, 0, 0), on_uint8=False)
            rng, (height, width) = rng.part(0), spec.size
            rules = self.scale, self.ratio, (height - 1, width - 1)
            fits, high, wide = draw_box(
                out, rng, spec, *rules, least=0, attempts=self.attempts, log_ratio=self.log_ratio
            )
            with out.when(fits):
                top, left = rng.below(height + 1 - high), rng.below(width + 1 - wide)
                box = top, left, top + high, left + wide
                if isinstance(self.value, str):
                    out.emit(Op.NOISE, *box, rng.seed())
                else:
                    emit_fill(out, box, self.value, on_uint8=spec.stage == Stage.UINT8)


class Cutout(Transform):
    """Hides a square with probability `p` (arXiv 1708.04552).

    >>> augment = T.Cutout(16)

    Args:
        size: its side, or a range (lowest, highest) to draw the side from.
        fill: None sets it to 0 after normalising. A colour, from 0 to 255, is painted on uint8.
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
        self.size = check_range("size", broadcast("size", size, 1, 2), 0, MAX_SIDE)
        if place in _PLACES_OF_WHOLE_PIXELS and any(side % 1 for side in self.size):
            raise ValueError(f"size must be a whole number of pixels, not {size!r}")
        self.fill = None if fill is None else check_colour("fill", fill)
        self.p = check_probability(p)

    @property
    def _needs_floats(self) -> bool:  # type: ignore[override]
        return self.fill is None

    def _last_stage(self, spec: ImageSpec) -> Stage:
        return Stage.FLOAT

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        if self.place == "inside" and self.size[1] > min(spec.size):
            raise ValueError(f"{self} does not fit inside {spec.height} x {spec.width} pixels")
        if self.fill:
            return super()._output_spec(spec)
        if spec.stage < Stage.NORMALIZED and not spec.stays_uint8:
            raise ValueError(
                f"{self} is 0 after normalising: move it after ToTensor and Normalize, "
                "or pass fill=0 for a black square"
            )
        return spec._replace(is_overwritten=not spec.stays_uint8)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        low, high = self.size
        is_whole = self.place in _PLACES_OF_WHOLE_PIXELS
        side = low + rng.below(int(high - low) + 1) if is_whole else rng.uniform(low, high)
        box = draw_square(rng, spec, side, self.place)
        on_uint8 = bool(self.fill) or spec.stays_uint8
        with out.when(rng.chance(self.p)):
            emit_fill(out, box, self.fill or (0, 0, 0), on_uint8=on_uint8)


def draw_square(rng: Rng, spec: ImageSpec, side: Number, place: str) -> tuple[Number, ...]:
    """Returns the top, left, bottom and right of `Cutout`'s squares."""

    def span(length: int) -> tuple[Number, Number]:
        if place == "anywhere":
            return centred_span(rng.below(length), side, length)
        if place == "inside":
            start = rng.below(length + 1 - side)
            return start, start + side
        centre = rng.uniform(0 if place == "fixmatch" else 1, length)
        start = floor(maximum(centre - side / 2, 0))
        return start, minimum(start + floor(side) + 1, length)

    (top, bottom), (left, right) = span(spec.height), span(spec.width)
    return top, left, bottom, right


def centred_span(centre: Number, side: Number, length: int) -> tuple[Number, Number]:
    """Returns where a span with that centre starts and ends, clipped to the image."""
    start = centre - floor(side / 2)
    return maximum(start, 0), minimum(start + side, length)


def emit_fill(
    out: ProgramBuilder, box: Sequence[Number], value: Sequence[float], *, on_uint8: bool
) -> None:
    if on_uint8:
        out.emit(Op.PAINT, *box, pack_rgb([int(each) for each in value]))
    else:
        out.emit(Op.ERASE, *box, *value)
