"""Finds the images, labels and classes among the named arrays of a pickle, .mat or .npz file."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, SIDE, Bytes
from cifarkit._formats.parsing import naming
from cifarkit._formats.parsing.labels import DecodedRows, LabelColumn

# Of several names that are present, the first counts.
IMAGES = ("img", "image", "images", "data", "x")
LABELS = ("fine_labels", "fine_label", "labels", "label", "y", "targets", "target", "class")
COARSE = ("coarse_labels", "coarse_label", "coarse_y")
_CLASSES = ("fine_label_names", "label_names", "classes", "class_names")
_COARSE_CLASSES = ("coarse_label_names", "coarse_classes")
_SHAPES = ((IMAGE_BYTES,), IMAGE_SHAPE, (SIDE, SIDE, 3))

_log = logging.getLogger("cifarkit")


def choose(role: tuple[str, ...], present: Collection[str]) -> str | None:
    """Returns the first of the names in `role` that is present, as the file spells it."""
    by_plain = {class_names.plain(name): name for name in present}
    return next((by_plain[name] for name in role if name in by_plain), None)


def decode(values: Mapping[str, Any], where: str) -> list[DecodedRows]:
    """Returns the rows of each split that the names tell apart, as x_train and test_x do."""
    by_split: dict[str | None, dict[str, Any]] = defaultdict(dict)
    for name, value in values.items():
        words = class_names.plain(name).split("_")
        split = next(filter(None, map(naming.split_in, words)), None)
        by_split[split]["_".join(word for word in words if not naming.split_in(word))] = value
    fine_names, coarse_names = class_lists(values, where)
    stated = "".join(_texts(values.get("batch_label")) or ())

    found = []
    for split, own in by_split.items():
        if (key := choose(IMAGES, own)) and (label_key := choose(LABELS, own)):
            pixels = images(own[key], key, where)
            labels = column(own[label_key], label_key, len(pixels), where, fine_names)
            coarse = None
            if coarse_key := choose(COARSE, own):
                coarse = column(own[coarse_key], coarse_key, len(pixels), where, coarse_names)
            # Beside test_data, plain data is the training split.
            rest = "train" if "test" in by_split and "train" not in by_split else None
            own_split = split or naming.split_in(stated) or rest
            found.append(DecodedRows(pixels, labels, coarse, own_split))
        elif key:
            raise missing(where, "labels", LABELS, values)
    if not found:
        raise missing(where, "images", IMAGES, values)
    arrays = [v for v in values.values() if isinstance(v, np.ndarray) and v.shape[1:] in _SHAPES]
    if len(arrays) > len(found):
        _log.warning("cifarkit passed over images in %s whose name tells no split.", where)
    return found


def class_lists(values: Mapping[str, Any], where: str) -> tuple[Names | None, Names | None]:
    def listed(role: tuple[str, ...]) -> Names | None:
        if not (key := choose(role, values)):
            return None
        if not (texts := _texts(values[key])):
            raise malformed(where, f"{key!r} is not a list of names")
        return tuple(texts)

    return listed(_CLASSES), listed(_COARSE_CLASSES)


def images(value: Any, key: str, where: str) -> Bytes:
    """Returns the array as (N, 3, 32, 32). A flat row is three planes, as in official editions."""
    is_array = isinstance(value, np.ndarray)
    if not is_array or value.dtype != np.uint8 or value.shape[1:] not in _SHAPES:
        found = f"{value.dtype} {value.shape}" if is_array else "no array"
        raise malformed(
            where, f"{key!r} is not uint8 (N, 3072), (N, 3, 32, 32) or (N, 32, 32, 3), but {found}"
        )
    planar = value.transpose(0, 3, 1, 2) if value.shape[-1] == 3 else value
    return np.ascontiguousarray(planar).reshape(-1, *IMAGE_SHAPE)


def column(value: Any, key: str, rows: int, where: str, listed: Names | None) -> LabelColumn:
    if texts := _texts(value):
        result = LabelColumn.of_names(where, texts)
    else:
        # Only a flat list reaches NumPy: a small pickle can nest lists into an enormous array.
        if isinstance(value, list) and all(isinstance(v, int | float) for v in value):
            value = np.array(value)
        is_flat = isinstance(value, np.ndarray) and value.size in (*value.shape, 0)
        if not (is_flat and value.dtype.kind in "iuf" and _are_whole(value)):
            raise malformed(where, f"{key!r} is not a list of whole numbers or of names")
        result = LabelColumn(where, value.astype(np.int64).ravel(), listed)
    if len(result.numbers) != rows:
        raise malformed(where, f"it has {rows:,} images but {len(result.numbers):,} {key!r}")
    return result


def missing(where: str, what: str, role: tuple[str, ...], present: Collection[str]) -> FormatError:
    return FormatError(
        f"{where}: has no {what}: it holds {str(list(present))[:300]}.",
        f"The {what} must be named one of {', '.join(role)}.",
    )


def malformed(where: str, cause: str) -> FormatError:
    return FormatError(
        f"{where}: is not a CIFAR batch: {cause}.",
        "Save it again in that form, or get a fresh copy.",
    )


def _are_whole(numbers: Any) -> bool:
    """Returns whether all are whole numbers. MATLAB stores labels as floats by default."""
    with np.errstate(all="ignore"):
        in_range = np.abs(numbers.astype(np.float64)) < 2**62
        return bool(np.all(in_range & (numbers == numbers // 1)))


def _texts(value: Any) -> list[str] | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "SU":
        value = value.ravel().tolist()
    items = [value] if isinstance(value, str | bytes) else value
    if not (isinstance(items, list) and all(isinstance(item, str | bytes) for item in items)):
        return None
    # Decode each distinct text once: a pickle can repeat a long one at no cost.
    texts = {i: i if isinstance(i, str) else i.decode(errors="replace") for i in set(items)}
    return [texts[item] for item in items]
