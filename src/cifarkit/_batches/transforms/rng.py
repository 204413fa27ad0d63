"""Defines the RNG that transforms draw from. Its methods write statements of a draw program."""

from copy import copy
from functools import reduce
from itertools import accumulate, permutations
from types import ModuleType
from typing import Protocol, Self

from cifarkit._batches.transforms import portable_math
from cifarkit._batches.transforms.program import Input, ScalarOp
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    compute,
    look_up,
    maximum,
    rint,
    to_float32,
)
from cifarkit._core.hashing import Purpose


class Rng(Protocol):
    """A source of random numbers: `CounterRng` for a loader, or `TorchRng` to match torchvision.

    `TorchRng` is sequential, so a transform must draw in torchvision's order. `CounterRng` hashes
    the sample with the number of the call, so a draw that is skipped changes no other.
    """

    math: ModuleType  # `portable_math` or `machine_math`, for angles.

    def part(self, number: Number) -> Self:
        """Returns an independent RNG for a part of the transform, such as one attempt."""

    def reserve(self) -> Self:
        """Returns an RNG for one later draw, which counts as if it were made now."""

    def below(self, limit: Number) -> Number:
        """Returns an integer from 0 to `limit` - 1."""

    def unit(self) -> Number:
        """Returns a number from 0 up to, but not including, 1."""

    def is_under(self, unit: Number, p: Number) -> Number:
        """Compares a draw from `unit` with a probability."""

    def chance(self, p: Number) -> Number:
        return self.is_under(self.unit(), p)

    def uniform(self, low: float, high: float) -> Number:
        """Returns a float32 number between the two."""

    def log_uniform(self, low: float, high: float) -> Number: ...

    def round_side(self, side: Number) -> Number:
        """Rounds a box's side length, computed from `log_uniform`, to the nearest integer."""

    def normal(self) -> Number: ...

    def seed(self) -> Number:
        """Returns a 53-bit integer, from which a kernel makes noise."""

    def choice(self, weights: tuple[float, ...]) -> Number:
        """Returns the index of one of the weights."""

    def shuffle(self, count: int, kept: list[int]) -> list[Number]:
        """Returns `kept` in the order that they have in a shuffle of `range(count)`."""

    def dirichlet(self, alpha: float, count: int) -> list[Number]:
        """Returns weights that add up to 1. With two, each is Beta(alpha, alpha)."""


class CounterRng(Rng):
    """Draws by scheme 2, which docs/repeating.md specifies. `path` names the transform."""

    math = portable_math

    def __init__(self, out: ProgramBuilder, *path: int) -> None:
        self._out, self._calls = out, 0
        self._key = key_of(out, out.input(Input.EPOCH), Purpose.TRANSFORM, *path)

    def part(self, number: Number) -> Self:
        part = copy(self)
        part._key, part._calls = _absorb(self._key, number), 0
        return part

    def reserve(self) -> Self:
        reserved = copy(self)
        self._calls += 1
        return reserved

    def below(self, limit: Number) -> Number:
        return compute(ScalarOp.BELOW, self._next()._key, self._out.input(Input.PLACE), limit)

    def seed(self) -> Number:
        return compute(ScalarOp.BITS, self._next()._key, self._out.input(Input.PLACE))

    def unit(self) -> Number:
        return self.seed() * 2.0**-53

    def is_under(self, unit: Number, p: Number) -> Number:
        return unit < p

    def chance(self, p: Number) -> Number:
        rng = self.reserve()
        return 1 if p == 1 else rng.seed() < p * 2.0**53

    def uniform(self, low: float, high: float) -> Number:
        rng = self.reserve()
        return to_float32(low if low == high else rng.unit() * (high - low) + low)

    def log_uniform(self, low: float, high: float) -> Number:
        return portable_math.exp(self.uniform(portable_math.log(low), portable_math.log(high)))

    def round_side(self, side: Number) -> Number:
        return rint(side)

    def normal(self) -> Number:
        return look_up(portable_math.normal_quantiles(), self.below(2**16))

    def choice(self, weights: tuple[float, ...]) -> Number:
        *ends, total = accumulate(weights)
        unit = self.unit()
        return sum(end / total <= unit for end in ends)

    def shuffle(self, count: int, kept: list[int]) -> list[Number]:
        orders = list(permutations(kept))
        chosen = self.below(len(orders))
        return [look_up(column, chosen) for column in zip(*orders, strict=True)]

    def dirichlet(self, alpha: float, count: int) -> list[Number]:
        rng = self._next()
        logs = [rng.part(k)._log_gamma(alpha) for k in range(count)]
        highest = reduce(maximum, logs)
        weights = [portable_math.exp(log - highest) for log in logs]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _next(self) -> Self:
        """Returns the next call's RNG. Its number is negative, and so never that of a `part`."""
        self._calls += 1
        return self.part(-1 - self._calls)

    def _log_gamma(self, alpha: float) -> Number:
        """Returns the logarithm of a Gamma(alpha) draw, by Marsaglia and Tsang's method.

        For a small alpha, the draws themselves could all round to 0.
        """
        log, d = portable_math.log, alpha + 2 / 3
        boost = log(1 - self.unit()) / alpha  # This turns Gamma(alpha + 1) into Gamma(alpha).
        attempt, until = self._out.loop()
        rng = self.part(attempt)
        x = rng.normal()
        root = maximum(1 + x / compute(ScalarOp.SQRT, 9 * d), 1e-50)
        log_cube = 3 * log(root)
        until(log(1 - rng.unit()) < x * x / 2 + d * (1 - root * root * root + log_cube))
        return boost + log_cube


def key_of(out: ProgramBuilder, epoch: Number, *fields: int) -> Number:
    """Returns the hash of the seed, the epoch (as a 64-bit word) and these further fields."""
    seeded = compute(ScalarOp.ABSORB, 0, out.input(Input.SEED))
    return reduce(_absorb, fields, compute(ScalarOp.ABSORB, seeded, epoch))


def _absorb(key: Number, field: Number) -> Number:
    return compute(ScalarOp.ABSORB, key, key.builder.statement(ScalarOp.AS_WORD, field))
