"""Returns whether one kernel call can do all that a CIFAR dataset does to its images."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cifarkit._core.arrays import Int64Array, Uint8Array
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.native.images import PilImage
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.pipelines import cache, executor
from cifarkit._speedup.pipelines.fast import Fast
from cifarkit._speedup.pipelines.fingerprint import (
    READERS,
    can_be_native,
    fingerprint,
    name_of,
    register_classes,
)


class ChosenImages:
    """A copy of some images of a dataset's `data`, which is indexed as the whole array is."""

    def __init__(self, images: Uint8Array, indices: Int64Array) -> None:
        self.images = images[indices]
        self.positions = np.zeros(len(images), np.int64)
        self.positions[indices] = np.arange(len(indices))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        return self.images[self.positions[index]]


class Source(NamedTuple):
    """What the kernel needs of one CIFAR dataset."""

    segment: Segment  # All of its transforms.
    images: Uint8Array  # (N, 3, height, width)
    positions: Int64Array | None  # Where each image is in `images`, unless that holds all of them.
    slot: int  # The index in `stats.counts` for its images.


def transforms_in(cifar: Any) -> Sequence[Any]:
    """Returns a dataset's transforms. Falls back if their classes show non-native code."""
    attributes = vars(cifar)
    require(attributes.get("target_transform", True) is None, "it has a target_transform")
    data, pipeline = attributes.get("data"), attributes.get("transform")
    is_rgb = type(data) is np.ndarray and data.dtype.char == "B" and data.shape[3:] == (3,)
    require(is_rgb or type(data) is ChosenImages, "its data is not a uint8 array of RGB images")
    require(pipeline is not None, "it has no transform")
    pipeline = pipeline._transform if type(pipeline) is Fast else pipeline
    transforms = executor.transforms_of(pipeline)
    if transforms is None:
        raise FallBack(f"its transform {name_of(pipeline)} is not a plain Compose")
    register_classes()
    for transform in transforms:
        if not can_be_native(transform):
            raise FallBack(f"its transform {name_of(transform)} is not native")
    return transforms


def source_of(cifar: Any, *, at_once: bool) -> Source:
    """Returns the dataset's source as it is now, or falls back.

    Args:
        at_once: prepares the transforms now, and not once timings show that it is worth it.
    """
    transforms, data = transforms_in(cifar), cifar.data
    images, positions = (
        (data.images, data.positions) if type(data) is ChosenImages else (data, None)
    )
    key = PilImage, images.shape[2:0:-1], False
    route = cache.routes.get(fingerprint(transforms, 0, READERS, key))
    if route is None or not route.check() or (at_once and route.choice.timings):
        route = cache.find_route(transforms, 0, key, at_once=at_once)
    if (segment := route.choice.segment) is None:
        raise FallBack(route.choice.reason)
    if route.end < len(transforms):
        raise FallBack(f"its transforms are native only up to {route.span.names[route.end - 1]}")
    require(segment.layout.kind is not PilImage, "its transforms do not return a tensor")
    return Source(segment, images.transpose(0, 3, 1, 2), positions, route.slot)
