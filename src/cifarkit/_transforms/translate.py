"""Turns whatever `augment=` was given into cifarkit's steps, torchvision's objects among them."""

import inspect
import sys
from typing import Any

from cifarkit._core.pixels import Normalize
from cifarkit._transforms.step import STEPS, Step, call_text, rebuilt
from cifarkit._transforms.steps.augment import Augment, as_steps

# These change an image's Python type, and none of its bytes.
_WRAPPERS = ("ToImage", "PILToTensor", "ToPureTensor", "ToPILImage", "Identity")
_INSTEAD = {
    "RandomOrder": "use Compose, or a RandomChoice among the orders",
    "FiveCrop": "use Views, with a pipeline for each crop",
    "TenCrop": "use Views, with a pipeline for each crop",
}
_WAY_OUT = "use a step from cifarkit.transforms, or PerImage(function) for code of your own"


def translated(given: object) -> tuple[Step, ...]:
    """Returns a flat sequence of steps, or raises a ValueError that names what cannot be done."""
    if type(given) is STEPS["Compose"]:
        return translated(vars(given)["transforms"])
    if isinstance(given, Step) and type(given) in STEPS.values():
        return (given,)
    if type(given) is Augment:
        return as_steps(given)
    if type(given) is Normalize:
        return (STEPS["Normalize"](**vars(given)),)
    if isinstance(given, list | tuple) or _is_in(given, "torch.nn", "Sequential", "ModuleList"):
        return _sequence(given)
    name = type(given).__name__
    if any(_is_in(given, f"torchvision.transforms{version}", name) for version in ("", ".v2")):
        return _from_torchvision(given, name)
    if isinstance(given, type):
        raise ValueError(f"{given.__name__} is a class, and not a step: write {given.__name__}()")
    parents = [kind.__name__ for kind in type(given).__mro__[1:] if kind.__name__ in STEPS]
    what = f"{name}, a subclass of {parents[0]}," if parents else f"{given!r:.80}"
    raise ValueError(f"augment must be made of known steps, and {what} is none: {_WAY_OUT}")


def _sequence(given: Any) -> tuple[Step, ...]:
    steps: tuple[Step, ...] = ()
    for each in given:
        is_to_uint8 = str(getattr(each, "dtype", None)) == "torch.uint8"
        if (is_to_uint8 or type(each).__name__ == "ToPILImage") and STEPS["ToTensor"]() in steps:
            raise ValueError(
                f"{type(each).__name__} would turn floats back into bytes: "
                "put every step that works on bytes before ToTensor"
            )
        steps += translated(each)
    return steps


def _is_in(value: object, module: str, *names: str) -> bool:
    """Tells whether its exact type is one of these, and imports nothing to find out."""
    return any(type(value) is vars(sys.modules.get(module, sys)).get(name) for name in names)


def _from_torchvision(theirs: Any, name: str) -> tuple[Step, ...]:
    held = vars(theirs)
    if any(held.get(key) for key in ("forward", "_forward_hooks", "_forward_pre_hooks")):
        raise ValueError(f"this {name} has a hook or a forward of its own: {_WAY_OUT}")
    if name in ("ToDtype", "ConvertImageDtype"):
        return _from_conversion(name, str(theirs.dtype), held.get("scale", True))
    if name in _WRAPPERS and held.get("mode") in (None, "RGB"):
        return ()
    if name == "Compose":
        return translated(theirs.transforms)
    if name == "Grayscale" and theirs.num_output_channels == 3:
        return (rebuilt("RandomGrayscale", {"p": 1}, "Grayscale(3)"),)
    if name not in STEPS:
        raise ValueError(f"cifarkit cannot do {name} like this: {_INSTEAD.get(name, _WAY_OUT)}")

    parameters = inspect.signature(STEPS[name]).parameters
    arguments = {key: getattr(theirs, key) for key in parameters if hasattr(theirs, key)}
    if "transforms" in arguments:
        arguments["transforms"] = list(arguments["transforms"])
    if ".v2." in type(theirs).__module__:
        arguments |= _respelled_by_v2(name, held)
    step = STEPS[name](**arguments)
    if name == "AutoAugment":
        key = "policies" if "policies" in held else "_policies"
        if held[key] != theirs._get_policies(theirs.policy):
            raise ValueError("this AutoAugment's table has been edited: write it as a Policy")
    shown = {
        key: each for key, each in step._arguments().items() if each != parameters[key].default
    }
    return (rebuilt(name, step._arguments(), call_text(name, (), shown)),)


def _from_conversion(name: str, dtype: str, scales: bool) -> tuple[Step, ...]:
    if dtype == "torch.uint8":
        return ()
    if dtype == "torch.float32" and scales:
        return (STEPS["ToTensor"](),)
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
