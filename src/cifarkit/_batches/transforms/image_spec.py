"""Describes the image between two transforms, so that a pipeline can be checked before it runs."""

from enum import IntEnum
from typing import NamedTuple

from cifarkit._core.pixels import Normalize


class Stage(IntEnum):
    """How far an image has come on its way from uint8 to normalised floats."""

    UINT8 = 0
    FLOAT = 1  # It is past `ToTensor`.
    NORMALIZED = 2


class ImageSpec(NamedTuple):
    """What is known about a transform's input before there is any image.

    Attributes:
        stays_uint8: the loader's dtype is uint8, so the image never becomes floats.
        is_overwritten: its floats may have been erased or mixed, so no uint8 image stands for them.
        normalize: the mean and std by which its floats have been normalised.
    """

    height: int
    width: int
    stage: Stage = Stage.UINT8
    stays_uint8: bool = False
    is_overwritten: bool = False
    normalize: Normalize = Normalize(0, 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width
