"""Warns of torchvision pipelines that mean something else to a loader than to a `DataLoader`."""

import sys
from collections.abc import Iterator
from typing import Any

from cifarkit._batching.mistakes import Warner
from cifarkit._transforms.entry import at_any_depth
from cifarkit._transforms.steps.augment import Augment
from cifarkit._transforms.translate import checked_extent, entries_of, flattened, version_of

# With p=1, these leave nothing to chance.
_ONE_COIN = {
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomGrayscale", "RandomInvert"),
    *("RandomPosterize", "RandomSolarize", "RandomAutocontrast", "RandomEqualize"),
    *("RandomAdjustSharpness", "RandomApply"),
}
# These draw from the ranges in these attributes, and from nothing else.
_RANGES = {"GaussianBlur": "sigma", "JPEG": "quality", "RandomRotation": "degrees"}
# The name of every other step that draws once for all that it gets starts with one of these.
_RANDOM = ("Rand", "ColorJitter", "ScaleJitter", "Elastic", "AugMix", "AutoAug", "TrivialAug")


def check_augment(warner: Warner, augment: object, *, has_default_values: bool) -> None:
    """`has_default_values` tells whether the loader has neither `dtype=` nor `normalize=`."""
    if "torchvision" not in sys.modules or isinstance(augment, Augment | None):
        return
    parts = [*at_any_depth(entries_of(augment))]
    types = [p for p in parts if p.asks_for_uint8 or p.name.startswith(("ToImage", "ToPIL", "PIL"))]
    ends_in_bytes = types and types[-1].name != "ToPILImage"
    if has_default_values and ends_in_bytes and not any(part.gives_floats for part in parts):
        warner.once(
            "after %s, this pipeline ends in bytes, but the batches are floats from 0 to 1. Pass "
            'dtype="uint8" for bytes, or end the pipeline with ToTensor().',
            types[-1].name,
        )


def check_transform(warner: Warner, transform: object) -> None:
    try:
        checked_extent(transform)
    except ValueError:  # It may hold itself.
        return
    if names := dict.fromkeys(_random_steps(transform)):
        warner.once(
            "transform= gets a whole batch, so all of its images share one draw of %s. Pass the "
            "pipeline as augment=, which draws for each image.",
            ", ".join(names),
        )


def _random_steps(pipeline: Any) -> Iterator[str]:
    for step in filter(version_of, flattened(pipeline)):
        name, p = type(step).__name__, getattr(step, "p", None)
        p = p if isinstance(p, int | float) else None  # That of `RandomChoice` is its weights.
        if p == 0:
            continue
        if name in _RANGES:
            is_random = len(set(getattr(step, _RANGES[name]))) > 1
        else:
            is_random = name.startswith(_RANDOM) and not (p == 1 and name in _ONE_COIN)
        yield from [name] if is_random else _random_steps(getattr(step, "transforms", []))
