"""Speeds up `np.clip` of a Python number, which takes half the time of the usual Cutout class.

`np.clip` itself has to stay, since Numba, torch.compile and array classes know it by its identity.
So this replaces the private helper that it calls for an object with no `clip` method. Arrays never
get there.
"""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from cifarkit._speedup.calls.call import UNKNOWN_ARGUMENTS, Arguments, NativeCall
from cifarkit._speedup.core.patching import Function, Patch, replace

_NUMBERS = {int, float}
_LIMIT = 2**31  # NumPy's default integer holds any smaller number, on every platform.


def patches(_torchvision: ModuleType) -> Iterator[Patch]:
    call = NativeCall("numpy.clip", "clip".__eq__, 1, _clip, _examples, _observe)
    package = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    if module := sys.modules.get(f"{package}.fromnumeric"):
        yield from replace(module, "_wrapit", call.replacement_for)


def _clip(obj: Any, method: str, *args: Any, **kwds: Any) -> np.int_ | np.float64 | str:
    if len(args) != 2 or kwds.pop("out", None) is not None or kwds:
        return UNKNOWN_ARGUMENTS
    low, high = args
    kinds = {type(obj), type(low), type(high)}
    if not (kinds <= _NUMBERS and -_LIMIT < obj < _LIMIT and -_LIMIT < low < high < _LIMIT):
        return UNKNOWN_ARGUMENTS
    clipped = low if obj < low else high if obj > high else obj
    if float not in kinds:
        return np.int_(clipped)
    return np.float64(clipped) if obj else "NumPy's versions disagree about the sign of a zero"


def _examples() -> Iterator[Arguments]:
    return ((number, "clip", 0, high) for number in (-3, 5, 7.5, 40) for high in (32, 6.5))


def _observe(function: Function, arguments: Arguments, keywords: dict[str, Any]) -> object:
    result = function(*arguments, **keywords)
    return result if type(result) is str else (type(result), result)
