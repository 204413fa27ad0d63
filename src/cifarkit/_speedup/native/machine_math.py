"""The trigonometry of `portable_math`, but from this machine's `math`, like torchvision's."""

import math
from collections.abc import Callable

import numpy as np

from cifarkit._batches.transforms.program_builder import Number, Symbol


def sin_cos(x: Number) -> tuple[Number, Number]:
    return _apply(math.sin, x), _apply(math.cos, x)


def tan(x: Number) -> Number:
    return _apply(math.tan, x)


def shears_through_degrees(slope: float) -> tuple[float, float]:
    angle = math.radians(math.degrees(math.atan(slope)))
    return math.tan(angle), math.sin(angle) / math.cos(angle)


def _apply(function: Callable[[float], float], x: Number) -> Number:
    return x.builder.apply(function, x) if type(x) is Symbol else np.vectorize(function, "d")(x)
