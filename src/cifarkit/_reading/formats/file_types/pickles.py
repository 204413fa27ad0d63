"""Reads pickles, such as the batches of the python edition, and files from `torch.save`.

Their tuples, lists and dicts are flattened into named arrays, which parsing/fields.py interprets.
"""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from cifarkit._core.system.files import File
from cifarkit._reading.formats.file_types import torch
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, fields, pixels
from cifarkit._reading.formats.parsing.labels import DecodedImages, SingleArray
from cifarkit._reading.formats.parsing.pairing import Parents

_MAX_DEPTH = 3  # One more than in ((x_train, y_train), (x_test, y_test)).
_MAX_CONTAINER_SIZE = 16  # A longer list is data, and not a container of arrays.

KeyPath = tuple[str, ...]  # The keys that lead to a value.


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages] | SingleArray:
    return _interpret(torch.load_pickle(stream, file, budget), file.where, budget)


def decode_torch(
    stream: IO[bytes], file: File, budget: Budget
) -> list[DecodedImages] | SingleArray:
    return _interpret(torch.load(stream, file, budget), file.where, budget)


def variables(stream: IO[bytes], file: File, budget: Budget) -> dict[str, Any]:
    return _named_values(torch.load_pickle(stream, file, budget), file.where, budget)[0]


def _interpret(value: Any, where: str, budget: Budget) -> list[DecodedImages] | SingleArray:
    values, parents = _named_values(value, where, budget)
    unopened = [each for each in values.values() if isinstance(each, list | dict)]
    if _holds_images(unopened, where, budget):
        cause = "some of its images lie too deep, in a long list or under a key that is not text"
        raise damage.malformed(where, cause)
    if list(values) == ["0"]:
        return SingleArray(values["0"])
    return fields.decode(values, where, parents)


def _named_values(value: Any, where: str, budget: Budget) -> tuple[dict[str, Any], Parents]:
    """Returns the values under names such as "train_data" or "0_1", and what each is inside."""
    values, parents = {}, {}
    for path, leaf in _leaves((), value, where, budget):
        if (name := "_".join(path) or "0") in values and isinstance(leaf, list | np.ndarray):
            raise damage.malformed(where, f"two of its values go by the name {name!r}")
        values[name], parents[name] = leaf, path[:-1]
    return values, parents


def _leaves(path: KeyPath, value: Any, where: str, budget: Budget) -> Iterator[tuple[KeyPath, Any]]:
    # A pickle can repeat one value under many names at no cost, so charge for each name.
    budget.spend(100 * len(value) if isinstance(value, list | dict) else 0, where)
    value = _stack_images(value, where, budget)
    is_short_list = isinstance(value, list) and len(value) <= _MAX_CONTAINER_SIZE
    if is_short_list and _holds_images(value, where, budget):
        value = {str(k): part for k, part in enumerate(value)}
    if isinstance(value, dict) and len(path) < _MAX_DEPTH:
        parts = {k.decode("latin-1") if isinstance(k, bytes) else k: v for k, v in value.items()}
        for key in [key for key in parts if isinstance(key, str)]:
            yield from _leaves((*path, key[:200]), parts.pop(key), where, budget)
        if parts:
            yield (*path, "unnamed"), parts
        return
    if isinstance(value, np.ndarray):
        budget.spend(value.size, where)
        value.setflags(write=False)  # It may be shared, so it must not be rearranged in place.
    yield path, value


def _holds_images(value: Any, where: str, budget: Budget) -> bool:
    """Returns whether there is an image in the value, however deep. It may hold itself."""
    waiting, seen = [value], set()
    while waiting:
        if isinstance(part := waiting.pop(), list | dict) and id(part) not in seen:
            budget.spend(100 * len(part), where)
            seen.add(id(part))
            waiting += part.values() if isinstance(part, dict) else part
        elif pixels.are_images(part) or getattr(part, "shape", None) in pixels.SHAPES:
            return True
    return False


def _stack_images(value: Any, where: str, budget: Budget) -> Any:
    """Returns a list of images as one array, and a list of samples as a dict of columns."""
    if _is_image_list(value):
        budget.spend(len(value) * value[0].nbytes, where)
        return np.stack(value)
    is_pairs = isinstance(value, list) and all(isinstance(p, list) and len(p) == 2 for p in value)
    if is_pairs and _is_image_list(images := [image for image, _ in value]):
        return {"images": images, "labels": [label for _, label in value]}
    is_records = isinstance(value, list) and value and all(isinstance(r, dict) for r in value)
    if is_records and len(value[0]) <= _MAX_CONTAINER_SIZE:
        columns = {key: [record.get(key) for record in value] for key in value[0]}
        return columns if any(map(_is_image_list, columns.values())) else value
    return value


def _is_image_list(value: Any) -> bool:
    if not (isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)):
        return False
    kinds = {(item.shape, item.dtype) for item in value}
    return len(kinds) == 1 and value[0].shape in pixels.SHAPES
