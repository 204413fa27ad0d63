"""Gives the order of the samples in each pass over a dataset: sequential, shuffled or sampled.

A pass is one traversal of the dataset. An epoch is one pass, unless the loader has `steps=`. Then
the passes are joined into one endless chain, from which each epoch takes that many batches.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._core import hashing
from cifarkit._core.arrays import Int64Array, digest
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD, Purpose, Uint64Array


class Sampler:
    """The base of the classes in `cifarkit.samplers`."""

    def _indices(self, labels: Int64Array, seed: int, number: int) -> Int64Array:
        """Returns the indices of pass `number`, for a dataset with these labels."""
        raise NotImplementedError

    def _reorder_for_mixing(self, indices: Int64Array) -> Int64Array:
        """Reorders a pass for MixUp or CutMix, which mix each image with the previous one."""
        return indices

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} is for the sampler= of a cifarkit loader. A DataLoader takes "
            "torch's samplers, such as WeightedRandomSampler"
        )

    def _describe(self) -> dict[str, Any]:
        """Returns what a saved state records."""
        return {"name": type(self).__name__, **vars(self)}


AnySampler = Sampler | Callable[[int], ArrayLike]


class Order:
    """Makes a loader's passes, which are numbered from 0.

    Attributes:
        is_random: whether passes may differ.
        is_seeded: whether the seed decides them.
        may_vary: whether they may differ in length, as those of a function may.
        pass_length: the length of the first pass.
    """

    def __init__(
        self, dataset: Dataset, shuffle: bool, sampler: AnySampler | None, mixes: bool
    ) -> None:
        if isinstance(sampler, type) or not (
            isinstance(sampler, Sampler | None) or callable(sampler)
        ):
            raise ValueError(
                "sampler must be None, cifarkit.samplers.Balanced(), Weighted(weights), "
                f"Repeated(times), or a function from the epoch to indices, not {sampler!r:.80}. "
                "For a fixed list of images, use dataset.select(indices). Ranks need no sampler"
            )
        if sampler is not None and shuffle:
            raise ValueError("a sampler decides the order: pass sampler= or shuffle=True, not both")
        self._labels, self._shuffle, self._mixes = dataset._labels, shuffle, mixes
        self.sampler, self.may_vary = sampler, callable(sampler)
        self.is_random = shuffle or sampler is not None
        self.is_seeded = shuffle or isinstance(sampler, Sampler)
        self.clear_cache()
        # No seed changes the length of a pass, or anything that a function gives.
        self._first = None if sampler is None else self.of_pass(seed=0, number=0)
        self.pass_length = len(dataset if self._first is None else self._first)

    @cached_property
    def sampler_description(self) -> dict[str, Any] | None:
        """Returns what a saved state records. A function is known by its first pass."""
        if isinstance(self.sampler, Sampler):
            return self.sampler._describe()
        if self._first is None:
            return None
        return {"name": "function", "first_pass": digest([self._first.astype("<i8")])}

    def clear_cache(self) -> None:
        """Clears the cached pass, so that a sampler function is called again."""
        self._latest: tuple[tuple[int, int], Int64Array] | None = None

    def of_pass(self, seed: int, number: int) -> Int64Array:
        key, latest = (seed if self.is_seeded else 0, number), self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = key, self._make_pass(seed, number)
        return latest[1]

    def chained(self, seed: int, start: int, places: Int64Array) -> tuple[Int64Array, Uint64Array]:
        """Returns the index and the pass number at `start + places` in the chain of passes."""
        first, offset = divmod(start + int(places.min()), self.pass_length)
        places = places + (offset - places.min())
        later = places // self.pass_length
        passes = [self.of_pass(seed, first + k) for k in range(later.max() + 1)]
        if others := set(map(len, passes)) - {self.pass_length}:
            raise ValueError(
                f"with steps=, the sampler must give as many indices each time as at first, "
                f"{self.pass_length:,}, not {others.pop():,}"
            )
        numbers = later.view(np.uint64) + np.uint64(first & MAX_FIELD)
        return (np.concatenate(passes) if passes[1:] else passes[0]).take(places), numbers

    def _make_pass(self, seed: int, number: int) -> Int64Array:
        count = len(self._labels)
        if isinstance(self.sampler, Sampler):
            indices = self.sampler._indices(self._labels, seed, number)
            return self.sampler._reorder_for_mixing(indices) if self._mixes else indices
        if self.sampler is not None:
            return _check_indices(self.sampler(number), count, f"sampler({number})")
        if self._shuffle:
            return hashing.permutation(count, seed, number, Purpose.SHUFFLE)
        return np.arange(count)


def _check_indices(given: ArrayLike, count: int, call: str) -> Int64Array:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError(f"{call} must return a list or array of whole numbers, not {given!r:.80}")
    if (wrong := indices[(indices < 0) | (indices >= count)]).size:
        raise ValueError(
            f"{call} must return indices from 0 to {count - 1}, not {wrong[0]}. "
            "They count this dataset's images, and are not its ids"
        )
    return indices.astype(np.int64)
