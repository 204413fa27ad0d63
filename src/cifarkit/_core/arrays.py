"""Defines the shape of an image, the array types, and `LabelledImages`, which readers return."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 32
IMAGE_SHAPE = (3, SIDE, SIDE)
IMAGE_BYTES = 3 * SIDE * SIDE
PAD_LABEL = -100  # The label of an image that only fills a batch: PyTorch's `ignore_index`.

Array = NDArray[Any]
Uint8Array = NDArray[np.uint8]
Int64Array = NDArray[np.int64]
BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class LabelledImages:
    """Images and labels as they were decoded. The shapes are right, but nothing is verified."""

    where: str
    images: Uint8Array  # (N, 3, 32, 32)
    labels: Int64Array  # (N,)
    coarse: Int64Array | None = None  # (N,), superclasses
    classes: tuple[str, ...] = ()  # Empty where the labels come with no names.
    coarse_classes: tuple[str, ...] = ()
    lossy: str | None = None  # The type of the image files, if it loses detail.

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, part: slice) -> "LabelledImages":
        coarse = None if self.coarse is None else self.coarse[part]
        return replace(self, images=self.images[part], labels=self.labels[part], coarse=coarse)


def joined_images(pieces: list[LabelledImages]) -> Uint8Array:
    """Joins the pieces' images, and empties the list as it goes, so pixels are not held twice."""
    if len(pieces) == 1:
        return np.ascontiguousarray(pieces.pop().images)
    end = sum(map(len, pieces))
    images = np.empty((end, *IMAGE_SHAPE), np.uint8)
    while pieces:
        start = end - len(pieces[-1])
        images[start:end] = pieces.pop().images
        end = start
    return images


def sha256(*pieces: Array) -> str:
    """Hashes pixels or labels as the published hashes do: one byte for each value, in C order."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(np.ascontiguousarray(piece, np.uint8).data)
    return digest.hexdigest()


def digest(pieces: Iterable[Array]) -> str:
    """Returns the short hash by which a saved state or subset identifies these arrays."""
    hashed = hashlib.sha256()
    for piece in pieces:
        hashed.update(piece.data)
    return hashed.hexdigest()[:16]
