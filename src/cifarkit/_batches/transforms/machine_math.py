"""The functions of angles in `portable_math`, with the bits that Python gives on this machine."""

import math
from collections.abc import Callable

import numpy as np

from cifarkit._batches.transforms.program_builder import Number, Value


def sin_cos(x: Number) -> tuple[Number, Number]:
    return _applied(math.sin, x), _applied(math.cos, x)


def tan(x: Number) -> Number:
    return _applied(math.tan, x)


def shears_through_degrees(slope: float) -> tuple[float, float]:
    angle = math.radians(math.degrees(math.atan(slope)))
    return math.tan(angle), math.sin(angle) / math.cos(angle)


def _applied(function: Callable[[float], float], x: Number) -> Number:
    return x.writer.apply(function, x) if type(x) is Value else np.vectorize(function, "d")(x)
