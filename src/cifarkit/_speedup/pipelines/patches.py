"""Replaces the call of torchvision's `Compose`, and the `__getitem__` of its CIFAR datasets.

Only functions are replaced. The classes stay the same, so pickles open without cifarkit.
"""

from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image
from torchvision.datasets import CIFAR10

from cifarkit._speedup.core import switch
from cifarkit._speedup.core.patching import Function, Patch, replace
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.core.switch import is_being_traced
from cifarkit._speedup.native.images import pil_from_array
from cifarkit._speedup.native.pil_memory import native
from cifarkit._speedup.pipelines import executor
from cifarkit._speedup.pipelines.executor import count_if_skipped, replaced_calls

_UINT8 = np.dtype(np.uint8)
_LISTS = list, tuple
_NOTHING = object()


def patches(module: ModuleType) -> Iterator[Patch]:
    """Yields the patches for `torchvision` or for `torchvision.transforms.v2`."""
    if module.__name__.endswith(".v2"):
        yield from replace(module.Compose, "forward", _replace_compose_call)
    else:
        yield from replace(module.transforms.Compose, "__call__", _replace_compose_call)
        yield from replace(CIFAR10, "__getitem__", lambda original: get_item)


def _replace_compose_call(original: Function) -> Function:
    def call(self: Any, image: Any = _NOTHING, /, *others: Any, **keywords: Any) -> Any:
        if not (is_being_traced() or others or keywords or image is _NOTHING):
            transforms = self.transforms
            if type(transforms) in _LISTS and transforms:
                if count_if_skipped(transforms, stats.counts):
                    return native.run_plainly(transforms, image, replaced_calls)
                if switch.is_on():
                    return executor.run(transforms, image)
                if not switch.is_bypassed():
                    executor.count_all(transforms, switch.reason_to_be_off())
            # `transforms` may be a property, which the original must not evaluate a second time.
            return original(SimpleNamespace(transforms=transforms), image)
        if not switch.is_bypassed():
            reason = switch.reason_to_be_off() or "it is not called with one image alone"
            executor.count_all(getattr(self, "__dict__", {}).get("transforms"), reason)
        inputs = others if image is _NOTHING else (image, *others)
        return original(self, *inputs, **keywords)

    return call


def get_item(self: Any, index: Any) -> tuple[Any, Any]:
    """Replaces `CIFAR10.__getitem__`. It is assigned directly, since a wrapper would add a call."""
    pixels, target, transform = self.data[index], self.targets[index], self.transform
    is_uint8 = switch.is_on() and type(pixels) is np.ndarray and pixels.dtype == _UINT8
    if not (is_uint8 and len(shape := pixels.shape) == 3 and shape[2] == 3):
        image = Image.fromarray(pixels)
    elif (transforms := executor.transforms_of(transform)) is not None:
        image, transform = executor.run_on_array(transforms, pixels, (shape[1], shape[0])), None
    else:
        image = pil_from_array(pixels)
    if transform is not None:
        image = transform(image)
    return image, target if self.target_transform is None else self.target_transform(target)
