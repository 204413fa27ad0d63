"""Migrates stored pipelines in which a `RandomErasing` value could be a uint8 colour or a float.

A loader now refuses such a pipeline, but two releases took it. The second release always wrote the
value as a float. The third wrote it as uint8 if, as a float, it would be brighter than white. A
`ToTensor` in the right place gives the batches of either, and changes no random draw.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cifarkit._batches.transforms.base import Transform, as_json
from cifarkit._batches.transforms.builtin.containers import Views
from cifarkit._batches.transforms.builtin.erasing import RandomErasing
from cifarkit._batches.transforms.builtin.tensors import Normalize, ToTensor, _ToTensorAt
from cifarkit._batches.transforms.pipeline import (
    Pipeline,
    find_unclear_erasing,
    first_to_need_floats,
    split_at_views,
)
from cifarkit._core.pixels import Conversion

State = Mapping[str, Any]
Transforms = tuple[Transform, ...]


def upgrade_erasing_arguments(arguments: dict[str, Any], is_third_release: bool) -> dict[str, Any]:
    """Returns a pickled loader's arguments, with `ToTensor` where its release made floats."""
    saved = arguments["augment"]
    if not isinstance(saved, tuple) or "uint8" in str(arguments["dtype"]) or not _is_unclear(saved):
        return arguments
    entry = arguments["dataset"]._storage.entry
    conversion = Conversion("NCHW", "float32", arguments["normalize"], entry)
    candidates = _by_release(saved, conversion) or [saved]  # The loader then says what is wrong.
    return arguments | {"augment": candidates[-1 if is_third_release else 0]}


def upgrade_erasing_state(state: State, augment: object, conversion: Conversion) -> State:
    """Makes a state fit the loader's `augment`, if that only adds the right `ToTensor`.

    Any other state comes back as it is. A state does not name its release, so it is refused if the
    two releases differ.
    """
    if not isinstance(augment, tuple) or conversion.type_name == "uint8":
        return state
    saved = _without_to_tensor(augment)
    if not _is_unclear(saved) or state.get("augment") != as_json(saved):
        return state
    meanings = {_count_uint8_erasings(each) for each in _by_release(saved, conversion)}
    if len(meanings) > 1:
        raise ValueError(
            "an earlier cifarkit saved this state, and it does not tell whether RandomErasing's "
            "value was a uint8 colour or a float. If the erased boxes of that run had a colour "
            "from 0 to 255, put ToTensor after the erasing. If they held the value itself, which "
            "is brighter than white, put it before. Then load "
            'state | {"augment": loader.state_dict()["augment"]}'
        )
    if meanings != {_count_uint8_erasings(augment)}:
        raise ValueError(
            "the state was saved with RandomErasing's value on the other scale (uint8 or float): "
            "move ToTensor to the other side of the erasing"
        )
    return {**state, "augment": as_json(augment)}


def _is_unclear(transforms: Transforms) -> bool:
    return any(map(find_unclear_erasing, _views(transforms)))


def _by_release(saved: Transforms, conversion: Conversion) -> list[Transforms]:
    """Returns the explicit pipelines of the second and the third release, if each took it."""
    normalize, valid = conversion.normalize, []
    white = max((1 - mean) / std for mean, std in zip(normalize.mean, normalize.std, strict=True))
    for highest_float in (255, max(white, 1)):
        explicit = _with_to_tensor(saved, highest_float)
        with suppress(ValueError):
            Pipeline(explicit, conversion, normalizes=False)
            valid.append(explicit)
    return valid


def _with_to_tensor(saved: Transforms, highest_float: float) -> Transforms:
    """Gives each view a `ToTensor`, after any erasing whose value is above `highest_float`."""
    before, branches, after = split_at_views(saved)
    places = [_where_floats_start(view, highest_float) for view in _views(saved)]
    if len(set(places)) == 1 and places[0] <= len(before):
        return (*saved[: places[0]], ToTensor(), *saved[places[0] :])
    for branch, place in zip(branches, places, strict=True):
        if ToTensor() in branch:
            continue
        if (in_branch := place - len(before)) < 0:
            branch.insert(0, _ToTensorAt(place))
        elif in_branch <= len(branch):
            branch.insert(in_branch, ToTensor())
        elif ToTensor() not in after:
            after.insert(in_branch - len(branch), ToTensor())
    return (*before, Views(*branches), *after)


def _where_floats_start(view: list[Transform], highest_float: float = 255) -> int:
    """Returns the index of the view's first transform that gets floats."""
    for index, transform in enumerate(view):
        if isinstance(transform, ToTensor):
            return transform.index if isinstance(transform, _ToTensorAt) else index
    start = 0
    for index, transform in enumerate(view):
        if isinstance(transform, Normalize):
            break
        if any(max(each._colour or [0]) > highest_float for each in _erasings([transform])):
            start = index + 1
    return first_to_need_floats(view, start)


def _without_to_tensor(transforms: Sequence[Transform]) -> Transforms:
    return tuple(
        Views(*(_without_to_tensor(view.transforms) for view in each.pipelines))
        if isinstance(each, Views)
        else each
        for each in transforms
        if not isinstance(each, ToTensor)
    )


def _count_uint8_erasings(transforms: Transforms) -> tuple[int, ...]:
    return tuple(len(_erasings(view[: _where_floats_start(view)])) for view in _views(transforms))


def _erasings(transforms: Sequence[Transform]) -> list[RandomErasing]:
    leaves = (leaf for each in transforms for leaf in each._leaves())
    return [leaf for leaf in leaves if isinstance(leaf, RandomErasing)]


def _views(transforms: Transforms) -> list[list[Transform]]:
    before, branches, after = split_at_views(transforms)
    return [[*before, *branch, *after] for branch in branches]
