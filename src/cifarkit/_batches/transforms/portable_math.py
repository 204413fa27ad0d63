"""Transcendental functions that give the same bits on every machine.

Those of NumPy and of the C library differ between processors in the last bit, and one bit can move
a crop by a pixel. These use only the operations that IEEE 754 defines exactly. They take a
program's values, as well as numbers and arrays.
"""

import math
from decimal import Decimal, localcontext
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from cifarkit._batches.transforms.instructions import Float64Array
from cifarkit._batches.transforms.program_builder import (
    Number,
    clip,
    equal,
    exponent,
    ldexp,
    look_up,
    rint,
    where,
)

RADIANS = math.pi / 180  # In one degree.
MAX_RADIANS = 15  # The domain of `sin_cos`: two turns of rotation, and a quarter of shear.

_LN2 = 0.6931471805599453
_EXP_SERIES = [1 / math.factorial(k) for k in range(11)]
_KNOTS = 64  # Tabulated angles in each radian.


def exp(x: Number) -> Number:
    """Returns e ** x, to about 13 digits."""
    x = clip(x, -750, 700)
    twos = rint(x * (1 / _LN2))
    series = _polynomial(x - twos * _LN2, _EXP_SERIES)
    return ldexp(series, twos)


def log(x: Number) -> Number:
    """Returns the natural logarithm of positive numbers, to about 14 decimals."""
    twos = exponent(x)
    fraction = ldexp(x, -twos)
    z = (fraction - 1) / (fraction + 1)
    return 2 * z * _polynomial(z * z, [1 / (2 * k + 1) for k in range(15)]) + twos * _LN2


def sin_cos(x: Number) -> tuple[Number, Number]:
    """Returns the sine and the cosine, almost always rounded correctly, as glibc's are.

    The last bit matters at angles such as 45 degrees, where pixels fall exactly between two others.
    """
    (sin, sin_rest), (cos, cos_rest) = _precise_sin_cos(x)
    return sin + sin_rest, cos + cos_rest


def tan(x: Number) -> Number:
    """Returns the tangent, rounded as `sin_cos`'s results are."""
    (sin, sin_rest), (cos, cos_rest) = (_exact_sum(*pair) for pair in _precise_sin_cos(x))
    product, error = _exact_product(sin / cos, cos)
    return sin / cos + (sin - product - error + sin_rest - sin / cos * cos_rest) / cos


def round_to_15_decimals(x: Number) -> Number:
    """Returns Python's `round(x, 15)`, which NumPy's misses where x * 1e15 rounds to a half."""
    scaled, error = _exact_product(x, 1e15)
    nudge = where(error > 0, 0.5, where(error < 0, -0.5, 0))
    return rint(scaled + equal(scaled % 1, 0.5) * nudge) / 1e15


@lru_cache(4096)
def shears_through_degrees(slope: float) -> tuple[float, float]:
    """Returns the x and the y shear that torchvision's policies make of this slope.

    They pass it on as an angle in degrees, which changes its last bits.
    """
    with localcontext(prec=40):
        guess = Decimal(math.atan(slope))
        sin, cos = _decimal_sin_cos(guess)
        angle = float(
            guess + (Decimal(slope) * cos - sin) * cos
        )  # Newton's step corrects the guess.
        sin, cos = _decimal_sin_cos(Decimal(angle * (180 / math.pi) * RADIANS))
        return float(sin / cos), float(sin) / float(cos)


@cache
def normal_quantiles() -> NDArray[np.float32]:
    """Returns 65,536 equally likely values of the standard normal distribution.

    None lies near the middle of two float32 numbers, so the library's last bits do not show.
    """
    from statistics import NormalDist

    upper = np.array([*map(NormalDist().inv_cdf, (np.arange(2**15, 2**16) + 0.5) / 2**16)])
    return np.concatenate([-upper[::-1], upper]).astype(np.float32)


def _precise_sin_cos(x: Number) -> list[tuple[Number, Number]]:
    """Returns the sine and the cosine, each as a sum of two numbers, from the nearest knot's."""
    knots = rint(x * _KNOTS)
    h = x - knots / _KNOTS
    sin, sin_rest, cos, cos_rest = (look_up(row, knots + MAX_RADIANS * _KNOTS) for row in _table())
    cos_h = h * h * _polynomial(h * h, [-1 / 2, 1 / 24, -1 / 720])  # This lacks its first term, 1.
    sin_h = h * h * h * _polynomial(h * h, [-1 / 6, 1 / 120, -1 / 5040])  # This lacks h.
    results = []
    for value, rest, slope, slope_rest in (
        (sin, sin_rest, cos, cos_rest),
        (cos, cos_rest, -sin, -sin_rest),
    ):
        step, step_error = _exact_product(slope, h)
        total, error = _exact_sum(value, step)
        small = error + step_error + rest + slope_rest * h + slope * sin_h + value * cos_h
        results.append((total, small))
    return results


def _exact_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """Returns a + b, and the error of that rounding."""
    total = a + b
    added = total - a
    return total, (a - (total - added)) + (b - added)


def _polynomial(x: Number, coefficients: list[float]) -> Number:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def _exact_product(a: Number, b: Number) -> tuple[Number, Number]:
    """Returns a * b, and the error of that rounding, by Dekker's splitting into halves."""
    a_head, b_head = (each * (2**27 + 1) - (each * (2**27 + 1) - each) for each in (a, b))
    a_tail, b_tail, product = a - a_head, b - b_head, a * b
    return product, a_head * b_head - product + a_head * b_tail + a_tail * b_head + a_tail * b_tail


def _decimal_sin_cos(x: Decimal) -> tuple[Decimal, Decimal]:
    sums, term = [Decimal(0)] * 4, Decimal(1)
    for k in range(36):
        sums[k % 4] += term
        term = term * x / (k + 1)
    return sums[1] - sums[3], sums[0] - sums[2]


@cache
def _table() -> Float64Array:
    """Returns each knot's sine and cosine, each with what rounding left out of it, lowest first."""
    knots = []
    with localcontext(prec=40):
        step_sin, step_cos = _decimal_sin_cos(Decimal(1) / _KNOTS)
        sin, cos = Decimal(0), Decimal(1)
        for _ in range(MAX_RADIANS * _KNOTS + 1):
            knots.append([float(x) for y in (sin, cos) for x in (y, y - Decimal(float(y)))])
            sin, cos = sin * step_cos + cos * step_sin, cos * step_cos - sin * step_sin
    table = np.array(knots)
    return np.concatenate([table[:0:-1] * [-1, -1, 1, 1], table]).T.copy()
