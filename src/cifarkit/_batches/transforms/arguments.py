"""Checks the arguments that transforms share, and gives each in one canonical form."""

from collections.abc import Sequence
from enum import Enum, StrEnum
from typing import Any

import numpy as np

from cifarkit._batches.transforms.instructions import FILTERS, MAX_SIDE
from cifarkit._core.arguments import check_int, check_number

Colour = tuple[int, int, int]
Range = tuple[float, float]
Fill = float | Sequence[float] | None  # A colour, as the user may write it.

MAX_FACTOR = 1000  # Past 255, a larger factor changes nothing.

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


class InterpolationMode(StrEnum):
    """The filters that cifarkit has. Their names, and torchvision's or Pillow's, work too."""

    __module__ = "cifarkit.transforms"

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


def check_filter(value: object) -> str:
    name = value.value if isinstance(value, Enum) else value
    name = _PILLOW_FILTERS.get(name) if type(name) is int else name
    name = "nearest" if name == "nearest-exact" else name  # On a PIL image, they are the same.
    if name not in FILTERS:
        raise ValueError(f"interpolation must be 'nearest', 'bilinear' or 'bicubic', not {value!r}")
    return str(name)


def check_probability(value: object) -> float:
    return check_number("p", value, 0, 1)


def as_tuple(name: str, value: object, *lengths: int) -> tuple[Any, ...]:
    """Returns a tuple of one of these lengths. A lone number counts as a tuple of one."""
    value = value.tolist() if hasattr(value, "tolist") else value  # It is an array or a tensor.
    values = list(value) if isinstance(value, tuple | list) else [value]
    if len(values) not in lengths:
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must have {counts} numbers, not {value!r}")
    return tuple(each.tolist() if hasattr(each, "tolist") else each for each in values)


def broadcast(name: str, value: object, *lengths: int) -> tuple[Any, ...]:
    """Works like `as_tuple`, and then repeats the numbers up to the greatest of these lengths."""
    values = as_tuple(name, value, *lengths)
    return values * (max(lengths) // len(values))


def check_size(name: str, value: object) -> tuple[int, int]:
    """Returns two sides, given one or both."""
    first, second = (check_int(name, side, 1, MAX_SIDE) for side in broadcast(name, value, 1, 2))
    return first, second


def check_range(name: str, value: object, low: float, high: float) -> Range:
    first, last = (check_number(name, each, low, high) for each in as_tuple(name, value, 2))
    if first > last:
        raise ValueError(f"{name} must be (lowest, highest), not {value!r}")
    return first, last


def check_signed_range(name: str, value: object, limit: float) -> Range:
    """Returns a range, given that or one number x for (-x, x)."""
    if len(values := as_tuple(name, value, 1, 2)) == 1:
        reach = check_number(name, values[0], 0, limit)
        return 0 - reach, reach
    return check_range(name, value, -limit, limit)


def check_colour(name: str, value: object) -> Colour:
    """Returns three uint8 values, given one or three. None is black, and a fraction is cut off."""
    values = broadcast(name, 0 if value is None else value, 1, 3)
    red, green, blue = (int(check_number(name, each, 0, 255)) for each in values)
    if any(0 < each < 1 for each in values):
        raise ValueError(
            f"{name} must be on the scale of 0 to 255, not {value!r}: multiply it by 255, and put "
            "the transform before any ToTensor"
        )
    return red, green, blue


def check_numbers(name: str, value: Any, low: float, high: float) -> tuple[float, ...]:
    numbers = tuple(value) if np.ndim(value) else (value,)
    return tuple(check_number(name, number, low, high) for number in numbers or [value])


def check_filters(value: object) -> tuple[str, ...]:
    return tuple(map(check_filter, value if isinstance(value, list | tuple) and value else [value]))
