"""Opens the transforms in earlier releases' pickles, which call a function to make each one."""

from typing import Any

from cifarkit._batches.transforms.base import TRANSFORMS, Transform


def rebuilt(name: str, arguments: dict[str, Any], text: str) -> Transform:
    """Makes the transform of that name, which prints as `text`. Pickles call it by this name."""
    transform = object.__new__(TRANSFORMS[name])
    transform.__setstate__((arguments, text))
    return transform
