"""Migrates stored pipelines in which nothing says on which scale `RandomErasing`'s value is.

Two releases took such pipelines. The earlier one wrote the value as a float. The later one wrote it
as uint8 if, as a float, it would be brighter than white. A `ToTensor` in the right place gives the
batches of either, and changes no draw.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from cifarkit._batches.transforms.base import Transform, as_json
from cifarkit._batches.transforms.builtin.containers import Views
from cifarkit._batches.transforms.builtin.erasing import RandomErasing
from cifarkit._batches.transforms.builtin.tensors import Normalize, ToTensor
from cifarkit._batches.transforms.pipeline import Pipeline, first_to_need_floats, unclear_erasing
from cifarkit._core.pixels import Conversion

Steps = tuple[Transform, ...]


def upgraded_steps(steps: Steps, conversion: Conversion, *, is_earlier_release: bool) -> Steps:
    """Returns a pickle's pipeline, with `ToTensor` where its release converted to floats."""
    readings = _readings(steps, conversion) or [steps]  # The loader then says what is wrong.
    return readings[0 if is_earlier_release else -1]


def upgraded_state(state: Any, steps: object, conversion: Conversion) -> Any:
    """Returns the state with these steps as its `augment`, if they only add the right `ToTensor`.

    Any other state comes back as it is. A state does not name its release, so it is refused if the
    two releases differ.
    """
    if not (isinstance(state, Mapping) and isinstance(steps, tuple)):
        return state
    saved = _without_to_tensor(steps)
    is_unclear = conversion.type_name != "uint8" and any(map(unclear_erasing, _views(saved)))
    if not is_unclear or state.get("augment") != as_json(saved):
        return state
    meanings = {_erasings_on_uint8(each) for each in _readings(saved, conversion)}
    if len(meanings) > 1:
        raise ValueError(
            "the state's pipeline has no ToTensor, and the state does not tell whether the "
            "cifarkit that saved it wrote RandomErasing's value as uint8 (commit 08f59e2) or as a "
            "float (commit 495462c). Put ToTensor after the erasing for the first, or before it "
            'for the second, and load state | {"augment": loader.state_dict()["augment"]}'
        )
    if meanings != {_erasings_on_uint8(steps)}:
        raise ValueError(
            "the state was saved with RandomErasing's value on the other scale: move ToTensor to "
            "the other side of the erasing"
        )
    return {**state, "augment": as_json(steps)}


def _readings(steps: Steps, conversion: Conversion) -> list[Steps]:
    """Returns the explicit pipeline of the earlier and of the later release, where that took it."""
    numbers = conversion.normalize
    white = max((1 - mean) / std for mean, std in zip(numbers.mean, numbers.std, strict=True))
    readings = [_with_to_tensor(steps, most) for most in (255, max(white, 1))]
    return [each for each in readings if _is_valid(each, conversion)]


def _is_valid(steps: Steps, conversion: Conversion) -> bool:
    try:
        Pipeline(steps, conversion, normalizes=False)
    except ValueError:
        return False
    return True


def _with_to_tensor(steps: Steps, highest_float: float) -> Steps:
    """Adds `ToTensor` to each unclear view, after any erasing whose value is above this one."""
    shared, own, rest = _parts(steps)
    for branch in own:
        if not unclear_erasing(view := [*shared, *branch, *rest]):
            continue
        start = 0
        for after, step in enumerate(view, 1):
            if isinstance(step, Normalize):
                break
            if any(max(each._colour or [0]) > highest_float for each in _erasings([step])):
                start = after
        at = first_to_need_floats(view, start) - len(shared)
        if at < 0:
            shared.insert(at, ToTensor())
        elif at <= len(branch):
            branch.insert(at, ToTensor())
        else:
            rest.insert(at - len(branch), ToTensor())
    has_views = any(isinstance(step, Views) for step in steps)
    return (*shared, *([Views(*own)] if has_views else own[0]), *rest)


def _without_to_tensor(steps: Sequence[Transform]) -> Steps:
    return tuple(
        Views(*(_without_to_tensor(each.transforms) for each in step.pipelines))
        if isinstance(step, Views)
        else step
        for step in steps
        if not isinstance(step, ToTensor)
    )


def _erasings_on_uint8(steps: Steps) -> tuple[int, ...]:
    """Returns for each view how many erasings come before a `ToTensor`."""
    return tuple(
        len(_erasings(view[: view.index(ToTensor())])) if ToTensor() in view else 0
        for view in _views(steps)
    )


def _erasings(steps: Sequence[Transform]) -> list[RandomErasing]:
    return [leaf for step in steps for leaf in step._leaves() if isinstance(leaf, RandomErasing)]


def _views(steps: Steps) -> list[list[Transform]]:
    shared, own, rest = _parts(steps)
    return [[*shared, *branch, *rest] for branch in own]


def _parts(steps: Steps) -> tuple[list[Transform], list[list[Transform]], list[Transform]]:
    """Returns the steps before `Views`, those of each view, and those after it."""
    for at, step in enumerate(steps):
        if isinstance(step, Views):
            own = [list(each.transforms) for each in step.pipelines]
            return list(steps[:at]), own, list(steps[at + 1 :])
    return list(steps), [[]], []
