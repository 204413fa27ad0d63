"""Decides which array in a file holds the labels of which images, or raises if that is unclear.

An array's *qualifiers* are the words in its name that set it apart, such as "train" in x_train.
Its *parent* is the tuple or dict that it is in, where a file nests its arrays.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from cifarkit._core.errors import FormatError
from cifarkit._reading.formats.parsing import naming, pixels, roles
from cifarkit._reading.formats.parsing.labels import LabelColumn, may_be_ids

Parents = Mapping[str, object]  # The parent of each array.


def labels_of(images: str, values: Mapping[str, Any], parents: Parents, where: str) -> str | None:
    """Returns the key of these images' labels. Arrays in the images' own parent go first."""
    if not pixels.are_images(values[images]):
        return None
    count, parent = len(values[images]), parents.get(images)
    same_size = [k for k, v in values.items() if pixels.are_images(v) and len(v) == count]
    keys = possible_labels(images, count, values, where)
    if not (inside := [key for key in keys if parents.get(key) == parent]):
        return choose_by_name(images, keys, same_size, where)
    # Labels in a parent with no images may be meant too. If both kinds fit, it is an error.
    with_images = set(map(parents.get, same_size))
    outside = [k for k in keys if parents.get(k) not in with_images and roles.means_labels(k)]
    images_inside = [key for key in same_size if parents.get(key) == parent]
    found = choose_by_name(images, inside + outside, images_inside, where)
    if found in outside and (other := choose_by_name(images, inside, [], where)):
        raise _unclear(images, [other, found], where)
    return found


def possible_labels(images: str, count: int, values: Mapping[str, Any], where: str) -> list[str]:
    """Returns the keys of the values that could be the labels of `count` images."""
    lists = roles.present((*roles.CLASSES, *roles.COARSE_CLASSES), values)
    columns = decodable_labels({k: v for k, v in values.items() if k not in lists}, count, where)
    keys = [key for key, column in columns.items() if not may_be_ids(column.numbers.tolist())]
    # Labels that are named for these images count even if they are faulty, so the fault is seen.
    keys += [key for key in values if key not in keys and names_match(images, key)]
    return list(filter(roles.may_be_labels, keys))


def choose_by_name(
    images: str, keys: Collection[str], same_size: Collection[str], where: str
) -> str | None:
    """Returns which of `keys` has the labels of `images`. `same_size` lists equally many images."""
    split, qualifiers = naming.split_in(images), roles.qualifiers(images)
    others = [name for name in same_size if name != images]
    other_splits = set(map(naming.split_in, others))

    # 1. The labels must name the same split or none. If other images of this size name a split
    #    that no labels name, then labels with no split could be theirs, and do not count.
    unlabelled_splits = other_splits - {None, split, *map(naming.split_in, keys)}
    allowed = (split,) if split and unlabelled_splits else (split, None)
    eligible = [key for key in keys if naming.split_in(key) in allowed]
    if not (eligible or split or others):  # The only images, with no split, accept any labels.
        eligible = list(keys)

    # 2. Labels with the same qualifiers win, as y_train does for x_train.
    found = [key for key in eligible if roles.qualifiers(key) == qualifiers]

    # 3. Next come labels with only some of those qualifiers, as y for x_noisy. Labels that match
    #    other images exactly are shared in this way only if no further labels are left over.
    if not found:
        of_others = set(map(roles.qualifiers, others))
        left_over = [key for key in eligible if roles.qualifiers(key) not in of_others]
        shared = left_over if any(map(roles.means_labels, left_over)) else eligible
        found = [key for key in shared if roles.qualifiers(key) < qualifiers]

    # 4. Last comes any name at all, if no other images could own those labels.
    if not found and not (other_splits & {None, split} if split else others):
        found = eligible

    # 5. Of several, a name that says "labels" wins. If that leaves several, it is an error.
    found = list(filter(roles.means_labels, found)) or found
    if len(found) > 1:
        raise _unclear(images, found, where)
    return found[0] if found else None


def coarse_of(images: str, keys: Collection[str]) -> str | None:
    coarse = (key for key in keys if "coarse" in roles.words(key))
    return next((key for key in coarse if roles.qualifiers(key) == roles.qualifiers(images)), None)


def names_match(images: str, labels: str) -> bool:
    """Returns whether the names belong together, as x_train and y_train do."""
    return roles.means_labels(labels) and roles.qualifiers(images) == roles.qualifiers(labels)


def decodable_labels(values: Mapping[str, Any], count: int, where: str) -> dict[str, LabelColumn]:
    """Returns the values that decode as the labels of `count` images."""
    found = {}
    for key, value in values.items():
        with suppress(FormatError):
            if not pixels.are_images(value):
                found[key] = LabelColumn.of_array(where, key, value, count)
    return found


def _unclear(images: str, keys: list[str], where: str) -> FormatError:
    problem = f"{where}: {keys[0]!r} and {keys[1]!r} could each be the labels of {images!r}."
    return FormatError(problem, "Name the images x and their labels y, or x_train and y_train.")
