"""The operations that a policy chooses from, and the table in which a program looks them up."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from types import ModuleType
from typing import NamedTuple

import numpy as np

from cifarkit._batches.transforms.arguments import (
    MAX_FACTOR,
    Colour,
    Fill,
    check_colour,
    check_filters,
    check_numbers,
    check_probability,
)
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.erasing import draw_square
from cifarkit._batches.transforms.builtin.warps import MAX_DEGREES, rotation_matrix
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import FILTERS, MAX_SIDE, WIDTH, Op, pack_rgb
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    equal,
    look_up,
    trunc,
    where,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core.arguments import check_bool, check_number, one_of


class _Kind(NamedTuple):
    """How an operation of one name becomes an instruction."""

    instruction: tuple[float, ...]  # What it is before the magnitude is put in.
    column: int = 0  # Where in the instruction the magnitude goes. 0 means that there is none.
    bounds: tuple[float, float] = (0, 0)  # The lowest and the highest magnitude.
    neutral: float | None = None  # The magnitude that changes nothing, if it has two directions.
    sign: int = 1  # The magnitude is multiplied by this.


_WARP = Op.WARP, 0, 0, 1, 0, 0, 0, 1, 0  # A filter, a fill and the identity matrix.
_FACTORS = 0, MAX_FACTOR
_KINDS = {
    "Identity": _Kind((Op.SKIP,)),
    "ShearX": _Kind(_WARP, column=4, bounds=(-30, 30), neutral=0),
    "ShearY": _Kind(_WARP, column=6, bounds=(-30, 30), neutral=0),
    "TranslateX": _Kind(_WARP, column=5, bounds=(-10_000, 10_000), neutral=0, sign=-1),
    "TranslateY": _Kind(_WARP, column=8, bounds=(-10_000, 10_000), neutral=0, sign=-1),
    "Rotate": _Kind(_WARP, column=3, bounds=(-MAX_DEGREES, MAX_DEGREES), neutral=0),
    "Brightness": _Kind((Op.BRIGHTNESS,), column=1, bounds=_FACTORS, neutral=1),
    "Color": _Kind((Op.SATURATION,), column=1, bounds=_FACTORS, neutral=1),
    "Contrast": _Kind((Op.CONTRAST,), column=1, bounds=_FACTORS, neutral=1),
    "Sharpness": _Kind((Op.SHARPNESS,), column=1, bounds=_FACTORS, neutral=1),
    "Posterize": _Kind((Op.TONE, 0, 0, 8, 256), column=3, bounds=(0, 8)),
    "Solarize": _Kind((Op.TONE, 0, 0, 8, 256), column=4, bounds=(0, 256)),
    "SolarizeAdd": _Kind((Op.TONE, 0, 128, 8, 256), column=1, bounds=(-255, 255), neutral=0),
    "AddThenSolarize": _Kind((Op.TONE, 0, 256, 8, 128), column=1, bounds=(-255, 255), neutral=0),
    "Invert": _Kind((Op.TONE, 0, 0, 8, 0)),
    "AutoContrast": _Kind((Op.AUTOCONTRAST,)),
    "Equalize": _Kind((Op.EQUALIZE,)),
    "Cutout": _Kind((Op.PAINT,), column=1, bounds=(0, MAX_SIDE)),
}


class Operation(Transform):
    """One entry of a `Policy`.

    >>> augment = T.Policy([T.Operation("Rotate", 0, 30, signed=True)])

    Args:
        name: such as "Rotate". docs/transforms.md lists them, and what each magnitude means.
        magnitude: one number, or a list of numbers to choose from evenly.
        to: makes it a range, which runs from `magnitude` at level 0 to this at level 1.
        p: the probability that it is applied, once it has been chosen.
        signed: half of the time, go the other way: -x, or 2 - x for a factor.
        whole: cut the fraction off `magnitude`, and go towards `to` in whole numbers only.
        relative: a translation is a share of the image's side, and not a number of pixels.
        interpolation, fill: these replace the policy's own.
    """

    def __init__(
        self,
        name: str,
        magnitude: float | Sequence[float] | None = None,
        to: float | None = None,
        *,
        p: float = 1.0,
        signed: bool = False,
        whole: bool = False,
        relative: bool = False,
        interpolation: object = None,
        fill: Fill = None,
    ) -> None:
        kind = self._kind = _KINDS[one_of("name", name, _KINDS)]
        self.name, self.p = name, check_probability(p)
        self.signed, self.whole = check_bool("signed", signed), check_bool("whole", whole)
        self.relative = check_bool("relative", relative)
        if (magnitude is None) != (kind.column == 0) or (magnitude is None and to is not None):
            raise ValueError(f"{name} {'needs a' if kind.column else 'takes no'} magnitude")
        if (signed and kind.neutral is None) or (relative and "Translate" not in name):
            raise ValueError(f"{name} cannot be {'relative' if relative else 'signed'}")
        bounds = (-10, 10) if relative else (0, 2) if signed and kind.neutral else kind.bounds
        self.magnitude = (
            None if magnitude is None else check_numbers("magnitude", magnitude, *bounds)
        )
        self.to = None if to is None else check_number("to", to, *bounds)
        self.interpolation = None if interpolation is None else check_filters(interpolation)
        self.fill = None if fill is None else check_colour("fill", fill)

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        raise ValueError(f"{self} is an entry of a policy: write Policy([{self}])")


class _Variant(NamedTuple):
    """One way to apply an operation: with one filter, one of its magnitudes and one direction.

    At a level, the magnitude is `start` + `span` * level * `unit`. So for the backward direction of
    `Operation("TranslateX", 0.1, 0.5, signed=True, relative=True)` on 32 pixels, `start` is 3.2,
    `span` is 0.4 and `unit` is 32, and the result goes into column 5 of a `WARP`.
    """

    column: int
    start: float
    span: float
    unit: int
    whole: bool  # Whether what is added to `start` is truncated to a whole number.
    rotates: bool


class OperationTable:
    """A policy's entries for one size of image.

    Attributes:
        operations: those of all entries, one entry after another.
        counts: how many variants each of them has.
    """

    def __init__(
        self,
        entries: Sequence[Sequence[Operation]],
        filters: Sequence[str],
        fill: Colour,
        spec: ImageSpec,
        math: ModuleType,
    ) -> None:
        self._spec, self._math, self.entry_count = spec, math, len(entries)
        self.operations = [op for entry in entries for op in entry]
        self.probabilities = [op.p for op in self.operations]
        self.has_ranges = any(op.to is not None for op in self.operations)
        self._lengths = np.array([*map(len, entries)])
        by_operation = [[*_variants(op, filters, fill, spec)] for op in self.operations]
        self.counts = np.array([*map(len, by_operation)])
        instructions, variants = zip(*(each for some in by_operation for each in some), strict=True)
        self._instructions, self._variants = np.transpose(instructions), np.transpose(variants)
        self._columns = {variant.column for variant in variants} - {0}
        self._rotates = any(variant.rotates for variant in variants)
        self._has_cutouts = Op.PAINT in self._instructions[0]
        if not self.has_ranges:  # Then every instruction is known now.
            self._instructions = np.array(self._at_level(np.arange(len(variants)), 0, None))

    def operations_of(self, out: ProgramBuilder, entry: Number) -> Iterator[Number]:
        """Yields each of the entry's operations. A loop's body runs only if there is one."""
        first = look_up(self._lengths.cumsum() - self._lengths, entry)
        for k in range(self._lengths.max()):
            with out.when(k < self._lengths.min() or k < look_up(self._lengths, entry)):
                yield first + k

    def emit(
        self, out: ProgramBuilder, rng: Rng, op: Number, variant: Number, level: Number = 0
    ) -> None:
        row = look_up(self.counts.cumsum() - self.counts, op) + variant
        if self.has_ranges:
            numbers = self._at_level(row, level, out)
        else:
            numbers = [look_up(column, row) for column in self._instructions]
        if self._has_cutouts:
            with out.when(is_cutout := equal(numbers[0], Op.PAINT)):
                box = draw_square(rng.part(0), self._spec, numbers[1], "randaugment")
            numbers[1:5] = map(where, [is_cutout] * 4, box, numbers[1:5])
        out.emit(*numbers)

    def _at_level(self, row: Number, level: Number, out: ProgramBuilder | None) -> list[Number]:
        """Returns the instruction of a row that `out` draws, or else those of an array of rows."""
        numbers = [look_up(column, row) for column in self._instructions]
        variant = _Variant._make(look_up(field, row) for field in self._variants)
        added = variant.span * level * variant.unit
        magnitude = variant.start + where(variant.whole, trunc(added), added)
        for column in self._columns:
            numbers[column] = where(equal(variant.column, column), magnitude, numbers[column])
        if self._rotates:
            with out.when(variant.rotates) if out else nullcontext():
                matrix = rotation_matrix(magnitude, self._spec, self._math)
            numbers[3:] = map(where, [variant.rotates] * 6, matrix, numbers[3:])
        return numbers


def _variants(
    op: Operation, filters: Sequence[str], fill: Colour, spec: ImageSpec
) -> Iterator[tuple[list[float], _Variant]]:
    """Yields (instruction, variant) pairs. The instruction does not have its magnitude yet."""
    kind, colour = op._kind, pack_rgb(op.fill or fill)
    numbers = [*kind.instruction, *[0] * WIDTH][:WIDTH]
    is_warp = numbers[0] == Op.WARP
    if is_warp or numbers[0] == Op.PAINT:
        numbers[2 if is_warp else 5] = colour
    unit = spec.size[op.name == "TranslateX"] if op.relative else 1
    names = op.interpolation or filters if is_warp else [None]
    directions = (1, -1) if op.signed else (1,)
    for name, magnitude, direction in product(names, op.magnitude or [0], directions):
        start = math.trunc(magnitude * unit) if op.whole else magnitude * unit
        start = start if direction > 0 else 2 * (kind.neutral or 0) - start
        span = 0 if op.to is None else (op.to - magnitude) * direction
        fields = start * kind.sign, span * kind.sign, unit, op.whole
        instruction = [numbers[0], FILTERS.index(name), *numbers[2:]] if name else numbers
        yield instruction, _Variant(kind.column, *fields, op.name == "Rotate")
