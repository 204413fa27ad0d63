"""Draws a batch as a picture, whatever its layout, type and normalisation."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cifarkit._core.grid import Card, picture_of
from cifarkit._core.known_sets import catalog
from cifarkit._core.pixels import Normalization, Normalize, resolve
from cifarkit._core.rows import PAD_LABEL, Array, Uint8Array

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_IMAGES, _MOST_PIXELS = 4096, 2**26


def grid(
    images: Any,
    labels: Any = None,
    classes: Sequence[str] | None = None,
    normalize: Normalization = None,
) -> "Image":
    """Returns a batch as a PIL image, with each row under its label.

    >>> images, labels = cifarkit.Loader(train, 16).batch(0, 0)
    >>> cifarkit.grid(images, labels, train.classes).save("batch.png")

    Args:
        images: an array or tensor in any layout and dtype that a loader gives, or a tuple of views.
        labels: a number for each row, or soft labels.
        classes: the names that the labels index.
        normalize: the normalisation that the images have had, which is undone. For "standard" and
            "legacy", `classes` tells whose statistics those are.
    """
    if isinstance(classes, str):
        raise ValueError(f"classes must be a list of names, not {classes!r}")
    views = [_planes(view) for view in (images if isinstance(images, tuple | list) else [images])]
    if len(counts := set(map(len, views))) != 1:
        raise ValueError(f"the views must have one number of rows, not {sorted(counts)}")
    (count,) = counts
    side = max(max(view.shape[2:]) for view in views)
    if count * len(views) > (most := min(_MOST_IMAGES, _MOST_PIXELS // side**2)):
        raise ValueError(f"a grid holds up to {most:,} images of this size: pass a slice")
    captions = [""] * count if labels is None else _captions(_array(labels), count, classes)
    numbers = resolve(normalize, _entry(normalize, classes))
    strips = zip(*(_bytes(view, numbers) for view in views), strict=True)
    return picture_of(f"{count:,} rows", [*map(Card, captions, strips)])


def _array(value: Any) -> Array:
    if hasattr(value, "detach"):  # It is a torch tensor, perhaps of bfloat16 or on a device.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    return np.asarray(value)


def _planes(images: Any) -> Array:
    """Returns one view as (N, 3, height, width)."""
    array = _array(images)
    if array.dtype.kind in "fV" or array.dtype == np.uint8:  # JAX's bfloat16 is of kind V.
        if array.ndim == 2 and 3 * (side := math.isqrt(array.shape[1] // 3)) ** 2 == array.shape[1]:
            array = array.reshape(len(array), 3, side, side)
        if array.ndim == 4 and 3 in array.shape[1::2] and all(array.shape[1:]):
            return array if array.shape[1] == 3 else array.transpose(0, 3, 1, 2)
    raise ValueError(
        "images must be floats or uint8, as (N, 3, H, W), (N, H, W, 3) or flat rows of square "
        f"images, not {array.dtype} of shape {array.shape}"
    )


def _entry(normalize: object, classes: Sequence[str] | None) -> catalog.CatalogEntry | None:
    if not (isinstance(normalize, str) and normalize in ("standard", "legacy")):
        return None
    names = set(() if classes is None else classes)
    fits = [e for e in catalog.ENTRIES.values() if names <= {*e.classes, *e.superclasses}]
    if len(fits) != 1:
        raise ValueError(
            f"normalize={normalize!r} differs from set to set: pass classes=dataset.classes with "
            "the official names, or normalize=cifarkit.Normalize(mean, std)"
        )
    return fits[0]


def _bytes(planes: Array, numbers: Normalize) -> Uint8Array:
    if planes.dtype == np.uint8:
        return planes
    values = numbers._undone(planes)
    outside = ~((values >= -2) & (values <= 257))  # 16-bit types round by a grey level or two.
    # Erasing with noise leaves a few such values, and a wrong `normalize` many.
    if np.count_nonzero(outside) > 0.05 * outside.size:
        raise ValueError(
            f"{outside.mean():.0%} of the values lie beyond black or white. Give grid() the "
            "normalize= that the images have had, or clip them yourself"
        )
    shown: Uint8Array = np.nan_to_num(values).clip(0, 255).astype(np.uint8)
    return shown


def _captions(labels: Array, count: int, classes: Sequence[str] | None) -> list[str]:
    def name(label: int) -> str:
        if label == PAD_LABEL:
            return "padding"
        if classes is not None and not 0 <= label < len(classes):
            raise ValueError(f"labels must be from 0 to {len(classes) - 1}, not {label}")
        return str(label if classes is None else classes[label])

    def largest_shares(row: Array) -> str:
        labels = [label for label in np.argsort(-row)[:2] if row[label] > 0]
        return ", ".join(f"{row[label]:.0%} {name(label)}" for label in labels) or "padding"

    if labels.shape in [(count,), (count, 1)] and labels.dtype.kind in "iu":
        return [*map(name, labels.ravel().tolist())]
    if labels.ndim == 2 and len(labels) == count:
        return [*map(largest_shares, labels.astype(np.float32))]
    raise ValueError(
        f"labels must be {count:,} whole numbers or rows of soft labels, "
        f"not {labels.dtype} of shape {labels.shape}"
    )
