"""Finds the operations in which this machine's Pillow differs from the kernel, and avoids them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torchvision import transforms as theirs

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms import forked_rng
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import WIDTH, Op
from cifarkit._batches.transforms.program import ScalarOp
from cifarkit._batches.transforms.program_builder import Number, ProgramBuilder, equal
from cifarkit._batches.transforms.translate import from_torchvision
from cifarkit._core.pixels import Normalize
from cifarkit._speedup import self_check
from cifarkit._speedup.images import Layout, Picture
from cifarkit._speedup.segment import Run
from cifarkit._speedup.torch_rng import TorchRng

_SPEC = ImageSpec(61, 94)
# With such factors many results are almost whole, so a fused multiply-add changes bytes.
_ROUND = 0.1, 0.8, 1.1, 1.2, 1.6
_SMOOTH = theirs.InterpolationMode.BILINEAR, theirs.InterpolationMode.BICUBIC


class _Probe(NamedTuple):
    """One kind of instruction, and steps that expose the known differences in it."""

    op: Op
    steps: Callable[[], list[Any]]
    covers: Callable[..., Number] = lambda *arguments: 1


def _jitters(name: str, amounts: tuple[float, ...] = _ROUND) -> Callable[[], list[Any]]:
    return lambda: [theirs.ColorJitter(**{name: (amount, amount)}) for amount in amounts]


def _warps(*modes: Any) -> Callable[[], list[Any]]:
    # Under these two zooms, many filtered pixels are almost whole.
    ranges = (180, (0.2, 0.2), (0.5, 2), 30), (0, None, (1.25, 1.25)), (0, None, (3, 3))
    return lambda: [theirs.RandomAffine(*each, interpolation=m) for m in modes for each in ranges]


def _resizes(modes: tuple[Any, ...], *sizes: tuple[int, int]) -> Callable[[], list[Any]]:
    return lambda: [theirs.Resize(size, mode) for mode in modes for size in sizes]


def _goes_down_first(height: Number, width: Number, *box: Number) -> Number:
    top, left, bottom, right, kind = box[:5]
    lost = bottom - top - height
    return (kind > 0) * (lost > 0) * (lost > 2 * (right - left - width))


_NEAREST, _SIZES = theirs.InterpolationMode.NEAREST, ((97, 131), (32, 32))
_PROBES = [
    _Probe(Op.BRIGHTNESS, _jitters("brightness")),
    _Probe(Op.CONTRAST, _jitters("contrast")),
    _Probe(Op.SATURATION, _jitters("saturation"), lambda factor, *_: factor > 0),
    _Probe(Op.SATURATION, lambda: [theirs.Grayscale(3)]),
    _Probe(Op.HUE, _jitters("hue", (-0.3, 0.1))),
    _Probe(Op.SHARPNESS, lambda: [theirs.RandomAdjustSharpness(each, 1) for each in _ROUND]),
    _Probe(Op.AUTOCONTRAST, lambda: [theirs.RandomAutocontrast(1)]),
    _Probe(Op.EQUALIZE, lambda: [theirs.RandomEqualize(1)]),
    _Probe(Op.TONE, lambda: [theirs.RandomSolarize(99.5, 1), theirs.RandomPosterize(3, 1)]),
    _Probe(Op.WARP, _warps(_NEAREST)),
    _Probe(Op.WARP, _warps(*_SMOOTH), lambda kind, *_: kind > 0),
    _Probe(Op.RESIZE, _resizes((_NEAREST,), *_SIZES), lambda *arguments: equal(arguments[6], 0)),
    _Probe(Op.RESIZE, _resizes(_SMOOTH, *_SIZES), lambda *arguments: arguments[6] > 0),
    _Probe(Op.RESIZE, _resizes(_SMOOTH, (9, 90)), _goes_down_first),
]


class GuardedBuilder(ProgramBuilder):
    """Writes a program that gives an image up if it gets an operation that failed its trial."""

    def emit(self, op: Number, *arguments: Number) -> None:
        for number, probe in enumerate(_PROBES):
            if self.may_be(op, probe.op) and not _is_sound(number):
                covered = probe.covers(*arguments, *[0] * WIDTH)
                self.statement(ScalarOp.FALL_BACK_IF, equal(op, probe.op) * covered)
        super().emit(op, *arguments)

    @staticmethod
    def may_be(op: Number, wanted: Op) -> bool:
        return not isinstance(op, int | float) or op == wanted


@cache
def _is_sound(number: int) -> bool:
    steps = _PROBES[number].steps
    return bool(self_check.remembered(("probe", number), lambda: all(map(_passes, steps()))))


def _passes(step: Any) -> bool:
    # Each channel has a range of its own, which autocontrast has to stretch.
    noise = np.random.default_rng(0).integers((0, 31, 90), (256, 240, 141), (*_SPEC.size, 3))
    ours, out = from_torchvision(step), ProgramBuilder()
    ours._draw(out, TorchRng(out), _SPEC)
    layout = Layout(Picture, "RGB", ours._output_spec(_SPEC).size)
    run = Run([step], out.build(), cpu.UINT8.table, Normalize(0, 1), layout, keeps_source=True)
    return self_check.passes(
        run, Image.fromarray(noise.astype(np.uint8)), [forked_rng.seeded_state(0)]
    )
