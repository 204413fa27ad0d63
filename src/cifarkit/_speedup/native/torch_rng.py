"""Turns the 32-bit words of torch's RNG into random numbers, exactly as torch's functions do.

Like every `Rng`, it computes nothing itself, but adds statements to a draw program. Where versions
of torch or torchvision could disagree, as at a rounding tie, the program falls back for the image.
"""

import math
from functools import cache, reduce
from itertools import product
from typing import Any, NoReturn, Self

import torch

from cifarkit._batches.transforms import portable_math
from cifarkit._batches.transforms.program import ScalarOp
from cifarkit._batches.transforms.program_builder import (
    Number,
    ProgramBuilder,
    equal,
    look_up,
    maximum,
    rint,
    to_float32,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._speedup.core.fallback import FallBack
from cifarkit._speedup.native import machine_math

# A bound on the relative error of a function that torch computes in float32.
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
        self._fall_back_if(equal(unit, p := to_float32(p)))  # Transforms differ on "<" or "<=".
        return unit < p

    def uniform(self, low: float, high: float) -> Number:
        value = _between(self.unit(), low, high, _is_fused())
        if to_float32(low) != to_float32(high):  # Newer versions of torch never give the upper end.
            self._fall_back_if(equal(value, to_float32(high)))
        return value

    def log_uniform(self, low: float, high: float) -> Number:
        bounds = torch.tensor((low, high), dtype=torch.float32, device="cpu").log().tolist()
        return portable_math.exp(self.uniform(*bounds))

    def round_side(self, side: Number) -> Number:
        nearest = rint(side)
        self._fall_back_if(abs(side - nearest) + side * _MARGIN >= 0.5)
        return nearest

    def normal(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Falls back, since torch caches a normal draw outside the state that the kernel reads."""
        raise FallBack("it draws from a normal distribution")

    seed = dirichlet = normal  # torch makes noise and Dirichlet draws from normal numbers.

    def choice(self, weights: tuple[float, ...]) -> Number:
        """Follows `torch.multinomial`, which divides each weight by an exponential draw."""
        draws = [self._out.apply(lambda u: -math.log1p(-u), self._double()) for _ in weights]
        scores = [weight / draw for weight, draw in zip(weights, draws, strict=True)]
        threshold = reduce(maximum, scores) * (1 - _MARGIN)
        wins = [score >= threshold for score in scores]
        self._fall_back_if(1 - equal(sum(wins), 1))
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

    def _word(self) -> Number:
        return self._out.statement(ScalarOp.NEXT_WORD)

    def _double(self) -> Number:
        return (self._word() % 2**21 * 2**32 + self._word()) * 2.0**-53

    def _fall_back_if(self, condition: Number) -> None:
        self._out.statement(ScalarOp.FALL_BACK_IF, condition)


def _between(unit: Number, low: float, high: float, is_fused: bool) -> Number:
    offset = unit * to_float32(to_float32(high) - to_float32(low))
    return to_float32((offset if is_fused else to_float32(offset)) + to_float32(low))


@cache
def _is_fused() -> bool:
    """Returns whether `uniform_` rounds once, as it does where torch uses AVX2 or NEON."""

    def draw(low: float, high: float) -> Number:
        values = torch.empty(64, dtype=torch.float32, device="cpu")
        return values.uniform_(low, high, generator=torch.Generator().manual_seed(0)).tolist()

    return draw(0.6, 1.4) == [_between(unit, 0.6, 1.4, True) for unit in draw(0, 1)]
