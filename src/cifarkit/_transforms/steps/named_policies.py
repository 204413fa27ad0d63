"""torchvision's four policies, with its arguments and the magnitudes of its v1."""

from abc import abstractmethod
from enum import Enum, StrEnum

import numpy as np

from cifarkit._core.arguments import check_bool, check_int, check_number, one_of
from cifarkit._transforms import dialects
from cifarkit._transforms.arguments import check_colour, check_filter
from cifarkit._transforms.dialects import Row
from cifarkit._transforms.dice import Dice
from cifarkit._transforms.instructions import Op, Slot, encode
from cifarkit._transforms.step import Form
from cifarkit._transforms.steps.geometry import Fill
from cifarkit._transforms.steps.policy import MAX_LAYERS, Operation, Policy, as_operations

_MAX_BINS = 1000


class AutoAugmentPolicy(StrEnum):
    """The sets that AutoAugment has a policy for. The name alone will do too."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class _SizedPolicy(Policy):
    """A policy whose magnitudes can depend on the size of the image."""

    def __init__(self, interpolation: object, fill: Fill) -> None:
        self.interpolation = check_filter(interpolation)  # type: ignore[assignment]
        self.fill = check_colour("fill", fill)
        self._by_size: dict[tuple[int, int], Policy] = {}

    @abstractmethod
    def _entries(self, form: Form) -> tuple[list[list[Operation]], int]:
        """Returns the policy's entries, and how many of them an image gets."""

    def _at(self, form: Form) -> Policy:
        if form.size not in self._by_size:
            entries, n = self._entries(form)
            policy = Policy(entries, n, interpolation=self.interpolation, fill=self.fill)
            self._by_size[form.size] = policy
        return self._by_size[form.size]

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        return self._at(form)._draw(dice, form)


class AutoAugment(_SizedPolicy):
    """Applies one of 25 pairs of operations that were searched for (arXiv 1805.09501)."""

    def __init__(
        self, policy: object = "imagenet", interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        name = policy.value if isinstance(policy, Enum) else policy
        self.policy = str(one_of("policy", name, list(dialects.AUTOAUGMENT)))
        super().__init__(interpolation, fill)

    def _entries(self, form: Form) -> tuple[list[list[Operation]], int]:
        rows = _usual_rows(10, form) | {"Invert": {"name": "Invert"}}

        def operation(name: str, tenths: str, level: str = "0") -> Operation:
            return Operation(**_binned(rows[name], int(level)), p=int(tenths) / 10)

        pairs = dialects.AUTOAUGMENT[self.policy].split(",")
        return [[operation(*each.split()) for each in pair.split("+")] for pair in pairs], 1


class RandAugment(_SizedPolicy):
    """Applies `num_ops` of 14 operations, all at one magnitude (arXiv 1909.13719)."""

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
        super().__init__(interpolation, fill)

    def _entries(self, form: Form) -> tuple[list[list[Operation]], int]:
        rows = _usual_rows(self.num_magnitude_bins, form).values()
        return _each_alone([_binned(row, self.magnitude) for row in rows]), self.num_ops


class TrivialAugmentWide(_SizedPolicy):
    """Applies one of 14 operations, at any magnitude of a wide range (arXiv 2103.10158)."""

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        self.num_magnitude_bins = check_int("num_magnitude_bins", num_magnitude_bins, 2, _MAX_BINS)
        super().__init__(interpolation, fill)

    def _entries(self, form: Form) -> tuple[list[list[Operation]], int]:
        bins = self.num_magnitude_bins
        rows = dialects.torchvision(
            bins, shear=0.99, translate=(32, 32), rotate=135, enhance=0.99, bits=(8, 2)
        )
        return _each_alone([*rows.values()]), 1


class AugMix(_SizedPolicy):
    """Blends the image with `mixture_width` chains of operations on it (arXiv 1912.02781).

    The chains use Pillow's operations. torchvision's use its tensor ones, which give other bytes.

    Args:
        chain_depth: the operations in a chain. 0 or less draws 1, 2 or 3.
        all_ops: False leaves out brightness, colour, contrast and sharpness.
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
        super().__init__(interpolation, fill)

    def _entries(self, form: Form) -> tuple[list[list[Operation]], int]:
        translate = form.width / 3, form.height / 3
        rows = dialects.torchvision(
            10, shear=0.3, translate=translate, rotate=30, enhance=0.9, bits=(4, 0)
        )
        unused = ("Identity", *(() if self.all_ops else dialects.ENHANCERS))
        mild = slice(self.severity)
        return _each_alone([_binned(row, mild) for n, row in rows.items() if n not in unused]), 1

    def _draw(self, dice: Dice, form: Form) -> list[Slot]:
        count, policy = len(dice), self.policy or self._at(form)
        own, others = dice.dirichlet(self.alpha, 2).astype(np.float32)
        weights = dice.dirichlet(self.alpha, self.mixture_width).astype(np.float32) * others
        slots = [encode(count, Op.SUM_START, own)]
        is_fixed = self.chain_depth > 0
        for number, weight in enumerate(weights):
            chain = dice.part(number)
            depth = self.chain_depth if is_fixed else 1 + chain.below(3)
            for link in range(self.chain_depth if is_fixed else 3):
                slots += [s.only_where(link < depth) for s in policy._draw(chain.part(link), form)]
            slots.append(encode(count, Op.SUM_ADD, weight))
        return [*slots, encode(count, Op.SUM_END)]


def _usual_rows(bins: int, form: Form) -> dict[str, Row]:
    translate = 150 / 331 * form.width, 150 / 331 * form.height
    return dialects.torchvision(
        bins, shear=0.3, translate=translate, rotate=30, enhance=0.9, bits=(8, 4)
    )


def _binned(row: Row, bins: int | slice) -> Row:
    return row | {"magnitude": row["magnitude"][bins]} if "magnitude" in row else row


def _each_alone(rows: list[Row]) -> list[list[Operation]]:
    return [[operation] for operation in as_operations(rows)]
