"""Builds the errors for transforms that a loader cannot run. Each says what to write instead."""

import re
from collections.abc import Iterator
from typing import Any

from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.torchvision_table import TABLE, facts_of
from cifarkit._core.pixels import Normalize

OR_USE_RUN = "Or keep the pipeline as it is, and speed up the script with `cifarkit run`"

# Patterns for the names of users' own classes, each with cifarkit's transform for the same job.
# The first that matches counts.
_LOOKALIKES = {
    "cut_?out": "Cutout(size)",
    "eras": "RandomErasing()",
    "aug_?mix": "AugMix()",
    "cut_?mix": "CutMix()",
    "mix_?up": "MixUp()",
    "policy|(rand|auto|trivial)_?aug": "Policy(operations)",
    "blur": "GaussianBlur(kernel_size)",
    "solari": "RandomSolarize(threshold)",
}
_SEVERAL_VIEWS = "two|twice|multi_?crop|view|pair|contrastive|simclr|fixmatch"
_FOR_TIMM = {
    "RandAugment": "Policy.timm(config), with a string such as 'rand-m9-mstd0.5-inc1',",
    "RandomResizedCropAndInterpolation": "RandomResizedCrop(size, scale, ratio, interpolation)",
    "RandomErasing": "RandomErasing(p), with value='random' for timm's mode 'pixel',",
    "MaybeToTensor": "ToTensor()",
}


def explain_unknown(given: Any, *, on_floats: bool) -> str:
    """Returns the error for an object that is neither cifarkit's transform nor torchvision's."""
    name = str(getattr(given, "__name__", type(given).__name__))
    if isinstance(given, type):
        return f"{name} is a class, and not a transform: write {name}()"
    what, advice = f"{given!r:.80}", advise(name, on_floats=on_floats)
    if type(given).__module__.startswith("timm."):
        what = f"timm's {name}"
        if name in _FOR_TIMM:
            advice = f"use cifarkit.transforms.{_FOR_TIMM[name]} in its place. {OR_USE_RUN}"
    elif parents := [kind.__name__ for kind in type(given).__mro__[1:] if kind.__name__ in TABLE]:
        what = f"{name}, a subclass of {parents[0]}"
    return f"augment= cannot run {what}: {advice}"


def advise(name: str, *, on_floats: bool) -> str:
    """Returns what to write in place of a class or function of that name."""
    if name in TABLE and TABLE[name].advice:
        return f"{TABLE[name].advice}. {OR_USE_RUN}"
    if re.search(_SEVERAL_VIEWS, name, re.I):
        return f"use cifarkit.transforms.Views(first, second) for several views. {OR_USE_RUN}"
    calls = [call for pattern, call in _LOOKALIKES.items() if re.search(pattern, name, re.I)]
    ours = f"cifarkit.transforms.{calls[0]}" if calls else "one of cifarkit.transforms"
    own_code = (
        "Your own code for floats goes into transform=, which gets each finished batch"
        if on_floats
        else "Your own code goes into PerImage(function) for a uint8 image, or into transform= "
        "for a finished batch. Views(first, second) gives several views"
    )
    return f"use {ours} if that does the same. {own_code}. {OR_USE_RUN}"


def explain_float_input(transform: object, arguments: dict[str, Any], spec: ImageSpec) -> str:
    """Returns the error for a transform that needs uint8, at a place where it would get floats."""
    effects = ". ".join(_effects_of_moving(transform, arguments, spec))
    return (
        f"{transform} works on uint8, and here it would get floats: move it before ToTensor, "
        f"Normalize, and any erasing or mixing. {effects}. To keep the order, call torchvision's "
        f"transform on each image in a transform= function. {OR_USE_RUN}"
    )


def _effects_of_moving(
    transform: object, arguments: dict[str, Any], spec: ImageSpec
) -> Iterator[str]:
    """Yields sentences on what moving it before `ToTensor` changes, and how to make up for that."""
    name, normalize = type(transform).__name__, spec.normalize
    commutes = facts_of(transform).commutes_with_normalize or name in ("Shift", "Cutout")
    if spec.is_overwritten:
        yield (
            "That can change the result. To erase first, put RandomErasing before ToTensor too, "
            "or give Cutout a fill="
        )
    elif normalize != Normalize(0, 1) and not commutes:
        yield "That changes the result, since it then gets colours that are not normalised"
    else:
        yield "It then rounds to uint8, and takes its arguments on the scale of 0 to 255"
    if 0 < arguments.get("threshold", 0) <= 1:
        yield f"For the same threshold, pass {255 * arguments['threshold']:g}"
    fill = (0, 0, 0) if name in ("CenterCrop", "Shift") else arguments.get("fill")
    if fill and name != "Cutout" and arguments.get("padding_mode", "constant") == "constant":
        channels = zip(fill, normalize.mean, normalize.std, strict=True)
        colour = tuple(round(255 * (x * std + mean)) for x, mean, std in channels)
        if colour != fill and all(x in range(256) for x in colour):
            taker = "it" if "fill" in arguments else "a Pad or RandomCrop in its place"
            yield f"For the same border, give {taker} fill={colour}"
