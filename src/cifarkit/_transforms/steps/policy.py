"""Augmentation policies as data: a list of operations, and the rules for drawing from it."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from cifarkit._core.arguments import check_bool, check_int, check_number, one_of
from cifarkit._core.rows import Ints
from cifarkit._transforms import dialects
from cifarkit._transforms.arguments import MAX_FACTOR, check_colour, check_filter, check_probability
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import FILTERS, MAX_SIDE, Op, Reals, Slot, packed
from cifarkit._transforms.step import Form, Step
from cifarkit._transforms.steps.erasing import square
from cifarkit._transforms.steps.geometry import Fill
from cifarkit._transforms.steps.warps import MAX_DEGREES, rotation

MAX_LAYERS = 32


class _Kind(NamedTuple):
    """How an operation of one name becomes an instruction."""

    instruction: tuple[float, ...]
    column: int = 0  # Where in the instruction the magnitude goes. 0 means that there is none.
    bounds: tuple[float, float] = (0, 0)
    neutral: float | None = None  # The magnitude that changes nothing, if it has two directions.
    sign: int = 1


_WARP = Op.WARP, 0, 0, 1, 0, 0, 0, 1, 0
_FACTORS = 0, MAX_FACTOR
_KINDS = {
    "Identity": _Kind((Op.SKIP,)),
    "ShearX": _Kind(_WARP, 4, (-30, 30), 0),
    "ShearY": _Kind(_WARP, 6, (-30, 30), 0),
    "TranslateX": _Kind(_WARP, 5, (-10_000, 10_000), 0, sign=-1),
    "TranslateY": _Kind(_WARP, 8, (-10_000, 10_000), 0, sign=-1),
    "Rotate": _Kind(_WARP, 3, (-MAX_DEGREES, MAX_DEGREES), 0),
    "Brightness": _Kind((Op.BRIGHTNESS,), 1, _FACTORS, 1),
    "Color": _Kind((Op.SATURATION,), 1, _FACTORS, 1),
    "Contrast": _Kind((Op.CONTRAST,), 1, _FACTORS, 1),
    "Sharpness": _Kind((Op.SHARPNESS,), 1, _FACTORS, 1),
    "Posterize": _Kind((Op.TONE, 0, 0, 8, 256), 3, (0, 8)),
    "Solarize": _Kind((Op.TONE, 0, 0, 8, 256), 4, (0, 256)),
    "SolarizeAdd": _Kind((Op.TONE, 0, 128, 8, 256), 1, (-255, 255), 0),
    "AddThenSolarize": _Kind((Op.TONE, 0, 256, 8, 128), 1, (-255, 255), 0),
    "Invert": _Kind((Op.TONE, 0, 0, 8, 0)),
    "AutoContrast": _Kind((Op.AUTOCONTRAST,)),
    "Equalize": _Kind((Op.EQUALIZE,)),
    "Cutout": _Kind((Op.PAINT,), 1, (0, MAX_SIDE)),
}


class Operation(Step):
    """One entry of a `Policy`. docs/transforms.md lists the names, and their magnitudes' meaning.

    Args:
        magnitude: one number, or a list of numbers to choose from evenly.
        to: makes it a range, which runs from `magnitude` at level 0 to this at level 1.
        p: the probability that it is applied, once it has been chosen.
        signed: half of the time, go the other way: -x, or 2 - x for a factor.
        whole: cut the fraction off `magnitude`, and go towards `to` in whole steps only.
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
        self.magnitude = None if magnitude is None else _numbers("magnitude", magnitude, *bounds)
        self.to = None if to is None else check_number("to", to, *bounds)
        self.interpolation = None if interpolation is None else _filters(interpolation)
        self.fill = None if fill is None else check_colour("fill", fill)

    def _after(self, form: Form) -> Form:
        raise ValueError(f"{self} is an entry of a policy: write Policy([{self}])")


class Policy(Step):
    """Draws `n` entries from `operations`, with replacement, and applies them in turn.

    Args:
        operations: each entry is an `Operation`, or a list of them that are applied in order.
        level: where in its range each magnitude lies, from 0 to 1. None draws it evenly, and a list
            is chosen from evenly.
        level_std: the deviation of normal noise that is added to the level, which is then clipped.
        interpolation: a filter for the warps, or a list of them to choose from evenly.
        fill: the colour of what a warp uncovers, from 0 to 255.
    """

    def __init__(
        self,
        operations: Sequence[Operation | Sequence[Operation]],
        n: int = 1,
        *,
        level: float | Sequence[float] | None = None,
        level_std: float = 0,
        interpolation: object = "nearest",
        fill: Fill = 0,
    ) -> None:
        entries = operations if isinstance(operations, list | tuple) else ()
        self.operations = tuple(tuple(e) if isinstance(e, list | tuple) else (e,) for e in entries)
        if {type(each) for entry in self.operations for each in entry} != {Operation}:
            raise ValueError(f"operations must be a list of Operation, not {operations!r:.80}")
        self.n = check_int("n", n, 0, MAX_LAYERS)
        self.level = None if level is None else _numbers("level", level, 0, 100)
        self.level_std = check_number("level_std", level_std, 0, 100)
        self.interpolation, self.fill = _filters(interpolation), check_colour("fill", fill)
        self._tables: dict[tuple[int, int], _Table] = {}

    @staticmethod
    def fixmatch(n: int = 2, m: int = 10) -> "Policy":
        """Returns FixMatch-pytorch's `RandAugmentMC(n, m)`, without the cutout that ends it.

        Add `Cutout(16, fill=127, place="fixmatch")` for that.
        """
        rows = dialects.fixmatch(check_int("m", m, 2, 10))
        return _named(Policy(as_operations(rows), n), f"Policy.fixmatch({n}, {m})")

    @staticmethod
    def timm(
        config: str, *, interpolation: object = ("bilinear", "bicubic"), fill: Fill = 128
    ) -> "Policy":
        """Returns timm's RandAugment for a string such as "rand-m9-mstd0.5-inc1".

        timm's `create_transform` fills with the mean colour, and uses the crop's interpolation.
        """
        rows, options = dialects.timm(config)
        policy = Policy(as_operations(rows), interpolation=interpolation, fill=fill, **options)
        text = f"Policy.timm({config!r}, interpolation={interpolation!r}, fill={fill!r})"
        return _named(policy, text)

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        if form.size not in self._tables:
            self._tables[form.size] = _Table(self, form)
        table, slots = self._tables[form.size], []
        for layer in map(dice.part, range(self.n)):
            first = layer.below(len(self.operations)) * table.depth
            slots += [table.draw(layer.part(k), first + k) for k in range(table.depth)]
        return slots


class _Table:
    """A policy for one image size, as arrays that a draw can index.

    Each operation has a line for each of its variants: a magnitude, a direction and a filter.
    """

    def __init__(self, policy: Policy, form: Form) -> None:
        self._levels, self._level_std, self._form = policy.level, policy.level_std, form
        self.depth = max(map(len, policy.operations))
        padding = (Operation("Identity"),) * self.depth
        ops = [op for entry in policy.operations for op in (entry + padding)[: self.depth]]
        variants = [list(_variants(op, policy, form)) for op in ops]
        self._counts = np.array([*map(len, variants)])
        self._starts = self._counts.cumsum() - self._counts
        self._p = np.array([op.p for op in ops])
        self._has_ranges = any(op.to is not None for op in ops)
        self._has_cutouts = any(op.name == "Cutout" for op in ops)
        fields = zip(*(variant for some in variants for variant in some), strict=True)
        self._all = _Variant._make(map(np.array, fields))
        self._lines = self._at_levels(np.arange(self._counts.sum()), np.zeros(1))

    def draw(self, dice: Dice, chosen: Ints) -> Slot:
        """Returns the instructions for the chosen operations."""
        picked = self._starts[chosen] + dice.below(self._counts[chosen])
        if self._has_ranges:
            lines = self._at_levels(picked, self._draw_levels(dice))
        else:
            lines = self._lines.take(picked, 0)
        if self._has_cutouts:
            cut = np.flatnonzero(lines[:, 0] == Op.PAINT)
            box = square(dice.part(0, cut), self._form, lines[cut, 1], "randaugment")
            lines[cut, 1:5] = np.transpose(box)
        slot = Slot(lines)
        return slot if self._p.min() == 1 else slot.only_where(dice.chance(self._p[chosen]))

    def _draw_levels(self, dice: Dice) -> Reals:
        levels = self._levels
        level = dice.unit() if levels is None else np.array(levels)[dice.below(len(levels))]
        if self._level_std:
            level = level + dice.normal() * self._level_std
        return level.clip(0, 1)

    def _at_levels(self, picked: Ints, levels: Reals) -> Reals:
        these = _Variant._make(field.take(picked, 0) for field in self._all)
        way = these.span * levels * these.unit
        magnitudes = these.start + np.where(these.whole, np.trunc(way), way)
        lines, has_one = these.line, np.flatnonzero(these.column)
        lines[has_one, these.column[has_one]] = magnitudes[has_one]
        turned = np.flatnonzero(these.rotates)
        lines[turned, 3:] = np.transpose(rotation(magnitudes[turned], self._form))
        return lines


class _Variant(NamedTuple):
    """One way to apply an operation. Its magnitude is `start`, plus `span` * level * `unit`."""

    line: Any
    column: Any
    start: Any
    span: Any
    unit: Any
    whole: Any
    rotates: Any


def _variants(op: Operation, policy: Policy, form: Form) -> Iterator[_Variant]:
    kind, colour = op._kind, packed(op.fill or policy.fill)
    line = [*kind.instruction, *[0] * len(_WARP)][: len(_WARP)]
    is_warp = line[0] == Op.WARP
    if is_warp or line[0] == Op.PAINT:
        line[2 if is_warp else 5] = colour
    unit = form.size[op.name == "TranslateX"] if op.relative else 1
    filters = op.interpolation or policy.interpolation if is_warp else [None]
    directions = (1, -1) if op.signed else (1,)
    for name, magnitude, direction in product(filters, op.magnitude or [0], directions):
        start = math.trunc(magnitude * unit) if op.whole else magnitude * unit
        start = start if direction > 0 else 2 * (kind.neutral or 0) - start
        span = 0 if op.to is None else (op.to - magnitude) * direction
        with_filter = [line[0], FILTERS.index(name), *line[2:]] if name else line
        numbers = start * kind.sign, span * kind.sign, unit
        yield _Variant(
            np.array(with_filter, float), kind.column, *numbers, op.whole, op.name == "Rotate"
        )


def as_operations(rows: Sequence[dialects.Row]) -> list[Operation]:
    return [Operation(**row) for row in rows]


def _named(policy: Policy, text: str) -> Policy:
    vars(policy)["_text"] = text
    return policy


def _numbers(name: str, value: Any, low: float, high: float) -> tuple[float, ...]:
    numbers = tuple(value) if np.ndim(value) else (value,)
    return tuple(check_number(name, number, low, high) for number in numbers or [value])


def _filters(value: object) -> tuple[str, ...]:
    return tuple(map(check_filter, value if isinstance(value, list | tuple) and value else [value]))
