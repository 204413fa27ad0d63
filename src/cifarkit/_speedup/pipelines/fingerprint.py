"""Identifies a pipeline by value, so that cifarkit never has to keep the user's objects.

For each image, `fingerprint(transforms, start, READERS, key)` hashes:

- the classes of all the transforms, which give the report its names;
- every attribute of the transforms from `start` on, up to the first whose class is never native;
- the key of the input.

So an edit gives another hash, and equal pipelines share what was prepared. An object that the hash
cannot read, such as a function or a large tensor, is *opaque*. The hash is then negative, and the
transform that holds it is never native. But of a transform inside a container that is never native
itself, only the class counts. The hashing is in kernels/native/fingerprint.c.
"""

import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision import transforms as v1

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.base import TRANSFORMS
from cifarkit._batches.transforms.torchvision_table import TABLE

_MAX_NUMBERS = 16  # A mean has three. A larger array or tensor is opaque.
_OPAQUE = object()
# The attributes of an `nn.Module` that cannot change what a transform returns.
_IGNORED = {name for name in vars(nn.Module()) if "hooks" in name or "persistent" in name} - {
    "_forward_hooks",
    "_forward_pre_hooks",
}

fingerprint: Callable[[Sequence[Any], int, dict[type, Any], object], int]
if cpu.IN_USE == "numpy":
    fingerprint = NotImplemented  # The switch is then off, so nothing calls it.
else:
    from cifarkit._batches.kernels._native import fingerprint


def _read_array(array: Any) -> object:
    is_readable = array.size <= _MAX_NUMBERS and not array.dtype.hasobject
    return [array.dtype.str, *array.shape, array.tobytes()] if is_readable else _OPAQUE


def _read_tensor(tensor: torch.Tensor) -> object:
    is_plain = tensor.is_cpu and tensor.layout is torch.strided and not tensor.requires_grad
    return (
        [tensor.dtype, tensor.tolist()] if is_plain and tensor.numel() <= _MAX_NUMBERS else _OPAQUE
    )


# How to read the types that fingerprint.c does not know: None for a constant, True for an object
# whose attributes count, or a function that returns the content. It has the ignored names too.
READERS: dict[Any, Any] = {
    **dict.fromkeys(_IGNORED),
    **dict.fromkeys((torch.dtype, v1.InterpolationMode, v1.AutoAugmentPolicy, Image.Resampling)),
    **dict.fromkeys((np.ndarray, *np.sctypeDict.values()), _read_array),
    **dict.fromkeys((torch.Tensor, nn.Parameter), _read_tensor),
    range: lambda numbers: [numbers.start, numbers.stop, numbers.step],
    nn.ModuleList: vars,
}
_registered_modules: set[str] = set()


def register_classes() -> None:
    """Adds the classes that can be native. Those of v2 exist only once the script imports it."""
    for module_name in ("torchvision.transforms", "torchvision.transforms.v2"):
        if module_name not in _registered_modules and (module := sys.modules.get(module_name)):
            for name, facts in TABLE.items():
                kind = vars(module).get(name)
                is_known = name in TRANSFORMS or facts.is_conversion or name == "Grayscale"
                if is_known and not facts.inexact_because and is_torchvision_class(kind):
                    READERS[kind] = True
            _registered_modules.add(module_name)


def is_torchvision_class(kind: object) -> bool:
    return isinstance(kind, type) and kind.__module__.startswith("torchvision.")


def can_be_native(transform: object) -> bool:
    """Returns whether transforms of exactly this class can be native."""
    return READERS.get(type(transform)) is True


def is_opaque(value: object) -> bool:
    """Returns whether the value is, or holds, something that a fingerprint cannot read."""
    holder = _Holder()
    holder.value = value
    return fingerprint([holder], 0, {**READERS, _Holder: True}, None) < 0


class _Holder:
    value: object


def name_of(transform: object) -> str:
    return transform.__name__ if type(transform) is FunctionType else type(transform).__name__
