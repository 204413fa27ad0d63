"""Augmentation policies as data: a list of operations, and the rules for drawing from it."""

from collections.abc import Sequence
from types import ModuleType

from cifarkit._batches.transforms import policy_tables
from cifarkit._batches.transforms.arguments import Fill, check_colour, check_filters, check_numbers
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.operations import Operation, OperationTable
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.program_builder import Number, ProgramBuilder, clip, look_up
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core.arguments import check_int, check_number

MAX_LAYERS = 32


class Policy(Transform):
    """Draws `n` entries from `operations`, with replacement, and applies them in turn.

    >>> augment = T.Policy([T.Operation("Equalize"), T.Operation("Solarize", 256, 0)], level=0.3)

    Args:
        operations: each entry is an `Operation`, or a list of them that are applied in order.
        level: where in its range each magnitude lies, from 0 to 1. None draws it evenly, and a list
            is chosen from evenly.
        level_std: the standard deviation of normal noise that is added to the level.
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
        self.n = self._layers = check_int("n", n, 0, MAX_LAYERS)
        self.level = None if level is None else check_numbers("level", level, 0, 100)
        self.level_std = check_number("level_std", level_std, 0, 100)
        self.interpolation, self.fill = check_filters(interpolation), check_colour("fill", fill)
        self._tables: dict[tuple[int, int], OperationTable] = {}

    @staticmethod
    def fixmatch(n: int = 2, m: int = 10) -> "Policy":
        """Returns FixMatch-pytorch's `RandAugmentMC(n, m)`, without the cutout that ends it.

        Add `Cutout(16, fill=127, place="fixmatch")` for that.

        Args:
            n: how many operations are drawn for each image. Each is applied half of the time.
            m: from 2 to 10. Each magnitude is drawn from the levels 1 to `m` - 1, out of 10.
        """
        operations = [Operation(**row) for row in policy_tables.fixmatch(check_int("m", m, 2, 10))]
        return Policy(operations, n)._set_text(f"Policy.fixmatch({n}, {m})")

    @staticmethod
    def timm(
        config: str, *, interpolation: object = ("bilinear", "bicubic"), fill: Fill = 128
    ) -> "Policy":
        """Returns timm's RandAugment for a string such as "rand-m9-mstd0.5-inc1".

        timm's `create_transform` fills with the mean colour, and uses the crop's interpolation.

        Args:
            config: timm's configuration string, which may set m, n, p, mstd and inc.
            interpolation: the filter for geometric operations, or several to choose from at random.
            fill: the colour, from 0 to 255, of the area that such an operation uncovers.
        """
        rows, options = policy_tables.timm(config)
        operations = [Operation(**row) for row in rows]
        policy = Policy(operations, interpolation=interpolation, fill=fill, **options)
        text = f"Policy.timm({config!r}, interpolation={interpolation!r}, fill={fill!r})"
        return policy._set_text(text)

    def _table(self, rng: Rng, spec: ImageSpec) -> OperationTable:
        if spec.size not in self._tables:
            self._tables[spec.size] = self._make_table(spec, rng.math)
        return self._tables[spec.size]

    def _make_table(self, spec: ImageSpec, math: ModuleType) -> OperationTable:
        return OperationTable(self.operations, self.interpolation, self.fill, spec, math)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        table = self._table(rng, spec)
        for layer in map(rng.part, range(self._layers)):
            for k, op in enumerate(table.operations_of(out, layer.below(table.entry_count))):
                part = layer.part(k)
                variant = part.below(look_up(table.counts, op))
                level = self._draw_level(part) if table.has_ranges else 0
                with out.when(part.chance(look_up(table.probabilities, op))):
                    table.emit(out, part, op, variant, level)

    def _draw_level(self, rng: Rng) -> Number:
        levels = self.level
        level = rng.unit() if levels is None else look_up(levels, rng.below(len(levels)))
        return clip(level + rng.normal() * self.level_std if self.level_std else level, 0, 1)
