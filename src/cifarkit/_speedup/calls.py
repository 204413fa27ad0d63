"""The calls that stand in for torchvision's: that of a pipeline, and that for a dataset's item."""

from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np
import torch
from PIL import Image

from cifarkit._batches.transforms import forked_rng
from cifarkit._batches.transforms.translate import torchvision_version
from cifarkit._speedup.images import picture_of_row
from cifarkit._speedup.plan import Plan, new_plan, plans

# torch.compile has to see torchvision's own code. Under it, this function is true.
_is_compiling = getattr(torch.compiler, "is_dynamo_compiling", torch._utils.is_compiling)


def standing_in(original: Callable[..., Any]) -> Callable[..., Any]:
    """Returns what replaces the method in which a `Compose` goes through its list."""

    def call(compose: Any, *inputs: Any, **keywords: Any) -> Any:
        if _is_compiling() or (forked_rng.threads and get_ident() in forked_rng.threads):
            return original(compose, *inputs, **keywords)
        plan = plans.get(id(compose))
        if not (plan and plan.holds()):
            plan = new_plan(compose)
        if plan.refusal or keywords or len(inputs) != 1:
            plan.count_whole(plan.refusal or "it is not given one image alone")
            return original(compose, *inputs, **keywords)
        return plan.apply(inputs[0])

    return call


def transformed(transform: Callable[[Any], Any], image: Any) -> Any:
    """Returns `transform(image)`, with no need of a patch."""
    plan = None if _is_compiling() else _plan_if_plain(transform)
    return plan.apply(image) if plan else transform(image)


def __getitem__(dataset: Any, index: Any) -> tuple[Any, Any]:
    """Is itself the method, to save a call. It does what that of torchvision's CIFAR10 does."""
    row, target, transform = dataset.data[index], dataset.targets[index], dataset.transform
    is_rgb = type(row) is np.ndarray and row.dtype.char == "B" and row.shape[2:] == (3,)
    if is_rgb and (plan := _plan_if_plain(transform)):
        image = plan.apply_to_row(row)
    else:
        image = picture_of_row(row) if is_rgb else Image.fromarray(row)
        image = image if transform is None else transform(image)
    return image, target if dataset.target_transform is None else dataset.target_transform(target)


def _plan_if_plain(transform: object) -> Plan | None:
    plan = plans.get(id(transform))
    if not (plan and plan.holds()):
        plan = new_plan(transform) if torchvision_version(transform) else None
    return plan if plan and plan.is_plain else None
