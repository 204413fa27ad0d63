"""Refuses a `transform=` that was meant for single images, and so belongs in `augment=`.

`transform=` gets a whole batch, after normalising. torchvision's random transforms then draw once
for all of its images, and its colour transforms clip the negative values.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from cifarkit._batches.transforms.torchvision_table import Randomness, facts_of
from cifarkit._batches.transforms.translate import (
    check_size_and_depth,
    flatten,
    torchvision_version,
)


def check_batch_transform(transform: object, batch_size: int) -> None:
    """Raises ValueError if `transform` is not callable, or has torchvision's random transforms."""
    if not (transform is None or callable(transform)):
        raise ValueError(f"transform must be None or a function, not {transform!r}")
    try:
        check_size_and_depth(transform)
    except ValueError:  # A pipeline that contains itself cannot be searched.
        return
    if batch_size > 1 and (names := dict.fromkeys(_random_names(transform))):
        raise ValueError(
            f"transform= gets a whole batch, so all of its images would share one draw of "
            f"{', '.join(names)}. Pass the pipeline as augment=, which draws for each image. If "
            "one draw for a batch is meant, wrap it: transform=lambda images: pipeline(images)"
        )


def apply_unless_clipping(transform: Callable[[Any], Any], images: Any) -> Any:
    """Returns `transform(images)`, or raises ValueError if that clips negative values to 0."""
    before = _measure_shares(images)  # This comes first, as the transform may work in place.
    result = transform(images)
    after = _measure_shares(result)
    if len(before) == len(after) and any(map(_is_clipped, before, after)):
        raise ValueError(
            "transform= runs after normalising, and it has clipped the negative values to 0. "
            "torchvision's colour transforms do that, since they expect values from 0 to 1. Pass "
            "those as augment=, or normalise at the end of transform= and nowhere else"
        )
    return result


def _is_clipped(before: tuple[float, float], after: tuple[float, float]) -> bool:
    """Detects clipping. Erasing leaves some negative values, and rescaling makes few zeros."""
    (negative_before, _), (negative, zero) = before, after
    return negative_before > 0.5 and negative == 0 and negative_before / 2 < zero < 1


def _measure_shares(images: Any) -> list[tuple[float, float]]:
    """Returns the share of negative values and that of zeros in each image, or [] if unsure."""
    views = images if isinstance(images, tuple | list) else [images]
    # A transform may return anything. Reading a GPU's values would make the host wait for it.
    with suppress(Exception):
        if all(str(getattr(view, "device", "cpu")) == "cpu" for view in views):
            # With several views, the one with the fewest negative values stands for the image.
            return [*map(min, zip(*map(_shares_in_view, views), strict=True))]
    return []


def _shares_in_view(view: Any) -> Iterator[tuple[float, float]]:
    flat = view.reshape(len(view), -1)
    negative, zero = (flat < 0).sum(1) / flat.shape[1], (flat == 0).sum(1) / flat.shape[1]
    return zip(negative.tolist(), zero.tolist(), strict=True)


def _random_names(pipeline: Any) -> Iterator[str]:
    """Yields the names of torchvision's transforms that would draw once for a whole batch."""
    for transform in filter(torchvision_version, flatten(pipeline)):
        facts, p = facts_of(transform), getattr(transform, "p", None)
        p = p if isinstance(p, int | float) else None  # That of `RandomChoice` is its weights.
        if p == 0:
            continue
        if (
            facts.randomness is Randomness.OTHER
            or (facts.randomness is Randomness.WHETHER_TO_APPLY and p != 1)
            or any(len(set(getattr(transform, name))) > 1 for name in facts.ranges)
        ):
            yield type(transform).__name__
        else:
            yield from _random_names(getattr(transform, "transforms", []))
