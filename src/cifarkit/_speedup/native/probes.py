"""Compares each kind of instruction with the Pillow on this machine, and avoids those that differ.

Builds of Pillow round differently. On Arm it fuses multiplications with additions, and Pillow-SIMD
has other weights for grey. Such differences show only where a result is near a rounding tie, so
the probes use pixels and arguments that give many of those.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import CPU_ONLY, FILTERS, WIDTH, Draws, Op
from cifarkit._batches.transforms.program import ScalarOp
from cifarkit._batches.transforms.program_builder import Number, ProgramBuilder, Symbol, equal
from cifarkit._speedup.core.self_check import passes, passes_once
from cifarkit._speedup.native.images import PilImage, to_chw

_HEIGHT, _WIDTH = 61, 94
ROUND_FACTORS = 0.1, 0.8, 1.1, 1.2, 1.6  # With these, many blended values are almost integers.
_GREY_WEIGHTS = 19595, 38470, 7471  # Those of Pillow and of the kernel, out of 65,536.
_SMOOTH = "bilinear", "bicubic"
_DRAWABLE_OPS = set(Op).difference(CPU_ONLY)

# An instruction, and the Pillow call that must give the same pixels.
_Case = tuple[tuple[float, ...], Callable[[PilImage], PilImage]]


class Probe(NamedTuple):
    """The self-check of one kind of instruction.

    Attributes:
        covers: gets an instruction's arguments, and tells whether this probe is about them.
    """

    op: Op
    cases: Callable[[], Iterable[_Case]]
    covers: Callable[..., Number] = lambda *arguments: 1


class GuardedBuilder(ProgramBuilder):
    """Builds a program that falls back for each image that draws an instruction which differs.

    The probes take a millisecond each, so it runs only those of instructions that can be drawn.
    """

    def __init__(self) -> None:
        super().__init__()
        self._possible_ops: dict[Number, Any] = {}  # For the drawn numbers of which that is known.

    def statement(self, op: ScalarOp, *operands: Number) -> Symbol:
        result = super().statement(op, *operands)
        if op is ScalarOp.MULTIPLY and type(operands[1]) is Op:  # As in `is_flipped * Op.HFLIP`.
            self._possible_ops[result] = [operands[1]]
        return result

    def look_up(self, table: Any, index: Symbol) -> Number:
        if type(result := super().look_up(table, index)) is Symbol:
            self._possible_ops[result] = table
        return result

    def emit(self, op: Number, *arguments: Number) -> None:
        possible = self._possible_ops.get(op, _DRAWABLE_OPS) if type(op) is Symbol else [op]
        for probe in PROBES:
            if probe.op in possible and not matches_pillow(probe):
                is_covered = probe.covers(*arguments, *[0] * WIDTH)
                self.statement(ScalarOp.FALL_BACK_IF, equal(op, probe.op) * is_covered)
        super().emit(op, *arguments)


@cache
def matches_pillow(probe: Probe) -> bool:
    """Runs a probe. Call it only where patches are off, as in `self_check.run_isolated`."""
    key = "probe", PROBES.index(probe)
    return passes_once(key, lambda: all(_gives_same_pixels(*case) for case in probe.cases()))


class _FailedProbes(dict[int, list[Probe]]):
    """For each `Op`, those of its probes that fail. They run when it is first looked up."""

    def __missing__(self, op: int) -> list[Probe]:
        probes = (probe for probe in PROBES if probe.op == op)
        self[op] = [probe for probe in probes if not passes(partial(matches_pillow, probe))]
        return self[op]


failed_probes = _FailedProbes()


def _gives_same_pixels(
    instruction: tuple[float, ...], with_pillow: Callable[[PilImage], PilImage]
) -> bool:
    image = probe_image()
    expected = to_chw(with_pillow(image))
    instructions = np.zeros((1, 1, WIDTH))
    instructions[0, 0, : len(instruction)] = instruction
    found = np.empty(expected.shape, np.uint8)
    kernel = cpu.kernel_for(cpu.NO_PROGRAM, cpu.UINT8.with_size(expected.shape[1:]))
    kernel.render([found], to_chw(image)[None], Draws(np.zeros(1, np.int64), instructions))
    return np.array_equal(found, expected)


@cache
def probe_image() -> PilImage:
    """Returns noise whose first rows have the colours with a grey nearest to a rounding tie."""
    # Each channel has a range of its own, which autocontrast has to stretch.
    colours = np.random.default_rng(0).integers((0, 31, 9), (256, 240, 201), (2**14, 3))
    distances = abs(colours @ _GREY_WEIGHTS % 2**16 - 2**15)
    near_ties = colours[distances < 2**9]
    pixels = np.concatenate([near_ties, colours])[: _HEIGHT * _WIDTH]
    return Image.fromarray(pixels.astype(np.uint8).reshape(_HEIGHT, _WIDTH, 3))


def _grey() -> Iterator[_Case]:
    yield (Op.SATURATION, 0), lambda image: image.convert("L").convert("RGB")


def _enhancements(op: Op, enhancer: str) -> Iterator[_Case]:
    def enhance(factor: float, image: PilImage) -> PilImage:
        enhanced: PilImage = getattr(ImageEnhance, enhancer)(image).enhance(factor)
        return enhanced

    if op in (Op.CONTRAST, Op.SATURATION):  # These blend with grey, whose errors they can hide.
        yield from _grey()
    for factor in ROUND_FACTORS:
        yield (op, factor), partial(enhance, factor)


def _hue_shifts() -> Iterator[_Case]:
    def shift(amount: int, image: PilImage) -> PilImage:
        hue, *others = image.convert("HSV").split()
        shifted = Image.fromarray(np.asarray(hue) + np.uint8(amount))
        return Image.merge("HSV", (shifted, *others)).convert("RGB")

    for amount in (25, 180):
        yield (Op.HUE, amount), partial(shift, amount)


def _tones() -> Iterator[_Case]:
    yield (Op.TONE, 0, 0, 8, 99.5), lambda image: ImageOps.solarize(image, 99.5)  # type: ignore[arg-type]
    yield (Op.TONE, 0, 0, 3, 256), lambda image: ImageOps.posterize(image, 3)


def _box_blurs() -> Iterator[_Case]:
    # A Pillow that fuses has other weights for only some radii. A blend shows that more surely.
    yield from _enhancements(Op.CONTRAST, "Contrast")
    for radius in (0.1, 0.77, 1.5, 2, 5.3):
        yield (Op.BOX_BLUR, radius), methodcaller("filter", ImageFilter.GaussianBlur(radius))


def _warps(*filters: str) -> Iterator[_Case]:
    def warp(name: str, matrix: tuple[float, ...], image: PilImage) -> PilImage:
        resample = Image.Resampling[name.upper()]
        return image.transform(image.size, Image.Transform.AFFINE, matrix, resample)

    # When zooming in on the centre by 1.25 or 3, many filtered values are almost integers.
    zooms = [(s, 0, _WIDTH / 2 * (1 - s), 0, s, _HEIGHT / 2 * (1 - s)) for s in (1 / 1.25, 1 / 3)]
    for name in filters:
        for matrix in ((0.7431, -0.5219, 27.37, 0.6143, 0.8867, -22.91), *zooms):
            yield (Op.WARP, FILTERS.index(name), 0, *matrix), partial(warp, name, matrix)


def _resizes(filters: tuple[str, ...], *sizes: tuple[int, int]) -> Iterator[_Case]:
    for name in filters:
        for height, width in sizes:
            instruction = Op.RESIZE, height, width, 0, 0, _HEIGHT, _WIDTH, FILTERS.index(name)
            options = {"size": (width, height), "resample": Image.Resampling[name.upper()]}
            yield instruction, partial(PilImage.resize, **options)  # type: ignore[arg-type]


def _resizes_height_first(height: Number, width: Number, *others: Number) -> Number:
    """From version 13 on, Pillow does that if the height shrinks much more than the width."""
    top, left, bottom, right, filter_number = others[:5]
    lost_rows, lost_columns = bottom - top - height, right - left - width
    return (filter_number > 0) * (lost_rows > 0) * (lost_rows > 2 * lost_columns)


_SIZES = (97, 131), (32, 32)
PROBES = [
    Probe(Op.BRIGHTNESS, lambda: _enhancements(Op.BRIGHTNESS, "Brightness")),
    Probe(Op.CONTRAST, lambda: _enhancements(Op.CONTRAST, "Contrast")),
    Probe(Op.SATURATION, lambda: _enhancements(Op.SATURATION, "Color"), lambda x, *_: x > 0),
    Probe(Op.SATURATION, _grey),
    Probe(Op.HUE, _hue_shifts),
    Probe(Op.SHARPNESS, lambda: _enhancements(Op.SHARPNESS, "Sharpness")),
    Probe(Op.AUTOCONTRAST, lambda: [((Op.AUTOCONTRAST,), ImageOps.autocontrast)]),
    Probe(Op.EQUALIZE, lambda: [((Op.EQUALIZE,), ImageOps.equalize)]),
    Probe(Op.TONE, _tones),
    Probe(Op.WARP, lambda: _warps("nearest")),
    Probe(Op.WARP, lambda: _warps(*_SMOOTH), lambda filter_number, *_: filter_number > 0),
    Probe(Op.BOX_BLUR, _box_blurs),
    Probe(Op.RESIZE, lambda: _resizes(("nearest",), *_SIZES), lambda *args: equal(args[6], 0)),
    Probe(Op.RESIZE, lambda: _resizes(_SMOOTH, *_SIZES), lambda *args: args[6] > 0),
    Probe(Op.RESIZE, lambda: _resizes(_SMOOTH, (9, 90)), _resizes_height_first),
]
