"""Writes a step's draws as torchvision makes them, word for word from torch's generator.

Where versions of torch or torchvision could disagree, as at a tie, the program gives the image up.
"""

import math
from functools import cache, reduce
from itertools import product
from typing import Self

import torch

from cifarkit._batches.transforms import portable_math
from cifarkit._batches.transforms.program import ScalarOp
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    clip,
    equal,
    look_up,
    maximum,
    rint,
    to_float32,
    where,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._speedup import machine_math

# This share of a result covers the error of a function that torch computes in float32.
_MARGIN = 2.0**-21


class TorchRng(Rng):
    math = machine_math

    def __init__(self, out: ProgramBuilder) -> None:
        self._out = out

    def part(self, number: Number) -> Self:
        return self

    def reserve(self) -> Self:
        return self

    def below(self, limit: Number) -> Number:
        return self._word() % limit  # torch.randint takes a word even if the limit is 1.

    def unit(self) -> Number:
        return self._word() % 2**24 * 2.0**-24

    def is_under(self, unit: Number, p: Number) -> Number:
        self._give_up_if(equal(unit, p := to_float32(p)))  # Some steps use "<", and some "<=".
        return unit < p

    def uniform(self, low: float, high: float) -> Number:
        value = _between(self.unit(), low, high, _is_fused())
        if to_float32(low) != to_float32(high):  # Newer versions of torch never give the upper end.
            self._give_up_if(equal(value, to_float32(high)))
        return value

    def log_uniform(self, low: float, high: float) -> Number:
        ends = torch.tensor((low, high), dtype=torch.float32, device="cpu").log().tolist()
        return portable_math.exp(self.uniform(*ends))

    def round_side(self, side: Number) -> Number:
        nearest = rint(side)
        self._give_up_if(abs(side - nearest) + side * _MARGIN >= 0.5)
        return nearest

    def normal(self) -> Number:
        return self._out.statement(ScalarOp.NEXT_NORMAL)

    def seed(self, values: Number = 0) -> Number:
        """Takes the words of `normal_` on so many values. The noise itself is not torch's."""
        # From 16 on it takes a word for each, and 16 more if the last block is not full.
        is_short = values < 16
        count = values + (1 - is_short) * 16 * (values % 16 > 0)
        for takes, draw in ((is_short * (values > 0), self.normal), (1 - is_short, self._word)):
            with self._out.when(takes):
                done, until = self._out.loop()
                last = draw()
                until(done + 1 >= count)
        return last

    def choice(self, weights: tuple[float, ...]) -> Number:
        """Follows `torch.multinomial`, which divides each weight by an exponential draw."""
        waits = [self._out.apply(lambda u: -math.log1p(-u), self._double()) for _ in weights]
        scores = [weight / wait for weight, wait in zip(weights, waits, strict=True)]
        least = reduce(maximum, scores) * (1 - _MARGIN)
        wins = [score >= least for score in scores]
        self._give_up_if(1 - equal(sum(wins), 1))
        return sum(number * win for number, win in enumerate(wins))

    def shuffle(self, count: int, kept: list[int]) -> list[Number]:
        """Follows `torch.randperm`, in which each item but the last swaps with a later one."""
        limits, orders = range(count, 1, -1), []
        for swaps in product(*map(range, limits)):
            order = list(range(count))
            for i, ahead in enumerate(swaps):
                order[i], order[i + ahead] = order[i + ahead], order[i]
            orders.append([item for item in order if item in kept])
        chosen = reduce(lambda total, limit: total * limit + self.below(limit), limits, 0)
        return [look_up(column, chosen) for column in zip(*orders, strict=True)]

    def dirichlet(self, alpha: float, count: int) -> list[Number]:
        weights = [maximum(self._gamma(float(to_float32(alpha))), 2.0**-1022) for _ in range(count)]
        total = sum(weights)
        return [clip(to_float32(weight / total), 2.0**-126, 1 - 2.0**-24) for weight in weights]

    def _gamma(self, alpha: float) -> Number:
        """Follows torch's form of Marsaglia and Tsang's method."""
        out = self._out
        boost = out.apply(lambda u: (1 - u) ** (1 / alpha), self._double()) if alpha < 1 else 1
        d = alpha + (alpha < 1) - to_float32(1 / 3)
        _, until = out.loop()
        x = self.normal()
        root = 1 + 1 / math.sqrt(9 * d) * x
        with out.when(root > 0):
            cube, log_unit = root * root * root, out.apply(math.log, 1 - self._double())
            accepted = log_unit < x * x / 2 + d * (1 - cube + out.apply(math.log, cube))
        until(where(root > 0, accepted, 0))
        return boost * d * cube

    def _word(self) -> Number:
        return self._out.statement(ScalarOp.NEXT_WORD)

    def _double(self) -> Number:
        return (self._word() % 2**21 * 2**32 + self._word()) * 2.0**-53

    def _give_up_if(self, condition: Number) -> None:
        self._out.statement(ScalarOp.FALL_BACK_IF, condition)


def _between(unit: Number, low: float, high: float, is_fused: bool) -> Number:
    way = unit * to_float32(to_float32(high) - to_float32(low))
    return to_float32((way if is_fused else to_float32(way)) + to_float32(low))


@cache
def _is_fused() -> bool:
    """Tells whether `uniform_` rounds once, as it does where torch uses AVX2 or NEON."""

    def drawn(low: float, high: float) -> Number:
        values = torch.empty(64, dtype=torch.float32, device="cpu")
        return values.uniform_(low, high, generator=torch.Generator().manual_seed(0)).tolist()

    return drawn(0.6, 1.4) == [_between(unit, 0.6, 1.4, True) for unit in drawn(0, 1)]
