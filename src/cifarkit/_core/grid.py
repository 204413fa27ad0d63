"""Labelled pictures of a dataset."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cifarkit._core.rows import SIDE, Bytes

if TYPE_CHECKING:
    from PIL import Image

    from cifarkit._core.dataset import Dataset

_ZOOM = 2  # Without smoothing, so that what you see is the pixels.
_TILE = SIDE * _ZOOM
_GAP = 2
_MARGIN = 10
_LINE = 16
_WIDTH = 1150


class _Card(NamedTuple):
    """A caption over a strip of images."""

    caption: str
    images: Sequence[Bytes]


def by_class(dataset: Dataset, title: str) -> Image.Image:
    """The first few images of each class that is present."""
    present = np.unique(dataset.labels)
    per_class = 8 if len(present) <= 20 else 2
    cards = []
    for label in present:
        rows = np.flatnonzero(dataset.labels == label)[:per_class]
        cards.append(_Card(f"{label} {dataset.classes[label]}", [dataset[r][0] for r in rows]))
    return _draw(title, cards)


def by_row(dataset: Dataset, title: str, numbers: Sequence[int]) -> Image.Image:
    """Every image, under its number and the name of its class."""
    cards = [
        _Card(f"#{number} {dataset.classes[label]}", [image])
        for number, (image, label) in zip(numbers, dataset, strict=True)
    ]
    return _draw(title, cards)


def png(picture: Image.Image) -> bytes:
    out = io.BytesIO()
    picture.save(out, "PNG")
    return out.getvalue()


def _draw(title: str, cards: list[_Card]) -> Image.Image:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(12)
    widths = (max(font.getlength(c.caption), len(c.images) * (_TILE + _GAP)) for c in cards)
    across = math.ceil(max(widths, default=0)) + _MARGIN
    down = _LINE + _TILE + _MARGIN
    columns = max(1, min(len(cards), _WIDTH // across))
    top = 2 * _MARGIN + _LINE
    width = _MARGIN + max(columns * across, math.ceil(font.getlength(title)) + _MARGIN)
    picture = Image.new("RGB", (width, top + math.ceil(len(cards) / columns) * down), "white")
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN, _MARGIN), title, "black", font)
    for k, card in enumerate(cards):
        x, y = _MARGIN + k % columns * across, top + k // columns * down
        draw.text((x, y), card.caption, "black", font)
        for j, image in enumerate(card.images):
            tile = image.transpose(1, 2, 0).repeat(_ZOOM, 0).repeat(_ZOOM, 1)
            picture.paste(Image.fromarray(tile), (x + j * (_TILE + _GAP), y + _LINE))
    return picture
