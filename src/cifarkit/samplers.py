"""The samplers for a loader's `sampler=`. Each makes a new order for every pass over the dataset.

They draw from the loader's seed. A function from the epoch to indices is a sampler too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._batches.loader.order import Sampler
from cifarkit._core import hashing
from cifarkit._core.arguments import check_int
from cifarkit._core.arrays import Array, Int64Array, digest
from cifarkit._core.hashing import Purpose

__all__ = ["Balanced", "Repeated", "Weighted"]

_MAX_SAMPLES = 2**26  # A pass is held in memory. For more, use the loader's `steps=`.


@dataclass(frozen=True)
class Balanced(Sampler):
    """Gives each class the same share of a pass, to within one image.

    No image comes twice in a pass unless all images of its class come.

    >>> loader = cifarkit.Loader(train, 128, sampler=Balanced())

    Args:
        num_samples: the length of a pass. By default it is the dataset's.
    """

    num_samples: int | None = None

    def __post_init__(self) -> None:
        vars(self)["num_samples"] = _check_num_samples(self.num_samples)

    def _indices(self, labels: Int64Array, seed: int, number: int) -> Int64Array:
        if not len(labels):
            raise ValueError(f"{self} needs a dataset with at least one image")
        shuffled = hashing.permutation(len(labels), seed, number, Purpose.SAMPLE)
        by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        _, starts, counts = np.unique(labels[by_class], return_index=True, return_counts=True)
        # The classes take turns, and the turns are then shuffled.
        turns = hashing.permutation(self.num_samples or len(labels), seed, number, Purpose.SHUFFLE)
        rounds, class_slots = turns // len(counts), turns % len(counts)
        classes = hashing.permutation(len(counts), seed, number, Purpose.SAMPLE_CLASS)[class_slots]
        indices: Int64Array = by_class[starts[classes] + rounds % counts[classes]]
        return indices


@dataclass(frozen=True, init=False, eq=False)
class Weighted(Sampler):
    """Draws images with replacement, as PyTorch's `WeightedRandomSampler` does.

    >>> loader = cifarkit.Loader(train, 128, sampler=Weighted(1 + (train.labels == 3)))

    Args:
        weights: a number of at least 0 for each image. They need not add up to 1.
        num_samples: the length of a pass. By default it is the dataset's.
    """

    weights: Array
    num_samples: int | None

    def __init__(self, weights: ArrayLike, num_samples: int | None = None) -> None:
        array = np.asarray(weights)
        if array.ndim != 1 or array.dtype.kind not in "biuf":
            raise ValueError(f"weights must be a list of numbers, not {weights!r:.80}")
        array = array.astype("<f8")
        if (wrong := np.flatnonzero(~np.isfinite(array) | (array < 0))).size:
            raise ValueError(
                f"weights must be finite and at least 0, but image {wrong[0]} has {array[wrong[0]]}"
            )
        if not array.any():
            raise ValueError("at least one weight must be above 0")
        array.setflags(write=False)
        vars(self).update(weights=array, num_samples=_check_num_samples(num_samples))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weighted) and other._describe() == self._describe()

    def __hash__(self) -> int:
        return hash(tuple(self._describe().values()))

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {"weights": digest([self.weights])}

    def _indices(self, labels: Int64Array, seed: int, number: int) -> Int64Array:
        if len(self.weights) != len(labels):
            raise ValueError(
                f"weights must be {len(labels):,} numbers, one for each image, not "
                f"{len(self.weights):,}. For a weight by class, pass weights[dataset.labels]"
            )
        ends = np.cumsum(self.weights / self.weights.max())  # So that the sum cannot overflow.
        words = hashing.words(self.num_samples or len(labels), seed, number, Purpose.SAMPLE)
        points: Array = (words >> np.uint64(11)) * 2.0**-53 * ends[-1]
        return np.searchsorted(ends, points, "right")


@dataclass(frozen=True)
class Repeated(Sampler):
    """Shuffles, and gives each image several times in a row: DeiT's repeated augmentation.

    Each copy is augmented anew, and with several ranks the copies go to different ones. With
    mixing, two images take turns instead, so that a copy's partner is not another copy.

    >>> loader = cifarkit.Loader(train, 128, sampler=Repeated(3))

    Args:
        times: the copies of each image.
        num_samples: the length of a pass. By default it is the dataset's, so that a pass shows one
            image in `times`. The limit is `times * len(dataset)`.
    """

    times: int = 3
    num_samples: int | None = None

    def __post_init__(self) -> None:
        times = check_int("times", self.times, 1, _MAX_SAMPLES)
        vars(self).update(times=times, num_samples=_check_num_samples(self.num_samples))

    def _indices(self, labels: Int64Array, seed: int, number: int) -> Int64Array:
        length = check_int(
            "num_samples", self.num_samples or len(labels), 0, self.times * len(labels)
        )
        shuffled = hashing.permutation(len(labels), seed, number, Purpose.SHUFFLE)
        return shuffled[np.arange(length) // self.times]

    def _reorder_for_mixing(self, indices: Int64Array) -> Int64Array:
        whole = len(indices) - len(indices) % (2 * self.times)
        in_turns = indices[:whole].reshape(-1, 2, self.times).transpose(0, 2, 1)
        return np.concatenate([in_turns.ravel(), indices[whole:]])


def _check_num_samples(num_samples: int | None) -> int | None:
    return None if num_samples is None else check_int("num_samples", num_samples, 1, _MAX_SAMPLES)
