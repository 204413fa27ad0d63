"""Lets a segment pass through a `RandomApply` or `RandomChoice` with a branch that is not native.

Such a segment is a *shortcut*. It falls back for each image that draws that branch, before the RNG
has advanced. That image then takes the shorter segments on either side of the container.

Preparing must never call the user's code. So it works on a copy of the container, in which a
stand-in has taken the branch's place.
"""

from typing import Any

from torchvision import transforms as v1

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.program import ScalarOp
from cifarkit._speedup.pipelines.code_guards import transforms_inside
from cifarkit._speedup.pipelines.fingerprint import can_be_native, is_opaque

STAND_IN = v1.RandomHorizontalFlip(0)  # It returns its input.
_MAX_PROBABILITY = 0.7  # If a branch is drawn more often, trying the shortcut wastes time.


def with_stand_ins(transform: Any) -> Any:
    """Returns that copy of a container, or the transform itself if no shortcut can pass it."""
    name = type(transform).__name__
    if name not in ("RandomApply", "RandomChoice") or is_opaque(transform):
        return transform
    branches = [each if _is_all_native(each) else STAND_IN for each in transforms_inside(transform)]
    p = vars(transform).get("p")
    if STAND_IN not in branches or (isinstance(p, int | float) and p > _MAX_PROBABILITY):
        return transform
    copy = object.__new__(type(transform))
    branches = [STAND_IN] if name == "RandomApply" else branches
    vars(copy).update(vars(transform), transforms=branches, _modules={})
    return copy


def fall_back_at_stand_ins(ours: Transform) -> None:
    """Edits a translated transform, so that each stand-in in it takes any image and falls back."""
    for leaf in ours._leaves():
        if leaf._original is STAND_IN:
            vars(leaf)["_output_spec"] = lambda spec: spec
            vars(leaf)["_draw"] = lambda out, rng, spec: out.statement(ScalarOp.FALL_BACK_IF, 1)


def _is_all_native(transform: Any) -> bool:
    return can_be_native(transform) and all(map(_is_all_native, transforms_inside(transform)))
