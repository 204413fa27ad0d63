"""torchvision's four policies, with its arguments and the magnitudes of its v1."""

from enum import Enum, StrEnum
from types import ModuleType

from cifarkit._batches.transforms import policy_tables
from cifarkit._batches.transforms.arguments import Fill, check_colour, check_filter
from cifarkit._batches.transforms.builtin.operations import Operation, OperationTable
from cifarkit._batches.transforms.builtin.policy import MAX_LAYERS, Policy
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.policy_tables import Space, arguments_of
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    equal,
    look_up,
    to_float32,
    where,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.torchvision_table import Api
from cifarkit._core.arguments import check_bool, check_int, check_number, one_of

_MAX_BINS = 1000


class AutoAugmentPolicy(StrEnum):
    """The datasets that AutoAugment has a policy for. Their names work too."""

    __module__ = "cifarkit.transforms"

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class _SizedPolicy(Policy):
    """A policy whose magnitudes can depend on the size of the image."""

    _magnitudes = slice(None)  # Which of each operation's `bins` magnitudes it chooses from.

    def __init__(self, interpolation: object, fill: Fill, bins: int, layers: int = 1) -> None:
        self.interpolation = check_filter(interpolation)  # type: ignore[assignment]
        self.fill = check_colour("fill", fill)
        self._bins, self._layers, self._tables = bins, layers, {}

    def _space(self, spec: ImageSpec) -> Space:
        translate = 150 / 331 * spec.width, 150 / 331 * spec.height
        return policy_tables.torchvision_space(self._bins, translate)

    def _original_space(self, spec: ImageSpec) -> Space:
        """Reads the magnitudes from torchvision's object. Their last bits vary by processor."""
        if self._api is Api.V1:
            size = () if isinstance(self, TrivialAugmentWide) else (spec.size,)
            space = self._original._augmentation_space(self._bins, *size)
            return {name: (x.tolist() if x.ndim else None, s) for name, (x, s) in space.items()}
        space = {}
        for name, (make, signed) in self._original._AUGMENTATION_SPACE.items():
            made, scale = make(self._bins, *spec.size), 255 if name == "Solarize" else 1
            space[name] = None if made is None else [scale * x for x in made.tolist()], signed
        return space

    def _entries(self, space: Space, math: ModuleType) -> list[list[Operation]]:
        return [[Operation(**arguments_of(space, name, self._magnitudes, math))] for name in space]

    def _make_table(self, spec: ImageSpec, math: ModuleType) -> OperationTable:
        space = self._original_space(spec) if self._api else self._space(spec)
        entries = self._entries(space, math)
        return OperationTable(entries, [str(self.interpolation)], self.fill, spec, math)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        if not self._api:
            super()._draw(out, rng, spec)
            return
        table = self._table(rng, spec)
        for _ in range(self._layers):
            self._draw_as_torchvision(out, rng, table, rng.below(table.entry_count))

    def _draw_as_torchvision(
        self, out: ProgramBuilder, rng: Rng, table: OperationTable, entry: Number
    ) -> None:
        """Draws a magnitude and then a sign. A loader draws both at once, as one variant."""
        for op in table.operations_of(out, entry):
            variant = 0
            if isinstance(self, TrivialAugmentWide):
                bins = look_up([len(each.magnitude or ()) for each in table.operations], op)
                with out.when(bins):
                    drawn = rng.below(bins)
                variant = where(bins, drawn, 0)
            table.emit(out, rng, op, self._with_sign(out, rng, table, op, variant))

    def _with_sign(
        self, out: ProgramBuilder, rng: Rng, table: OperationTable, op: Number, variant: Number
    ) -> Number:
        with out.when(signed := look_up([each.signed for each in table.operations], op)):
            is_negative = rng.below(2) if self._api is Api.V1 else rng.chance(0.5)
        return where(signed, 2 * variant + is_negative, variant)


class AutoAugment(_SizedPolicy):
    """Applies one of 25 pairs of operations that were searched for (arXiv 1805.09501).

    >>> augment = T.AutoAugment("cifar10")

    Args:
        policy: the dataset that they were found for: "imagenet", "cifar10" or "svhn".
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: the colour of what is uncovered, from 0 to 255.
    """

    def __init__(
        self, policy: object = "imagenet", interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        name = policy.value if isinstance(policy, Enum) else policy
        self.policy = str(one_of("policy", name, list(policy_tables.AUTOAUGMENT)))
        super().__init__(interpolation, fill, bins=10)

    def _space(self, spec: ImageSpec) -> Space:
        return super()._space(spec) | {"Invert": (None, False)}

    def _entries(self, space: Space, math: ModuleType) -> list[list[Operation]]:
        def operation(name: str, p: float, level: int | None) -> Operation:
            return Operation(**arguments_of(space, name, _one_bin(level or 0), math), p=p)

        key = "policies" if self._api is Api.V1 else "_policies"
        pairs = self._original_argument(key, policy_tables.sub_policies(self.policy))
        return [[operation(*first), operation(*second)] for first, second in pairs]

    def _draw_as_torchvision(
        self, out: ProgramBuilder, rng: Rng, table: OperationTable, entry: Number
    ) -> None:
        """v1 draws both coins and both signs at once, and v2 each only when it is needed."""
        if self._api is Api.V1:
            units, signs = [rng.unit() for _ in range(2)], [rng.below(2) for _ in range(2)]
        for k, op in enumerate(table.operations_of(out, entry)):
            p = look_up(table.probabilities, op)
            with out.when(rng.is_under(units[k] if self._api is Api.V1 else rng.unit(), p)):
                if self._api is Api.V1:
                    variant = (look_up(table.counts, op) - 1) * equal(signs[k], 0)
                else:
                    variant = self._with_sign(out, rng, table, op, 0)
                table.emit(out, rng, op, variant)


class RandAugment(_SizedPolicy):
    """Applies `num_ops` of 14 operations, all at one magnitude (arXiv 1909.13719).

    >>> augment = T.RandAugment(2, 14)

    Args:
        magnitude: the strength, from 0 to `num_magnitude_bins` - 1.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: the colour of what is uncovered, from 0 to 255.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: object = "nearest",
        fill: Fill = None,
    ) -> None:
        self.num_ops = check_int("num_ops", num_ops, 0, MAX_LAYERS)
        self.num_magnitude_bins = check_int("num_magnitude_bins", num_magnitude_bins, 2, _MAX_BINS)
        self.magnitude = check_int("magnitude", magnitude, 0, self.num_magnitude_bins - 1)
        super().__init__(interpolation, fill, self.num_magnitude_bins, self.num_ops)
        self._magnitudes = _one_bin(self.magnitude)


class TrivialAugmentWide(_SizedPolicy):
    """Applies one of 14 operations, at any magnitude of a wide range (arXiv 2103.10158).

    >>> augment = T.TrivialAugmentWide()

    Args:
        num_magnitude_bins: the number of evenly spaced magnitudes to choose from.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: the colour of what is uncovered, from 0 to 255.
    """

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        self.num_magnitude_bins = check_int("num_magnitude_bins", num_magnitude_bins, 2, _MAX_BINS)
        super().__init__(interpolation, fill, self.num_magnitude_bins)

    def _space(self, spec: ImageSpec) -> Space:
        return policy_tables.torchvision_space(
            self._bins, shear=0.99, translate=(32, 32), rotate=135, enhance=0.99, bits=(8, 2)
        )


class AugMix(_SizedPolicy):
    """Blends the image with `mixture_width` chains of operations on it (arXiv 1912.02781).

    The chains use Pillow's operations. torchvision's use its tensor code, whose pixels differ.

    >>> augment = T.AugMix(severity=5)

    Args:
        severity: the highest magnitude, from 1 to 10.
        chain_depth: the operations in a chain. 0 or less draws 1, 2 or 3.
        alpha: the parameter of the Beta and Dirichlet distributions of the blend's weights.
        all_ops: False leaves out brightness, colour, contrast and sharpness.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: the colour of what is uncovered, from 0 to 255.
        policy: a `Policy` to use for each link of a chain, in place of torchvision's operations.
    """

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: object = "bilinear",
        fill: Fill = None,
        *,
        policy: Policy | None = None,
    ) -> None:
        self.severity = check_int("severity", severity, 1, 10)
        self.mixture_width = check_int("mixture_width", mixture_width, 1, MAX_LAYERS)
        self.chain_depth = check_int("chain_depth", chain_depth, -1, MAX_LAYERS)
        self.alpha = check_number("alpha", alpha, 1e-6, 1e6)
        self.all_ops = check_bool("all_ops", all_ops)
        if isinstance(policy, AugMix) or not isinstance(policy, Policy | None):
            raise ValueError(f"policy must be None or a Policy, not {policy!r}")
        self.policy = policy
        super().__init__(interpolation, fill, bins=10)
        self._magnitudes = slice(self.severity)

    def _space(self, spec: ImageSpec) -> Space:
        translate = spec.width / 3, spec.height / 3
        space = policy_tables.torchvision_space(self._bins, translate, bits=(4, 0))
        unused = ("Identity", *(() if self.all_ops else policy_tables.ENHANCERS))
        return {name: each for name, each in space.items() if name not in unused}

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        draw_link = self.policy._draw if self.policy else super()._draw
        own, others = map(to_float32, rng.dirichlet(self.alpha, 2))
        weights = rng.dirichlet(self.alpha, self.mixture_width)
        out.emit(Op.SUM_START, own)
        is_fixed = self.chain_depth > 0
        for number, weight in enumerate(weights):
            chain = rng.part(number)
            depth = self.chain_depth if is_fixed else 1 + chain.below(3)
            for link in range(self.chain_depth if is_fixed else 3):
                with out.when(link < depth):
                    draw_link(out, chain.part(link), spec)
            out.emit(Op.SUM_ADD, to_float32(to_float32(weight) * others))
        out.emit(Op.SUM_END)


def _one_bin(number: int) -> slice:
    return slice(number, number + 1)
