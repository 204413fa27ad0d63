"""Decides which array holds the labels of which images."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from cifarkit._core.errors import FormatError
from cifarkit._reading.formats.parsing import label_arrays, naming, pixels, roles
from cifarkit._reading.formats.parsing.labels import LabelColumn, may_be_ids

Homes = Mapping[str, object]  # The tuple or dict that each value is in, where a file nests them.


def labels_of(images: str, values: Mapping[str, Any], homes: Homes, where: str) -> str | None:
    """Returns the key of these images' labels. Those that are stored beside them go first."""
    if not pixels.are_images(values[images]):
        return None
    rows, home = len(values[images]), homes.get(images)
    as_many = [k for k, value in values.items() if pixels.are_images(value) and len(value) == rows]
    usable = candidates(images, rows, values, where)
    if not (beside := [key for key in usable if homes.get(key) == home]):
        return by_name(images, usable, as_many, where)
    taken = set(map(homes.get, as_many))
    loose = [key for key in usable if homes.get(key) not in taken and roles.says_labels(key)]
    found = by_name(images, beside + loose, [k for k in as_many if homes.get(k) == home], where)
    if found in loose and (other := by_name(images, beside, [], where)):
        raise _unclear(images, [other, found], where)
    return found


def candidates(images: str, rows: int, values: Mapping[str, Any], where: str) -> list[str]:
    """Returns the keys of the values that could be the labels of so many images."""
    lists = roles.present((*roles.CLASSES, *roles.COARSE_CLASSES), values)
    columns = fitting({k: v for k, v in values.items() if k not in lists}, rows, where)
    keys = [key for key, column in columns.items() if not may_be_ids(column.numbers.tolist())]
    # Labels that are named for these images count even if they are faulty, so the fault is seen.
    keys += [key for key in values if key not in keys and are_namesakes(images, key)]
    return list(filter(roles.may_be_labels, keys))


def by_name(images: str, keys: Collection[str], as_many: Collection[str], where: str) -> str | None:
    """Returns which of the `keys` has the labels of these images, or raises if that is unclear.

    An unlike name counts only if no other of the `as_many` images could own those labels.
    """
    own, split = roles.qualifiers(images), naming.split_in(images)
    rivals = [name for name in as_many if name != images]
    splits = set(map(naming.split_in, rivals))
    is_rivalled = splits & {None, split} if split else splits
    # Labels that name no split are not these if another split, with none of its own, fits them.
    is_contested = split and splits - {None, split, *map(naming.split_in, keys)}
    suited = (split,) if is_contested else (None, split)
    usable = [key for key in keys if naming.split_in(key) in suited]
    usable = usable or ([] if split or rivals else list(keys))
    # A rival's own labels are shared, as by x and x_noisy, only if no other labels are left over.
    owned = set(map(roles.qualifiers, rivals))
    spare = [key for key in usable if roles.qualifiers(key) not in owned]
    shared = spare if any(map(roles.says_labels, spare)) else usable
    found = [key for key in usable if roles.qualifiers(key) == own]
    found = found or [key for key in shared if roles.qualifiers(key) < own]
    found = found or ([] if is_rivalled else usable)
    if len(found := list(filter(roles.says_labels, found)) or found) > 1:
        raise _unclear(images, found, where)
    return next(iter(found), None)


def coarse_of(images: str, keys: Collection[str]) -> str | None:
    coarse = (key for key in keys if "coarse" in roles.words(key))
    return next((key for key in coarse if roles.qualifiers(key) == roles.qualifiers(images)), None)


def are_namesakes(images: str, labels: str) -> bool:
    """Returns whether the names belong together, as x_train and y_train do."""
    return roles.says_labels(labels) and roles.qualifiers(images) == roles.qualifiers(labels)


def fitting(values: Mapping[str, Any], rows: int, where: str) -> dict[str, LabelColumn]:
    """Returns the values that decode as the labels of so many rows."""
    found = {}
    for key, value in values.items():
        with suppress(FormatError):
            if not pixels.are_images(value):
                found[key] = label_arrays.decode(value, key, rows, where, None)
    return found


def _unclear(images: str, keys: list[str], where: str) -> FormatError:
    problem = f"{where}: {keys[0]!r} and {keys[1]!r} could each be the labels of {images!r}."
    return FormatError(problem, "Name the images x and their labels y, or x_train and y_train.")
