"""Turns whatever `augment=` was given into cifarkit's steps, torchvision's objects among them."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from cifarkit._batches.transforms.base import TRANSFORMS, Transform, format_call
from cifarkit._batches.transforms.builtin.augment import Augment, as_transforms
from cifarkit._batches.transforms.builtin.colour import RandomGrayscale
from cifarkit._batches.transforms.entry import Entry, at_any_depth, transforms_of
from cifarkit._batches.transforms.on_tensors import check_transforms_on_tensors
from cifarkit._batches.transforms.refusals import UNCHANGED, way_out
from cifarkit._batches.transforms.torchvision_table import Api, facts_of
from cifarkit._core.pixels import Normalize

MAX_TRANSFORMS = 10_000  # Lists and containers count too.
MAX_DEPTH = 100


def translate_pipeline(given: object) -> tuple[Transform, ...]:
    """Returns a flat sequence of steps, or raises a ValueError that names what cannot be done."""
    check_transforms_on_tensors(entries := entries_of(given))
    return transforms_of(entries)


def entries_of(given: object) -> tuple[Entry, ...]:
    """Returns the same steps beside what they were given as, and the ones that are left out."""
    check_size_and_depth(given)
    entries: list[Entry] = []
    on_floats = False
    for each in flatten(given):
        entries += (new := _entries_for(each, on_floats))
        parts = [*at_any_depth(new)]
        back = [part.name for part in parts if part.asks_for_uint8 or part.name == "ToPILImage"]
        if on_floats and back:
            raise ValueError(
                f"{back[0]} would turn floats back into bytes: leave it out, and put every step "
                f"that works on bytes before ToTensor. Or {UNCHANGED}"
            )
        on_floats |= any(part.gives_floats for part in parts)
    return tuple(entries)


def ends_in_uint8(given: object) -> bool:
    """Tells whether torchvision would give uint8 tensors, as it does after `PILToTensor`."""
    is_tensor = False
    for entry in at_any_depth(entries_of(given)):
        if entry.gives_floats:
            return False
        if entry.asks_for_uint8 or facts_of(entry.theirs).gives_uint8_tensor:
            is_tensor = True
        elif entry.name == "ToPILImage":
            is_tensor = False
    return is_tensor


def from_torchvision(theirs: Any) -> Transform:
    """Returns the step that, with `TorchRng`, makes the very draws of one of torchvision's."""
    check_size_and_depth(theirs)
    name, version = type(theirs).__name__, torchvision_version(theirs)
    if name == "Grayscale" and version and theirs.num_output_channels == 3:
        step: Transform = RandomGrayscale(p=1)._set_text("Grayscale(3)")
    elif name not in TRANSFORMS or not version:
        raise ValueError(f"cifarkit has no {name}")
    elif (name, version) == ("RandomChoice", 1):
        raise ValueError("it draws from Python's generator")
    else:
        arguments = _arguments_of(theirs)
        if "transforms" in arguments:
            arguments["transforms"] = [*map(from_torchvision, arguments["transforms"])]
        step = TRANSFORMS[name](**arguments)
    vars(step).update(_original=theirs, _api=version)
    return step


def check_size_and_depth(given: object, depth: int = 0) -> tuple[int, int]:
    """Returns how many steps this is and how deep its random steps lie, if within the limits."""
    pending, count, deepest = [(given, depth)], 0, depth
    while pending:
        each, depth = pending.pop()
        own_count, own_depth = each._extent if isinstance(each, Transform) else (1, 0)
        parts = () if isinstance(each, Transform) else _parts_of(each)
        if parts is None and torchvision_version(each) and hasattr(each, "transforms"):
            parts, own_depth = [each.transforms], 1
        count, deepest = count + own_count, max(deepest, depth + own_depth)
        if count + len(pending) + len(parts or ()) > MAX_TRANSFORMS:
            raise ValueError(
                f"augment= has over {MAX_TRANSFORMS:,} steps, or holds itself: use fewer"
            )
        if deepest > MAX_DEPTH:
            raise ValueError(f"augment= has random steps over {MAX_DEPTH} deep, or holds itself")
        pending += ((part, depth + own_depth) for part in parts or ())
    return count, deepest


def torchvision_version(value: object) -> Api:
    """Returns V1 or V2 if its exact type is one of torchvision's transforms, or else NONE."""
    return _api_of_class(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def _api_of_class(kind: type) -> Api:
    for api, module in ((Api.V1, "torchvision.transforms"), (Api.V2, "torchvision.transforms.v2")):
        if kind is vars(sys.modules.get(module, sys)).get(kind.__name__):
            return api if kind.__module__.startswith(module) else Api.NONE
    return Api.NONE


def _parts_of(given: Any) -> Any:
    """Returns what a list, their `Compose` or `fast` holds, or None if it is something else."""
    if isinstance(given, list | tuple) or _is_in(given, "torch.nn", "Sequential", "ModuleList"):
        return given
    if _is_in(given, "cifarkit._speedup.fast", "Fast"):
        return [given._transform]
    is_theirs = (
        type(given).__name__ == "Compose" and torchvision_version(given) and not _is_altered(given)
    )
    return [given.transforms] if is_theirs else None


def flatten(given: object) -> Iterator[object]:
    """Yields what lists, `Sequential` and torchvision's `Compose` hold, at any depth."""
    pending = [given]
    while pending:
        if (parts := _parts_of(each := pending.pop())) is None:
            yield each
        else:
            pending += reversed(list(parts))


def _entries_for(given: Any, on_floats: bool) -> Sequence[Entry]:
    if type(given) is TRANSFORMS["Compose"]:
        return vars(given)["_given"]
    if isinstance(given, Transform) and type(given) in TRANSFORMS.values():
        return [Entry(given)]
    if type(given) is Augment:
        return [*map(Entry, as_transforms(given))]
    if type(given) is Normalize:
        return [Entry(TRANSFORMS["Normalize"](**vars(given)))]
    name = type(given).__name__
    if torchvision_version(given):
        return [Entry(_from_torchvision(given, name, on_floats), given)]
    if isinstance(given, type):
        raise ValueError(f"{given.__name__} is a class, and not a step: write {given.__name__}()")
    parents = [kind.__name__ for kind in type(given).__mro__[1:] if kind.__name__ in TRANSFORMS]
    what = f"{name}, a subclass of {parents[0]}," if parents else f"{given!r:.80}"
    advice = way_out(str(getattr(given, "__name__", name)), on_floats=on_floats)
    raise ValueError(f"augment must be made of known steps, and {what} is none: {advice}")


def _is_in(value: object, module: str, *names: str) -> bool:
    """Tells whether its exact type is one of these, and imports nothing to find out."""
    return any(type(value) is vars(sys.modules.get(module, sys)).get(name) for name in names)


def _is_altered(theirs: object) -> bool:
    return any(map(vars(theirs).get, ("forward", "_forward_hooks", "_forward_pre_hooks")))


def _from_torchvision(theirs: Any, name: str, on_floats: bool) -> Transform | None:
    held = vars(theirs)
    if _is_altered(theirs):
        advice = way_out("", on_floats=on_floats)
        raise ValueError(f"this {name} has a hook or a forward of its own: {advice}")
    if name in ("ToDtype", "ConvertImageDtype"):
        return _from_conversion(name, str(theirs.dtype), held.get("scale", True))
    if facts_of(theirs).changes_only_type and held.get("mode") in (None, "RGB"):
        return None
    if name == "Grayscale" and theirs.num_output_channels == 3:
        return RandomGrayscale(p=1)._set_text("Grayscale(3)")
    if name not in TRANSFORMS:
        raise ValueError(
            f"cifarkit cannot do {name} like this: {way_out(name, on_floats=on_floats)}"
        )

    step = TRANSFORMS[name](**_arguments_of(theirs))
    if name == "AutoAugment":
        key = "policies" if "policies" in held else "_policies"
        if held[key] != theirs._get_policies(theirs.policy):
            raise ValueError("this AutoAugment's table has been edited: write it as a Policy")
    shown = {key: each for key, each in step._arguments().items() if each != _defaults(name)[key]}
    vars(step)["_text"] = format_call(name, (), shown)
    return step


@cache
def _defaults(name: str) -> dict[str, Any]:
    return {
        key: each.default for key, each in inspect.signature(TRANSFORMS[name]).parameters.items()
    }


def _arguments_of(theirs: Any) -> dict[str, Any]:
    name = type(theirs).__name__
    arguments = {key: getattr(theirs, key) for key in _defaults(name) if hasattr(theirs, key)}
    if "transforms" in arguments:
        arguments["transforms"] = list(arguments["transforms"])
    return arguments | (
        _respelled_by_v2(name, vars(theirs)) if torchvision_version(theirs) == 2 else {}
    )


def _from_conversion(name: str, dtype: str, scales: bool) -> Transform | None:
    if dtype == "torch.uint8":
        return None
    if dtype == "torch.float32" and scales:
        return TRANSFORMS["ToTensor"]()
    raise ValueError(
        f"cifarkit cannot do {name}({dtype}, scale={scales}): use ToDtype(torch.float32, "
        "scale=True), and choose the batches' type with the loader's dtype="
    )


def _respelled_by_v2(name: str, held: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments that a v2 object stores in another form than it took them."""
    if name == "RandomCrop" and held["padding"]:
        left, right, top, bottom = held["padding"]
        return {"padding": (left, top, right, bottom)}
    if name == "RandomErasing" and held["value"] is None:
        return {"value": "random"}
    if name in ("MixUp", "CutMix") and "default" not in held["_labels_getter"].__name__:
        return {"labels_getter": held["_labels_getter"]}
    return {}
