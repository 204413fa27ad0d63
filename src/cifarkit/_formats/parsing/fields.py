"""Finds the images, labels and classes among the arrays of a file such as a pickle or an .npz."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.rows import IMAGE_SHAPE, Array, Bytes
from cifarkit._formats.parsing import naming, pixels, roles
from cifarkit._formats.parsing.labels import DecodedRows, LabelColumn

_MOST_PARTS = 100
_ONE_HOT_WIDTH = 1000  # Of nested lists only: a small pickle can nest them into an enormous array.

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
        labels = column(values[keys.labels], keys.labels, len(planes), where, fine_names)
        coarse = None
        if keys.coarse:
            coarse = column(values[keys.coarse], keys.coarse, len(planes), where, coarse_names)
        found.append(DecodedRows(planes, labels, coarse, keys.split))
    if sum(map(pixels.are_images, values.values())) > len(found):
        _log.warning("cifarkit passed over images in %s that have no split or no labels.", where)
    return found


def class_lists(values: Mapping[str, Any], where: str) -> tuple[Names | None, Names | None]:
    def listed(role: tuple[str, ...]) -> Names | None:
        if not (key := roles.choose(role, values)):
            return None
        if not (texts := _texts(values[key], key, where)):
            raise malformed(where, f"{key!r} is not a list of names")
        return tuple(texts)

    return listed(roles.CLASSES), listed(roles.COARSE_CLASSES)


def column(value: Any, key: str, rows: int, where: str, listed: Names | None) -> LabelColumn:
    """Returns labels that are stored as whole numbers, as names or one-hot."""
    if texts := _texts(value, key, where):
        result = LabelColumn.of_names(where, texts)
    elif (numbers := _numbers(value, rows)) is not None:
        result = LabelColumn(where, numbers, listed)
    else:
        raise malformed(where, f"{key!r} is not a list of whole numbers or of names, nor one-hot")
    if len(result.numbers) != rows:
        raise malformed(where, f"it has {rows:,} images but {len(result.numbers):,} {key!r}")
    return result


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


def missing(where: str, what: str, role: tuple[str, ...], present: Collection[str]) -> FormatError:
    return FormatError(
        f"{where}: has no {what}: it holds {str(list(present))[:300]}.",
        f"Name the {what} one of {', '.join(role)}.",
    )


def malformed(where: str, cause: str) -> FormatError:
    return FormatError(
        f"{where}: is not a CIFAR batch: {cause}.",
        "Save it again in that form, or get a fresh copy.",
    )


def _by_name(values: Mapping[str, Any], where: str) -> list[_Keys]:
    by_split: dict[str | None, dict[str, str]] = defaultdict(dict)
    for name in values:
        words = roles.words(name)
        split = next(filter(None, map(naming.split_in, words)), None)
        by_split[split]["_".join(word for word in words if not naming.split_in(word))] = name
    stated = "".join(_texts(values.get("batch_label"), "batch_label", where) or ())
    is_train_unnamed = "test" in by_split and "train" not in by_split  # As in data and test_data.
    rest = naming.split_in(stated) or ("train" if is_train_unnamed else None)

    found = []
    for split, own in by_split.items():
        if not (key := roles.choose(roles.IMAGES, own)):
            continue
        named = [own[name] for name in roles.present(roles.LABELS, own)]
        if key == "x" and "y" in own:
            named.sort(key=lambda name: name not in (own["y"], own.get("fine_labels")))
        labels = named[0] if named else _labels_by_shape(values, own[key], where)
        if not labels:
            raise missing(where, "labels", roles.LABELS, values)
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
        raise missing(where, "images", roles.IMAGES, values)
    if len(images) > _MOST_PARTS:
        raise malformed(where, f"it has over {_MOST_PARTS} arrays of images, and no usual name")
    labels = {key: found for key in images if (found := _labels_by_shape(values, key, where))}
    if not labels:
        raise missing(where, "labels", roles.LABELS, values)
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
                found[key] = column(value, key, rows, where, None)
    return found


def _images(values: Mapping[str, Any], key: str, where: str) -> Bytes:
    if not pixels.are_images(value := values[key]):
        found = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else "no array"
        raise malformed(
            where, f"{key!r} is not (N, 3072), (N, 3, 32, 32) or (N, 32, 32, 3), but {found}"
        )
    images = pixels.as_bytes(value, where)
    if images.ndim == 2 and "batch_label" in values:  # The official format defines it as planes.
        images = images.reshape(-1, *IMAGE_SHAPE)
    return pixels.planes(images, where, is_official_layout=key == "data")


def _numbers(value: Any, rows: int) -> Array | None:
    if isinstance(value, list) and _is_small_table(value, rows):
        value = np.array(value)
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        return None
    if value.ndim == 2 and len(value) == rows and value.shape[1] > 1:
        is_one_hot = ((value == 1).sum(axis=1) == 1).all() and np.count_nonzero(value) == rows
        return value.argmax(axis=1).astype(np.int64) if is_one_hot else None
    if value.size not in (*value.shape, 0) or value.dtype == bool:
        return None
    with np.errstate(all="ignore"):  # MATLAB stores labels as floats by default.
        are_whole = (np.abs(value.astype(np.float64)) < 2**62) & (value == value // 1)
    return value.astype(np.int64).ravel() if are_whole.all() else None


def _is_small_table(items: list[Any], rows: int) -> bool:
    """Returns whether the list has only numbers, or so many short rows of them, all alike."""

    def shape(item: Any) -> tuple[int, ...] | None:
        if isinstance(item, list) and len(item) <= _ONE_HOT_WIDTH and len(items) == rows:
            return (len(item),) if all(isinstance(n, int | float) for n in item) else None
        if isinstance(item, np.ndarray) and item.size <= _ONE_HOT_WIDTH and len(items) == rows:
            return tuple(item.shape)
        return () if isinstance(item, int | float) else None

    shapes = set(map(shape, items))
    return len(shapes) <= 1 and None not in shapes


def _texts(value: Any, key: str, where: str) -> list[str] | None:
    try:
        if isinstance(value, np.ndarray) and value.dtype.kind in "SU":
            if value.dtype.kind == "U":  # NumPy does not check that these are characters.
                value.tobytes().decode("utf-32-be" if value.dtype.str[0] == ">" else "utf-32-le")
            value = value.ravel().tolist()
        items = [value] if isinstance(value, str | bytes) else value
        if not (isinstance(items, list) and all(isinstance(item, str | bytes) for item in items)):
            return None
        # Decode each distinct text once: a pickle can repeat a long one at no cost.
        texts = {item: item if isinstance(item, str) else item.decode() for item in set(items)}
    except UnicodeDecodeError as error:
        problem = f"{where}: {key!r} has a name that is not UTF-8: {error.object[:50]!r}."
        raise FormatError(problem, "Save the names again as UTF-8, or as text.") from error
    return [texts[item] for item in items]
