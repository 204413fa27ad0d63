"""Gives a name to each array in the tuples, lists and dicts that a pickle can nest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cifarkit._formats.limits import Budget
from cifarkit._formats.parsing import pixels

_DEPTH = 2  # As in ((x_train, y_train), (x_test, y_test)).
_PARTS = 16  # A longer list is data, and not a container of arrays.


def named_values(value: Any, where: str, budget: Budget) -> dict[str, Any]:
    """Returns the values under names such as "data", "train_data" or, in nested tuples, "0_1"."""
    return dict(_leaves("", value, _DEPTH, where, budget))


def _leaves(
    name: str, value: Any, depth: int, where: str, budget: Budget
) -> Iterator[tuple[str, Any]]:
    # A pickle can repeat one value under many names at no cost, so each name pays for it.
    budget.spend(100 * len(value) if isinstance(value, list | dict) else 0, where)
    value = _stacked(value, where, budget)
    if depth >= 0 and (parts := _parts(value)) is not None:
        for key, part in parts.items():
            yield from _leaves(f"{name}_{key}" if name else key, part, depth - 1, where, budget)
        return
    if isinstance(value, np.ndarray):
        budget.spend(value.size, where)
        value.setflags(write=False)  # It may be shared, so it must not be rearranged in place.
    yield name or "0", value


def _parts(value: Any) -> dict[str, Any] | None:
    """Returns what a container holds, by key or by place, or None if the value is data."""
    if isinstance(value, dict):
        texts = {k.decode("latin-1") if isinstance(k, bytes) else k: v for k, v in value.items()}
        return {key[:200]: part for key, part in texts.items() if isinstance(key, str)}
    if isinstance(value, list) and len(value) <= _PARTS and _has_images(value, _DEPTH):
        return {str(place): part for place, part in enumerate(value)}
    return None


def _has_images(value: Any, depth: int) -> bool:
    if depth and isinstance(value, dict | list) and len(value) <= _PARTS:
        parts = value.values() if isinstance(value, dict) else value
        return any(_is_image_list(part) or _has_images(part, depth - 1) for part in parts)
    return pixels.are_images(value)


def _stacked(value: Any, where: str, budget: Budget) -> Any:
    """Returns a list of images as one array, and a list of rows as a dict of columns."""
    if _is_image_list(value):
        budget.spend(len(value) * value[0].nbytes, where)
        return np.stack(value)
    is_pairs = isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value)
    if is_pairs and _is_image_list(images := [image for image, _ in value]):
        return {"images": images, "labels": [label for _, label in value]}
    is_records = isinstance(value, list) and value and all(isinstance(r, dict) for r in value)
    if is_records and len(value[0]) <= _PARTS:
        columns = {key: [record.get(key) for record in value] for key in value[0]}
        return columns if any(map(_is_image_list, columns.values())) else value
    return value


def _is_image_list(value: Any) -> bool:
    if not (isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)):
        return False
    kinds = {(item.shape, item.dtype) for item in value}
    return len(kinds) == 1 and value[0].shape in pixels.SHAPES
