"""Turns the user's pipeline, with torchvision's objects in it, into cifarkit's transforms."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from cifarkit._batches.transforms.base import TRANSFORMS, Transform, format_call
from cifarkit._batches.transforms.builtin.augment import Augment, as_transforms
from cifarkit._batches.transforms.builtin.colour import RandomGrayscale
from cifarkit._batches.transforms.entry import Entry, transforms_of, walk
from cifarkit._batches.transforms.on_tensors import check_transforms_on_tensors
from cifarkit._batches.transforms.refusals import OR_USE_RUN, advise, explain_unknown
from cifarkit._batches.transforms.torchvision_table import Api, facts_of
from cifarkit._core.pixels import Normalize

MAX_TRANSFORMS = 10_000  # Lists and containers count too.
MAX_DEPTH = 100


def translate_augment(given: object) -> tuple[Augment | tuple[Transform, ...], bool]:
    """Translates a loader's `augment=`, or raises a ValueError that says what to change.

    Returns an `Augment` or a flat sequence of transforms, and whether torchvision would give uint8
    tensors, as it does after `PILToTensor`.
    """
    if isinstance(given, Augment | None):
        return given or Augment(), False
    check_transforms_on_tensors(entries := entries_of(given))
    return transforms_of(entries), _ends_in_uint8(entries)


def entries_of(given: object) -> tuple[Entry, ...]:
    """Flattens and translates a pipeline, and keeps each torchvision object beside its result."""
    check_size_and_depth(given)
    entries: list[Entry] = []
    on_floats = False
    for each in flatten(given):
        entries += (new := _entries_for(each, on_floats))
        parts = [*walk(new)]
        back = [part.name for part in parts if part.asks_for_uint8 or part.name == "ToPILImage"]
        if on_floats and back:
            raise ValueError(
                f"{back[0]} would turn floats back into uint8: leave it out, and put every "
                f"transform that works on uint8 before ToTensor. {OR_USE_RUN}"
            )
        on_floats |= any(part.gives_floats for part in parts)
    return tuple(entries)


def _ends_in_uint8(entries: Sequence[Entry]) -> bool:
    is_tensor = False
    for entry in walk(entries):
        if entry.gives_floats:
            return False
        if entry.asks_for_uint8 or facts_of(entry.theirs).gives_uint8_tensor:
            is_tensor = True
        elif entry.name == "ToPILImage":
            is_tensor = False
    return is_tensor


def from_torchvision(theirs: Any) -> Transform:
    """Returns a transform that, with `TorchRng`, takes the same random numbers as torchvision's."""
    check_size_and_depth(theirs)
    name, api = type(theirs).__name__, torchvision_version(theirs)
    if (name, api) == ("RandomChoice", Api.V1):
        raise ValueError("it draws from Python's generator")
    if not (api and (ours := _same_named(theirs, inner=from_torchvision))):
        raise ValueError(f"cifarkit has no {name}")
    vars(ours).update(_original=theirs, _api=api)
    return ours


def check_size_and_depth(given: object, depth: int = 0) -> tuple[int, int]:
    """Returns the number of transforms and how deeply they nest, or raises past the limits."""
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
                f"augment= has over {MAX_TRANSFORMS:,} transforms, or holds itself: use fewer"
            )
        if deepest > MAX_DEPTH:
            raise ValueError(f"augment= is nested over {MAX_DEPTH} deep, or holds itself")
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
    """Returns what a list, torchvision's `Compose` or `fast` holds, or None for anything else."""
    if isinstance(given, list | tuple) or _has_type(given, "torch.nn", "Sequential", "ModuleList"):
        return given
    if _has_type(given, "cifarkit._speedup.pipelines.fast", "Fast"):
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
    if torchvision_version(given):
        return [Entry(_translate(given, on_floats), given)]
    raise ValueError(explain_unknown(given, on_floats=on_floats))


def _has_type(value: object, module: str, *names: str) -> bool:
    """Returns whether its exact type is one of these, and imports nothing to find out."""
    return any(type(value) is vars(sys.modules.get(module, sys)).get(name) for name in names)


def _is_altered(theirs: object) -> bool:
    return any(map(vars(theirs).get, ("forward", "_forward_hooks", "_forward_pre_hooks")))


def _translate(theirs: Any, on_floats: bool) -> Transform | None:
    """Returns the transform for a loader, or None if torchvision's changes no pixel."""
    name, held = type(theirs).__name__, vars(theirs)
    if _is_altered(theirs):
        advice = advise("", on_floats=on_floats)
        raise ValueError(f"this {name} has a hook or a forward of its own: {advice}")
    if name in ("ToDtype", "ConvertImageDtype"):
        return _from_conversion(name, str(theirs.dtype), held.get("scale", True))
    if facts_of(theirs).changes_only_type and held.get("mode") in (None, "RGB"):
        return None
    if not (ours := _same_named(theirs)):
        advice = advise(name, on_floats=on_floats)
        detail = " with these arguments" if name in ("Grayscale", "ToPILImage") else ""
        raise ValueError(f"augment= cannot run torchvision's {name}{detail}: {advice}")
    if name == "Grayscale":
        return ours
    if name == "AutoAugment":
        key = "policies" if "policies" in held else "_policies"
        if held[key] != theirs._get_policies(theirs.policy):
            raise ValueError("this AutoAugment's table has been edited: write it as a Policy")
    shown = {key: each for key, each in ours._arguments().items() if each != _defaults(name)[key]}
    return ours._set_text(format_call(name, (), shown))


def _same_named(theirs: Any, inner: Callable[[Any], object] = lambda x: x) -> Transform | None:
    """Makes cifarkit's transform of that name, if any. `inner` maps a container's transforms."""
    name = type(theirs).__name__
    if name == "Grayscale" and theirs.num_output_channels == 3:
        return RandomGrayscale(p=1)._set_text("Grayscale(3)")
    if name not in TRANSFORMS:
        return None
    arguments = {key: getattr(theirs, key) for key in _defaults(name) if hasattr(theirs, key)}
    if "transforms" in arguments:
        arguments["transforms"] = [*map(inner, arguments["transforms"])]
    if torchvision_version(theirs) is Api.V2:
        arguments |= _arguments_that_v2_rewrites(name, vars(theirs))
    return TRANSFORMS[name](**arguments)


@cache
def _defaults(name: str) -> dict[str, Any]:
    parameters = inspect.signature(TRANSFORMS[name]).parameters
    return {key: each.default for key, each in parameters.items()}


def _from_conversion(name: str, dtype: str, scales: bool) -> Transform | None:
    if dtype == "torch.uint8":
        return None
    if dtype == "torch.float32" and scales:
        return TRANSFORMS["ToTensor"]()
    raise ValueError(
        f"augment= cannot run {name}({dtype}, scale={scales}): use ToDtype(torch.float32, "
        "scale=True), and choose the batches' type with the loader's dtype="
    )


def _arguments_that_v2_rewrites(name: str, held: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments that a v2 object stores in another form than it took them."""
    if name == "RandomCrop" and held["padding"]:
        left, right, top, bottom = held["padding"]
        return {"padding": (left, top, right, bottom)}
    if name == "RandomErasing" and held["value"] is None:
        return {"value": "random"}
    if name in ("MixUp", "CutMix") and "default" not in held["_labels_getter"].__name__:
        return {"labels_getter": held["_labels_getter"]}
    return {}
