"""Finds the images, labels and classes among the arrays of a file such as a pickle or an .npz."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.rows import IMAGE_SHAPE, Bytes
from cifarkit._formats.parsing import damage, label_arrays, naming, pixels, roles
from cifarkit._formats.parsing.labels import DecodedRows, LabelColumn

_MOST_PARTS = 100


_log = logging.getLogger("cifarkit")


class _Keys(NamedTuple):
    """Holds the names of one split's arrays."""

    images: str
    labels: str
    coarse: str | None
    split: str | None


def decode(values: Mapping[str, Any], where: str) -> list[DecodedRows]:
    """Returns the rows of each split: by the arrays' names or, failing that, by their shapes."""
    fine_names, coarse_names = class_lists(values, where)
    found = []
    for keys in _by_name(values, where) or _by_shape(values, where):
        planes = _images(values, keys.images, where)
        labels = label_arrays.decode(
            values[keys.labels], keys.labels, len(planes), where, fine_names
        )
        coarse = None
        if keys.coarse:
            coarse = label_arrays.decode(
                values[keys.coarse], keys.coarse, len(planes), where, coarse_names
            )
        found.append(DecodedRows(planes, labels, coarse, keys.split))
    if sum(map(pixels.are_images, values.values())) > len(found):
        _log.warning("cifarkit passed over images in %s that have no split or no labels.", where)
    return found


def class_lists(values: Mapping[str, Any], where: str) -> tuple[Names | None, Names | None]:
    def listed(role: tuple[str, ...]) -> Names | None:
        if not (key := roles.choose(role, values)):
            return None
        if not (texts := label_arrays.texts_in(values[key], key, where)):
            raise damage.malformed(where, f"{key!r} is not a list of names")
        return tuple(texts)

    return listed(roles.CLASSES), listed(roles.COARSE_CLASSES)


def labels_among(
    values: Mapping[str, Any], images: str, rows: int, has_rival: bool, where: str
) -> str | None:
    """Returns the key of these images' labels, by `roles.labels_for`."""
    lists = roles.present((*roles.CLASSES, *roles.COARSE_CLASSES), values)
    fitting = _fitting({k: v for k, v in values.items() if k not in lists}, rows, where)
    # Many rows that each have their own value hold ids.
    keys = [key for key, c in fitting.items() if rows <= 100 or len(np.unique(c.numbers)) < rows]
    # Labels that are named for these images count even if they are faulty, so the fault is seen.
    keys += [key for key in values if key not in keys and roles.are_namesakes(images, key)]
    return roles.labels_for(images, keys, has_rival, where)


def _by_name(values: Mapping[str, Any], where: str) -> list[_Keys]:
    by_split: dict[str | None, dict[str, str]] = defaultdict(dict)
    for name in values:
        words = roles.words(name)
        split = next(filter(None, map(naming.split_in, words)), None)
        by_split[split]["_".join(word for word in words if not naming.split_in(word))] = name
    stated = "".join(label_arrays.texts_in(values.get("batch_label"), "batch_label", where) or ())
    is_train_unnamed = "test" in by_split and "train" not in by_split  # As in data and test_data.
    rest = naming.split_in(stated) or ("train" if is_train_unnamed else None)

    found = []
    for split, own in by_split.items():
        if not (key := roles.choose(roles.IMAGES, own)):
            continue
        others = roles.without_coordinates([name for name in own if name != key])
        named = [own[name] for name in roles.present(roles.LABELS, others)]
        labels = named[0] if named else _labels_by_shape(values, own[key], where)
        if not labels:
            raise damage.missing(where, "labels", roles.LABELS, values)
        _warn_of_rivals(values, own[key], named, where)
        coarse = roles.choose(roles.COARSE, own)
        found.append(_Keys(own[key], labels, coarse and own[coarse], split or rest))
    return found


def _warn_of_rivals(values: Mapping[str, Any], images: str, keys: list[str], where: str) -> None:
    if len(keys) > 1 and pixels.are_images(values[images]):
        fitting = _fitting({key: values[key] for key in keys}, len(values[images]), where)
        if keys[0] in fitting:
            roles.warn_of_rivals({k: c.numbers.tolist() for k, c in fitting.items()}, where)


def _by_shape(values: Mapping[str, Any], where: str) -> list[_Keys]:
    if not (images := [key for key, value in values.items() if pixels.are_images(value)]):
        raise damage.missing(where, "images", roles.IMAGES, values)
    if len(images) > _MOST_PARTS:
        raise damage.malformed(
            where, f"it has over {_MOST_PARTS} arrays of images, and no usual name"
        )
    labels = {key: found for key in images if (found := _labels_by_shape(values, key, where))}
    if not labels:
        raise damage.missing(where, "labels", roles.LABELS, values)
    splits = {key: naming.split_in("_".join(roles.words(key))) for key in labels}
    sizes = [len(values[key]) for key in labels]
    are_unnamed = all(key.strip("ar_0123456789") == "" for key in labels)
    if are_unnamed and len(sizes) == 2 and sizes[0] > sizes[1]:  # As Keras's load_data gives them.
        splits = dict(zip(labels, ("train", "test"), strict=True))
    elif len(labels) > 1:
        uses = Counter(splits.values())
        splits = {
            key: split if split and uses[split] == 1 else key for key, split in splits.items()
        }
    return [_Keys(key, labels[key], roles.coarse_for(key, values), splits[key]) for key in labels]


def _labels_by_shape(values: Mapping[str, Any], images: str, where: str) -> str | None:
    if not pixels.are_images(values[images]):
        return None
    rows = len(values[images])
    alike = [
        key for key, value in values.items() if pixels.are_images(value) and len(value) == rows
    ]
    has_rival = roles.has_rival(images, alike)
    return labels_among(values, images, rows, has_rival, where)


def _fitting(values: Mapping[str, Any], rows: int, where: str) -> dict[str, LabelColumn]:
    """Returns the values that could be the labels of so many rows."""
    found = {}
    for key, value in values.items():
        with suppress(FormatError):
            if not pixels.are_images(value):
                found[key] = label_arrays.decode(value, key, rows, where, None)
    return found


def _images(values: Mapping[str, Any], key: str, where: str) -> Bytes:
    if not pixels.are_images(value := values[key]):
        found = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else "no array"
        raise damage.malformed(
            where, f"{key!r} is not (N, 3072), (N, 3, 32, 32) or (N, 32, 32, 3), but {found}"
        )
    images = pixels.as_bytes(value, where)
    if images.ndim == 2 and "batch_label" in values:  # The official format defines it as planes.
        images = images.reshape(-1, *IMAGE_SHAPE)
    return pixels.planes(images, where, is_official_layout=key == "data")
