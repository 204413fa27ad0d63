"""Transforms that change colours or sharpness. Their arguments and draws are torchvision's."""

from collections.abc import Sequence

from cifarkit._batches.transforms import portable_math
from cifarkit._batches.transforms.arguments import (
    MAX_FACTOR,
    Range,
    as_tuple,
    broadcast,
    check_probability,
    check_range,
    check_signed_range,
    check_size,
)
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program_builder import (
    ProgramBuilder,
    equal,
    look_up,
    trunc,
    where,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core.arguments import check_int, check_number

Jitter = float | Sequence[float] | None

# ColorJitter's arguments in order, each with its instruction and its neutral range. A neutral one
# is skipped, since even a hue shift of 0 changes pixels.
_JITTERS = {
    "brightness": (Op.BRIGHTNESS, (1, 1)),
    "contrast": (Op.CONTRAST, (1, 1)),
    "saturation": (Op.SATURATION, (1, 1)),
    "hue": (Op.HUE, (0, 0)),
}
_HUE = list(_JITTERS).index("hue")


class ColorJitter(Transform):
    """Changes `brightness`, `contrast`, `saturation` and `hue`, in a random order.

    Each argument is a range. One number x stands for the factors from 1 - x to 1 + x, or for a hue
    shift from -x to x, where 0.5 is half of the colour circle.

    >>> augment = T.ColorJitter(0.4, 0.4, 0.4, 0.1)
    """

    def __init__(
        self, brightness: Jitter = 0, contrast: Jitter = 0, saturation: Jitter = 0, hue: Jitter = 0
    ) -> None:
        self.brightness = _check_factors("brightness", brightness)
        self.contrast = _check_factors("contrast", contrast)
        self.saturation = _check_factors("saturation", saturation)
        self.hue = check_signed_range("hue", 0 if hue is None else hue, 0.5)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        rngs = [rng.reserve() for _ in _JITTERS]
        used = {
            k: getattr(self, name)
            for k, (name, (_, neutral)) in enumerate(_JITTERS.items())
            if self._original_argument(name, getattr(self, name) != neutral)
        }
        order = rng.shuffle(len(_JITTERS), list(used))
        amounts = {k: rngs[k].uniform(*bounds) for k, bounds in used.items()}
        if _HUE in amounts:
            amounts[_HUE] = trunc(amounts[_HUE] * 255) % 256
        for chosen in order:
            amount, *_ = amounts.values()
            for k in list(amounts)[1:]:
                amount = where(equal(chosen, k), amounts[k], amount)
            out.emit(look_up([op for op, _ in _JITTERS.values()], chosen), amount)


class _WithProbability(Transform):
    """A transform that is one fixed instruction, with probability `p`."""

    _instruction: tuple[float, ...]

    def __init__(self, p: float = 0.5) -> None:
        self.p = check_probability(p)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        is_certain = self._original_argument("p", self.p) is None  # It stands for Grayscale(3).
        with out.when(is_certain or rng.chance(self.p)):
            out.emit(*self._instruction)


class RandomGrayscale(_WithProbability):
    """Makes all three channels the grey value, with probability `p`.

    >>> augment = T.RandomGrayscale(0.2)
    """

    def __init__(self, p: float = 0.1) -> None:
        self.p, self._instruction = check_probability(p), (Op.SATURATION, 0)


class RandomSolarize(_WithProbability):
    """Inverts each value that is at least `threshold`, with probability `p`.

    >>> augment = T.RandomSolarize(128, p=0.2)
    """

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold, self.p = check_number("threshold", threshold, 0, 256), check_probability(p)
        self._instruction = Op.TONE, 0, 0, 8, self.threshold


class RandomPosterize(_WithProbability):
    """Keeps the highest `bits` of each value, with probability `p`.

    >>> augment = T.RandomPosterize(4)
    """

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self.bits, self.p = check_int("bits", bits, 0, 8), check_probability(p)
        self._instruction = Op.TONE, 0, 0, self.bits, 256


class RandomInvert(_WithProbability):
    """Turns each value x into 255 - x, with probability `p`.

    >>> augment = T.RandomInvert(0.1)
    """

    _instruction = (Op.TONE, 0, 0, 8, 0)


class RandomAutocontrast(_WithProbability):
    """Stretches each channel to run from 0 to 255, with probability `p`.

    >>> augment = T.RandomAutocontrast()
    """

    _instruction = (Op.AUTOCONTRAST,)


class RandomEqualize(_WithProbability):
    """Flattens each channel's histogram, with probability `p`.

    >>> augment = T.RandomEqualize()
    """

    _instruction = (Op.EQUALIZE,)


class RandomAdjustSharpness(_WithProbability):
    """Blurs for a `sharpness_factor` below 1 and sharpens above 1, with probability `p`.

    >>> augment = T.RandomAdjustSharpness(2)
    """

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self.sharpness_factor = check_number("sharpness_factor", sharpness_factor, 0, MAX_FACTOR)
        self.p, self._instruction = check_probability(p), (Op.SHARPNESS, self.sharpness_factor)


class GaussianBlur(Transform):
    """Blurs with a standard deviation from the range `sigma`, to within 1 of torchvision's pixels.

    `kernel_size` is odd, and is one side or (width, height), in torchvision's order.

    >>> augment = T.GaussianBlur(3)
    """

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        self.kernel_size = check_size("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, not {kernel_size!r}")
        self.sigma = check_range("sigma", broadcast("sigma", sigma, 1, 2), 1e-9, 1e9)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        if self.kernel_size[0] // 2 >= spec.width or self.kernel_size[1] // 2 >= spec.height:
            raise ValueError(
                f"{self} reaches past an image of {spec.height} x {spec.width} pixels: "
                "keep kernel_size under twice its sides"
            )
        return spec.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        sigma, (width, height) = rng.uniform(*self.sigma), self.kernel_size
        out.emit(Op.BLUR, height // 2, width // 2, portable_math.exp(-0.5 / (sigma * sigma)))


def _check_factors(name: str, value: object) -> Range:
    if len(values := as_tuple(name, 0 if value is None else value, 1, 2)) == 1:
        reach = check_number(name, values[0], 0, MAX_FACTOR - 1)
        return max(1 - reach, 0.0), 1 + reach
    return check_range(name, value, 0, MAX_FACTOR)
