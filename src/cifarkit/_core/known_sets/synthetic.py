"""Draws the built-in set: ten shapes, each on a small landscape.

The landscape makes a wrong axis plain to see: blue sky above, green ground below, and a yellow sun
at the top left. Every shape is its own mirror image, so flipping keeps the labels true. There are
only integers here, so every machine draws the same bytes.
"""

from collections.abc import Callable

import numpy as np

from cifarkit._core import hashing
from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE, SIDE, Array, LabelledImages, Uint8Array
from cifarkit._core.hashing import Purpose
from cifarkit._core.known_sets.catalog import SPLITS, CatalogEntry

# Each function tells whether a point is inside the shape. x is the distance from its vertical axis,
# y points down, and both are 100 at the edge of the shape's square.
_SHAPES: dict[str, Callable[[Array, Array], Array]] = {
    "disc": lambda x, y: x * x + y * y < 105**2,
    "ring": lambda x, y: (x * x + y * y < 105**2) & (x * x + y * y > 62**2),
    "plus": lambda x, y: (x < 26) | (abs(y) < 26),
    "cross": lambda x, y: abs(x - abs(y)) < 30,
    "frame": lambda x, y: (x > 66) | (abs(y) > 66),
    "up": lambda x, y: 2 * x <= 100 + y,
    "down": lambda x, y: 2 * x <= 100 - y,
    "horizontal": lambda x, y: (abs(y) < 20) | (abs(y) > 62),
    "vertical": lambda x, y: (x < 20) | (x > 62),
    "tee": lambda x, y: (x < 26) | (y < -50),
}
_SKY, _GROUND, _SUN = (40, 90, 170), (40, 110, 40), (240, 215, 40)
_FILLS = np.array([(230, 50, 40), (240, 140, 30), (235, 235, 235), (235, 110, 190)], np.uint8)


def generate(entry: CatalogEntry, split: str) -> LabelledImages:
    """Draws a split with equally many images of each class, in a mixed order."""
    count, key = entry.splits[split].image_count, (Purpose.SYNTHETIC, SPLITS.index(split))
    classes = len(entry.classes)
    labels = hashing.permutation(count, *key) % classes
    images = np.empty((count, *IMAGE_SHAPE), np.uint8)
    for label, name in enumerate(entry.classes):
        images[labels == label] = _draw(_SHAPES[name], count // classes, (*key, label))
    return LabelledImages(f"{entry.name}/{split}", images, labels)


def _draw(shape: Callable[[Array, Array], Array], count: int, key: tuple[int, ...]) -> Uint8Array:
    def randint(field: int, low: int, high: int) -> Array:
        drawn = low + hashing.below(high - low + 1, count, *key, field)
        return drawn.astype(np.int32).reshape(count, 1, 1, 1)

    def colour(rgb: tuple[int, int, int]) -> Uint8Array:
        return np.array(rgb, np.uint8).reshape(3, 1, 1)

    rows, columns = np.indices((SIDE, SIDE), np.int32, sparse=True)
    horizon, radius = randint(0, 18, 26), randint(1, 7, 10)
    x = abs(columns - randint(2, 13, 19)) * 100 // radius
    y = (rows - randint(3, 13, 19)) * 100 // radius
    fill = _FILLS[randint(4, 0, len(_FILLS) - 1).ravel()].reshape(count, 3, 1, 1)

    brightness = randint(5, 0, 50).astype(np.uint8)
    scenes = np.where(rows < horizon, colour(_SKY), colour(_GROUND)) + brightness
    scenes = np.where((rows - 3) ** 2 + (columns - 4) ** 2 < 7, colour(_SUN), scenes)
    scenes = np.where(shape(x, y) & (x <= 100) & (abs(y) <= 100), fill, scenes)
    noise = hashing.words(count * IMAGE_BYTES // 8, *key, 6).astype("<u8").view(np.uint8) >> 4
    noisy: Uint8Array = scenes + noise.reshape(scenes.shape)
    return noisy
