"""Draws labelled pictures of images."""

import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cifarkit._core.rows import SIDE, Int64Array, Uint8Array

if TYPE_CHECKING:
    from PIL.Image import Image

_LEAST_TILE = 2 * SIDE
_GAP = 2
_MARGIN = 10
_LINE = 16
_WIDTH = 1150


class Card(NamedTuple):
    """Holds a caption and the strip of images below it."""

    caption: str
    images: Sequence[Uint8Array]


def by_class(
    title: str, image_at: Callable[[int], Uint8Array], labels: Int64Array, classes: Sequence[str]
) -> bytes:
    """Draws the first few images of each class that is present."""
    present = np.unique(labels)
    per_class = 8 if len(present) <= 20 else 2
    rows = {label: np.flatnonzero(labels == label)[:per_class] for label in present}
    return draw(title, [Card(f"{k} {classes[k]}", [*map(image_at, rows[k])]) for k in rows])


def by_row(title: str, images: Iterable[Uint8Array], captions: Iterable[str]) -> bytes:
    """Draws every image under its caption."""
    return draw(title, [Card(c, [image]) for image, c in zip(images, captions, strict=True)])


def draw(title: str, cards: Sequence[Card]) -> bytes:
    """Returns the picture of the cards as a PNG file."""
    picture_of(title, cards).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def picture_of(title: str, cards: Sequence[Card]) -> "Image":
    """Draws the cards. Small images are zoomed without smoothing, so that the pixels show."""
    from PIL import Image, ImageDraw, ImageFont

    tile = max([_LEAST_TILE, *(max(image.shape) for card in cards for image in card.images)])
    font = ImageFont.load_default(12)
    widths = (max(font.getlength(c.caption), len(c.images) * (tile + _GAP)) for c in cards)
    across = math.ceil(max(widths, default=0)) + _MARGIN
    down = _LINE + tile + _MARGIN
    columns = max(1, min(len(cards), _WIDTH // across))
    top = 2 * _MARGIN + _LINE
    width = _MARGIN + max(columns * across, math.ceil(font.getlength(title)) + _MARGIN)
    picture = Image.new("RGB", (width, top + math.ceil(len(cards) / columns) * down), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((_MARGIN, _MARGIN), title, "black", font)
    for k, card in enumerate(cards):
        x, y = _MARGIN + k % columns * across, top + k // columns * down
        pen.text((x, y), card.caption, "black", font)
        for j, image in enumerate(card.images):
            zoom = tile // max(image.shape)
            zoomed = image.transpose(1, 2, 0).repeat(zoom, 0).repeat(zoom, 1)
            picture.paste(Image.fromarray(zoomed), (x + j * (tile + _GAP), y + _LINE))
    return picture
