"""Writes the refusals of a step, so that each names what does the step's job."""

import re
from collections.abc import Iterator
from typing import Any

from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.torchvision_table import TABLE, facts_of
from cifarkit._core.pixels import Normalize

UNCHANGED = "`cifarkit run` speeds up a script with its pipeline as it is"

# What people call their own versions of our steps. The first pattern that is in the name counts.
_OURS = {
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


def way_out(name: str, *, on_floats: bool) -> str:
    """Returns what to write in place of code that the kernel cannot run."""
    ours = next((call for key, call in _OURS.items() if re.search(key, name, re.I)), None)
    if name in TABLE and TABLE[name].advice:
        return f"{TABLE[name].advice}. Or {UNCHANGED}"
    if re.search(_SEVERAL_VIEWS, name, re.I):
        return f"use cifarkit.transforms.Views(first, second) for several views. Or {UNCHANGED}"
    own_code = (
        "Code that works on floats goes into transform=, which gets each finished batch"
        if on_floats
        else "Other code goes into PerImage(function) if it works on an image's bytes, or into "
        "transform= if on a finished batch, and Views(first, second) gives several views"
    )
    step = f"cifarkit.transforms.{ours}" if ours else "a step from cifarkit.transforms"
    return f"use {step} if that does the same. {own_code}. Or {UNCHANGED}"


def explain_float_input(step: object, held: dict[str, Any], spec: ImageSpec) -> str:
    """Returns the refusal of a step on bytes that gets floats, and what moving it would change."""
    return (
        f"{step} works on bytes, and here they have become floats: move it before ToTensor, "
        f"Normalize, and any erasing or mixing. {'. '.join(_changes(step, held, spec))}. "
        f"To keep the order, call torchvision's step on each image in a transform= function. "
        f"Or {UNCHANGED}"
    )


def _changes(step: object, held: dict[str, Any], spec: ImageSpec) -> Iterator[str]:
    name, numbers = type(step).__name__, spec.normalize
    if spec.is_overwritten:
        yield (
            "That can change the result. To erase first, put RandomErasing before ToTensor too, "
            "or give Cutout a fill="
        )
    elif numbers != Normalize(0, 1) and not (
        facts_of(step).commutes_with_normalize or name in ("Shift", "Cutout")
    ):
        yield "That changes the result, since it then gets colours that are not normalised"
    else:
        yield "It then rounds to bytes, and takes its arguments on their scale"
    if 0 < held.get("threshold", 0) <= 1:
        yield f"For the same threshold, pass {255 * held['threshold']:g}"
    fill = (0, 0, 0) if name in ("CenterCrop", "Shift") else held.get("fill")
    if fill and name != "Cutout" and held.get("padding_mode", "constant") == "constant":
        values = zip(fill, numbers.mean, numbers.std, strict=True)
        colour = tuple(round(255 * (x * std + mean)) for x, mean, std in values)
        if colour != fill and all(x in range(256) for x in colour):
            taker = "it" if "fill" in held else "a Pad or RandomCrop in its place"
            yield f"For the same border, give {taker} fill={colour}"
