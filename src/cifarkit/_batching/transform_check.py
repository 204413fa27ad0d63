"""Warns of a `transform=` that takes normalised images for ones from 0 to 1."""

import logging
from collections.abc import Callable
from typing import Any

_log = logging.getLogger("cifarkit")


def checked_call(transform: Callable[[Any], Any], images: Any) -> Any:
    """Returns `transform(images)`, with a warning if it has cut off images' negative values."""
    if isinstance(images, tuple) or str(getattr(images, "device", "cpu")) != "cpu":
        return transform(images)  # Reading a device's values would make the host wait.
    had_negatives = _have_negatives(images)  # This comes first, as the transform may work in place.
    result = transform(images)
    is_alike = type(result) is type(images) and result.shape[:1] == images.shape[:1]
    if is_alike and (count := sum(map(bool.__gt__, had_negatives, _have_negatives(result)))):
        _log.warning(
            "cifarkit: transform= runs after normalising, and it has removed every negative value "
            "from %d of %d images. torchvision's colour transforms and policies do that, since "
            "they expect values from 0 to 1. Pass those as augment= instead.",
            count,
            len(images),
        )
    return result


def _have_negatives(images: Any) -> list[bool]:
    return (images.reshape(len(images), -1) < 0).any(1).tolist()  # type: ignore[no-any-return]
