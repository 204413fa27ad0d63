"""Defines `Storage`: the pixels that a `Dataset` and all selections from it share."""

from typing import Any

import numpy as np

from cifarkit._core.arrays import Array, LabelledImages, Uint8Array
from cifarkit._core.errors import explain_shortage
from cifarkit._core.known_sets import catalog
from cifarkit._core.mapped import ArrayFile, CachedPixels


class Storage:
    """Holds all the images of one split, in memory or as a memory map of the cache.

    Attributes:
        origin: the official split that these are, such as "cifar10/train", or None.
        stored: all that `read` found in the files, such as coarse labels. Otherwise None.
    """

    def __init__(
        self,
        pixels: Uint8Array | ArrayFile,
        origin: str | None,
        stored: LabelledImages | None = None,
    ) -> None:
        self._given = pixels  # `stored` has this very array, so a pickle holds it only once.
        self._pixels = CachedPixels(pixels) if isinstance(pixels, ArrayFile) else read_only(pixels)
        self.origin, self.stored = origin, stored
        self._pickled: dict[str, Any] = {}

    @property
    def images(self) -> Uint8Array:
        """Returns the shared pixels, for internal use only. Cached ones are checked first."""
        pixels = self._pixels
        return pixels.open_checked().array if isinstance(pixels, CachedPixels) else pixels

    def check(self) -> None:
        """Checks cached pixels now, and raises `IntegrityError` if they are damaged."""
        if isinstance(self._pixels, CachedPixels):
            self._pixels.open_checked()

    def private_images(self) -> Uint8Array:
        """Returns a copy of the pixels. That of cached ones uses no memory until it is edited."""
        if isinstance(self._pixels, CachedPixels):
            with explain_shortage(self._pixels.file.path):
                return self._pixels.open_checked().copy_on_write()
        return self._pixels.copy()

    @property
    def entry(self) -> catalog.CatalogEntry | None:
        return catalog.lookup_origin(self.origin) if self.origin else None

    def to_pickle(self) -> dict[str, Any]:
        """Returns the content as plain values. Cached pixels are a path, so workers copy nothing.

        It is the same dict each time, so datasets that are pickled together go on sharing it.
        """
        is_cached = isinstance(self._pixels, CachedPixels)
        self._pickled.update(
            pixels=self._pixels.file.to_pickle() if is_cached else self._given,  # type: ignore[union-attr]
            origin=self.origin,
            stored=None if self.stored is None else dict(vars(self.stored)),
        )
        return self._pickled

    @classmethod
    def from_pickle(cls, pickled: dict[str, Any]) -> "Storage":
        """Undoes `to_pickle`. It leaves the result in the dict, for the next dataset to find."""
        if "opened" not in pickled:
            pixels, stored = pickled["pixels"], pickled["stored"]
            pixels = ArrayFile.from_pickle(pixels) if isinstance(pixels, dict) else pixels
            pickled["opened"] = cls(pixels, pickled["origin"], stored and LabelledImages(**stored))
        storage: Storage = pickled["opened"]
        return storage


def read_only(array: Array) -> Array:
    """Returns a read-only view. Unlike a cleared flag, this cannot be undone with `setflags`."""
    return np.asarray(array.data.toreadonly())
