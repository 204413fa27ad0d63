"""Finds the images, labels and classes among the named arrays of a pickle, MAT or .npz file."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cifarkit._core.arrays import IMAGE_SHAPE, Uint8Array
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.parsing import damage, naming, pairing, pixels, roles
from cifarkit._reading.formats.parsing.labels import (
    DecodedImages,
    LabelColumn,
    refuse_disagreement,
    texts_in,
)
from cifarkit._reading.formats.parsing.pairing import Parents

_MAX_UNNAMED_ARRAYS = 100


class _SplitKeys(NamedTuple):
    """Holds the names of one split's arrays."""

    images: str
    labels: str
    coarse: str | None
    split: str | None


def decode(
    values: Mapping[str, Any], where: str, parents: Parents | None = None
) -> list[DecodedImages]:
    """Returns the data of each split, found by the arrays' names or else by their shapes."""
    parts = _by_name(values, parents or {}, where) or _by_shape(values, parents or {}, where)
    fine_names, coarse_names = class_lists(values, where)
    uses = Counter(keys.split for keys in parts)
    arrays = (key for key, value in values.items() if pixels.are_images(value))
    unlabelled = tuple(key for key in arrays if key not in {keys.images for keys in parts})
    numbered = re.search(r"batch \d+ of (\d{1,9})$", _batch_label(values, where))
    batches = int(numbered[1]) if numbered else 0
    found = []
    for keys in parts:
        decoded = _images(values, keys.images, where)
        count, coarse = len(decoded), None
        fine = LabelColumn.of_array(where, keys.labels, values[keys.labels], count, fine_names)
        if key := keys.coarse:
            coarse = LabelColumn.of_array(where, key, values[key], count, coarse_names)
        is_distinct = len(parts) == 1 or (keys.split and uses[keys.split] == 1)
        split = keys.split if is_distinct else keys.images
        found.append(DecodedImages(decoded, fine, coarse, split, None, unlabelled, batches))
    return found


def class_lists(values: Mapping[str, Any], where: str) -> tuple[Names | None, Names | None]:
    def listed(role: tuple[str, ...]) -> Names | None:
        if not (key := roles.choose(role, values)):
            return None
        if not (texts := texts_in(values[key], key, where)):
            raise damage.malformed(where, f"{key!r} is not a list of names")
        return tuple(texts)

    return listed(roles.CLASSES), listed(roles.COARSE_CLASSES)


def _batch_label(values: Mapping[str, Any], where: str) -> str:
    """Returns how an official batch describes itself, as in "training batch 1 of 5"."""
    return "".join(texts_in(values.get("batch_label"), "batch_label", where) or ())


def _by_name(values: Mapping[str, Any], parents: Parents, where: str) -> list[_SplitKeys]:
    by_split: dict[str | None, dict[str, str]] = defaultdict(dict)
    spellings: dict[str | None, list[str]] = {}
    for name, value in values.items():
        words = roles.words(name)
        used = list(filter(naming.split_in, words))
        own = by_split[split := naming.split_in(used[0]) if used else None]
        role = "_".join(word for word in words if word not in used)
        is_repeated = role in own and pixels.are_images(values[own[role]])
        if pixels.are_images(value) and (is_repeated or spellings.setdefault(split, used) != used):
            return []  # As with val and valid, the usual names do not tell the parts apart.
        own[role] = name
    is_train_unnamed = "test" in by_split and "train" not in by_split  # As in data and test_data.
    rest = naming.split_in(_batch_label(values, where)) or ("train" if is_train_unnamed else None)

    found = []
    for split, own in by_split.items():
        if not (key := roles.choose(roles.IMAGES, own)):
            continue
        others = roles.without_coordinates([name for name in own if name != key])
        named = [own[name] for name in roles.present(roles.LABELS, others)]
        labels = named[0] if named else pairing.labels_of(own[key], values, parents, where)
        if not labels:
            raise damage.no_labels(where, roles.LABELS, values)
        if named[1:] and pixels.are_images(images := values[own[key]]):
            fitting = pairing.decodable_labels({k: values[k] for k in named}, len(images), where)
            if labels in fitting:
                refuse_disagreement({key: c.cells() for key, c in fitting.items()}, where)
        coarse = roles.choose(roles.COARSE, own)
        found.append(_SplitKeys(own[key], labels, coarse and own[coarse], split or rest))
    return found


def _by_shape(values: Mapping[str, Any], parents: Parents, where: str) -> list[_SplitKeys]:
    if not (images := [key for key, value in values.items() if pixels.are_images(value)]):
        raise damage.no_images(where, roles.IMAGES, values)
    if len(images) > _MAX_UNNAMED_ARRAYS:
        raise damage.malformed(where, f"it has over {_MAX_UNNAMED_ARRAYS} unnamed arrays of images")
    labels = {k: found for k in images if (found := pairing.labels_of(k, values, parents, where))}
    if not labels and images[1:]:
        problem = f"{where}: does not show which labels belong to {images[0]!r} or {images[1]!r}."
        raise FormatError(problem, "Save each pair as a tuple, or name it as in x_test and y_test.")
    if not labels:
        raise damage.no_labels(where, roles.LABELS, values)
    splits = {key: naming.split_in("_".join(roles.words(key))) for key in labels}
    sizes = [len(values[key]) for key in images if key.strip("ar_0123456789") == ""]
    if len(images) == len(labels) == len(sizes) == 2 and sizes[0] > sizes[1]:
        splits = dict(zip(labels, ("train", "test"), strict=True))  # As Keras gives them.
    return [_SplitKeys(k, labels[k], pairing.coarse_of(k, values), splits[k]) for k in labels]


def _images(values: Mapping[str, Any], key: str, where: str) -> Uint8Array:
    if not pixels.are_images(value := values[key]):
        found = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else "no array"
        shapes = "(N, 3072), (N, 3, 32, 32) or (N, 32, 32, 3)"
        raise damage.malformed(
            where, f"{key!r} is not {shapes}, but {found}", damage.NotADatasetError
        )
    images = pixels.to_uint8(value, where)
    if images.ndim == 2 and "batch_label" in values:  # The official format is always CHW.
        images = images.reshape(-1, *IMAGE_SHAPE)
    return pixels.to_chw(images, where)
