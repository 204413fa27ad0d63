"""Draws grids of labelled images, for `cifarkit.grid`, `cifarkit show` and notebooks."""

import io
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cifarkit._core.arrays import PAD_LABEL, SIDE, Array, Int64Array, Uint8Array
from cifarkit._core.known_sets import catalog
from cifarkit._core.pixels import Normalization, Normalize, resolve

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_IMAGES, _MAX_PIXELS = 4096, 2**26

# The layout, in pixels.
_MIN_TILE = 2 * SIDE
_GAP = 2
_MARGIN = 10
_LINE_HEIGHT = 16
_MAX_WIDTH = 1150


class Card(NamedTuple):
    """Holds one cell of a grid: a caption, and the uint8 CHW images shown side by side below it."""

    caption: str
    images: Sequence[Uint8Array]


def grid(
    images: Any,
    labels: Any = None,
    classes: Sequence[str] | None = None,
    normalize: Normalization = None,
) -> "Image":
    """Returns a batch as a PIL image, with each image under its label.

    >>> images, labels = cifarkit.Loader(train, 16).batch(0, 0)
    >>> cifarkit.grid(images, labels, train.classes).save("batch.png")

    Args:
        images: an array or tensor in any layout and dtype that a loader gives, or a tuple of views.
        labels: a number for each image, or soft labels.
        classes: the names that the labels index.
        normalize: the normalisation that was applied, so that it can be undone. For "standard" and
            "legacy", `classes` tells which dataset's statistics to use.
    """
    if isinstance(classes, str):
        raise ValueError(f"classes must be a list of names, not {classes!r}")
    views = [_to_nchw(view) for view in (images if isinstance(images, tuple | list) else [images])]
    if len(counts := set(map(len, views))) != 1:
        raise ValueError(f"the views must have the same number of images, not {sorted(counts)}")
    (count,) = counts
    side = max(max(view.shape[2:]) for view in views)
    if count * len(views) > (limit := min(_MAX_IMAGES, _MAX_PIXELS // side**2)):
        raise ValueError(f"a grid holds up to {limit:,} images of this size: pass a slice")
    captions = [""] * count if labels is None else _captions(_to_numpy(labels), count, classes)
    statistics = resolve(normalize, _find_dataset(normalize, classes))
    views_by_image = zip(*(_to_uint8(view, statistics) for view in views), strict=True)
    return _draw_cards(f"{count:,} images", [*map(Card, captions, views_by_image)])


def by_class(
    title: str, image_at: Callable[[int], Uint8Array], labels: Int64Array, classes: Sequence[str]
) -> bytes:
    """Draws the first few images of each class that is present, as a PNG file."""
    present = np.unique(labels)
    per_class = 8 if len(present) <= 20 else 2
    indices = {label: np.flatnonzero(labels == label)[:per_class] for label in present}
    return draw_png(
        title, [Card(f"{k} {classes[k]}", [*map(image_at, indices[k])]) for k in indices]
    )


def draw_png(title: str, cards: Sequence[Card]) -> bytes:
    """Draws the cards, and returns the content of a PNG file."""
    _draw_cards(title, cards).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _draw_cards(title: str, cards: Sequence[Card]) -> "Image":
    """Draws the cards. Small images are zoomed without smoothing, so that the pixels show."""
    from PIL import Image, ImageDraw, ImageFont

    tile = max([_MIN_TILE, *(max(image.shape) for card in cards for image in card.images)])
    font = ImageFont.load_default(12)
    widths = (max(font.getlength(c.caption), len(c.images) * (tile + _GAP)) for c in cards)
    card_width = math.ceil(max(widths, default=0)) + _MARGIN
    card_height = _LINE_HEIGHT + tile + _MARGIN
    columns = max(1, min(len(cards), _MAX_WIDTH // card_width))
    top = 2 * _MARGIN + _LINE_HEIGHT
    width = _MARGIN + max(columns * card_width, math.ceil(font.getlength(title)) + _MARGIN)
    sheet = Image.new("RGB", (width, top + math.ceil(len(cards) / columns) * card_height), "white")
    canvas = ImageDraw.Draw(sheet)
    canvas.text((_MARGIN, _MARGIN), title, "black", font)
    for k, card in enumerate(cards):
        x, y = _MARGIN + k % columns * card_width, top + k // columns * card_height
        canvas.text((x, y), card.caption, "black", font)
        for j, image in enumerate(card.images):
            zoom = tile // max(image.shape)
            zoomed = image.transpose(1, 2, 0).repeat(zoom, 0).repeat(zoom, 1)
            sheet.paste(Image.fromarray(zoomed), (x + j * (tile + _GAP), y + _LINE_HEIGHT))
    return sheet


def _to_numpy(value: Any) -> Array:
    if hasattr(value, "detach"):  # It is a torch tensor, perhaps of bfloat16 or on a device.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    return np.asarray(value)


def _to_nchw(images: Any) -> Array:
    """Returns one view as (N, 3, height, width)."""
    array = _to_numpy(images)
    if array.dtype.kind in "fV" or array.dtype == np.uint8:  # JAX's bfloat16 is of kind V.
        if array.ndim == 2 and 3 * (side := math.isqrt(array.shape[1] // 3)) ** 2 == array.shape[1]:
            array = array.reshape(len(array), 3, side, side)
        if array.ndim == 4 and 3 in array.shape[1::2] and all(array.shape[1:]):
            return array if array.shape[1] == 3 else array.transpose(0, 3, 1, 2)
    raise ValueError(
        "images must be floats or uint8, as (N, 3, H, W), (N, H, W, 3) or (N, 3 * side * side), "
        f"not {array.dtype} of shape {array.shape}"
    )


def _find_dataset(normalize: object, classes: Sequence[str] | None) -> catalog.CatalogEntry | None:
    """Returns the dataset that has these classes, if `normalize` needs its statistics."""
    if not (isinstance(normalize, str) and normalize in ("standard", "legacy")):
        return None
    names = set(() if classes is None else classes)
    matches = [e for e in catalog.ENTRIES.values() if names <= {*e.classes, *e.superclasses}]
    if len(matches) != 1:
        raise ValueError(
            f"normalize={normalize!r} differs from set to set: pass classes=dataset.classes with "
            "the official names, or normalize=cifarkit.Normalize(mean, std)"
        )
    return matches[0]


def _to_uint8(images: Array, statistics: Normalize) -> Uint8Array:
    if images.dtype == np.uint8:
        return images
    values = statistics._undone(images)
    outside = ~((values >= -2) & (values <= 257))  # 16-bit types round by a grey level or two.
    # Erasing with noise leaves a few such values, and a wrong `normalize` many.
    if np.count_nonzero(outside) > 0.05 * outside.size:
        raise ValueError(
            f"{outside.mean():.0%} of the values are outside the range of pixels. Give grid() the "
            "normalize= that was applied to the images, or clip them yourself"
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

    def top_two(shares: Array) -> str:
        labels = [label for label in np.argsort(-shares)[:2] if shares[label] > 0]
        return ", ".join(f"{shares[label]:.0%} {name(label)}" for label in labels) or "padding"

    if labels.shape in [(count,), (count, 1)] and labels.dtype.kind in "iu":
        return [*map(name, labels.ravel().tolist())]
    if labels.ndim == 2 and len(labels) == count:
        return [*map(top_two, labels.astype(np.float32))]
    raise ValueError(
        f"labels must be {count:,} whole numbers or soft labels, "
        f"not {labels.dtype} of shape {labels.shape}"
    )
