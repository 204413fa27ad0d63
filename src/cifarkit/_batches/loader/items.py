"""Builds the items of an `AugmentedDataset`, each in memory of its own."""

import inspect
import threading
import traceback
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from cifarkit._batches.kernels.tensors import as_tensor
from cifarkit._batches.loader.loader import Loader
from cifarkit._batches.loader.plan import Plan, Schedule

Item = tuple[Any, ...]


class _SeedTensor(threading.local):
    """A tensor to draw seeds into. Making one each time would take longer than the image."""

    def __init__(self) -> None:
        with torch.inference_mode(False):
            self.seed = torch.from_numpy(np.zeros((), np.int64))


class ItemBuilder:
    """Treats each request as one batch of the loader, with a new seed from torch's RNG."""

    def __init__(self, loader: Loader) -> None:
        self._host, self._pipeline = loader._host, loader._pipeline
        self._images = loader.dataset._storage.images
        self._ids, self._labels = loader.dataset._ids, loader.dataset._labels
        self._with_ids, self._seed_tensor = loader._arguments["with_ids"], _SeedTensor()
        kernels = self._host.planner.kernels
        self._views = [(each.render_one, each.conversion.shape) for each in kernels]
        self._can_render_one = all(each.render_one for each in kernels)
        self._dtype = kernels[0].conversion.dtype
        self._as_tensor = as_tensor if self._dtype == np.uint16 else torch.from_numpy

    def one(self, index: int, owner: torch.utils.data.Dataset) -> Item:
        """Returns one item of `owner`, the `AugmentedDataset`."""
        if self._pipeline.mixers:
            return self.several([self._random_partner(index, owner), index], only_second=True)[0]
        if not (self._can_render_one and -len(self._ids) <= index < len(self._ids)):
            return self.several([index])[0]
        source, seed, views = self._ids.item(index), self._seed(), []
        for render_one, shape in self._views:
            render_one(out := np.empty(shape, self._dtype), self._images, source, seed)  # type: ignore[misc]
            views.append(self._as_tensor(out))
        images = tuple(views) if self._pipeline.gives_tuples else views[0]
        label = self._labels.item(index)
        return (images, label, source) if self._with_ids else (images, label)

    def several(self, indices: list[int], only_second: bool = False) -> list[Item]:
        """Returns the items of one batch. With `only_second`, the first is only a partner."""
        positions, count = np.array(indices, np.int64), len(self._ids)
        if (wrong := positions[(positions < -count) | (positions >= count)]).size:
            raise IndexError(f"an index must be from 0 to {count - 1}, not {wrong[0]}")
        if not len(positions):
            return []
        # The second of two images is what rank 1 of two would get.
        size, rank, world_size = (1, 1, 2) if only_second else (len(positions), 0, 1)
        seed = self._seed()
        schedule = Schedule(len(positions), size, seed=seed, rank=rank, world_size=world_size)
        chunk = self._host.planner.chunk(Plan(schedule, 0, positions % count, range(1)))
        outs = [[np.empty(shape, self._dtype) for _ in range(size)] for _, shape in self._views]
        self._host.fill(outs, chunk, 0, size)
        views = [map(self._as_tensor, arrays) for arrays in outs]
        labels, ids = chunk.labels_and_ids(0, size, padded=False)
        columns = [
            zip(*views, strict=True) if self._pipeline.gives_tuples else views[0],
            map(torch.from_numpy, map(np.copy, labels)) if labels.ndim > 1 else labels.tolist(),
        ]
        return list(zip(*columns, *[ids.tolist()] * self._with_ids, strict=True))

    def _random_partner(self, index: int, owner: torch.utils.data.Dataset) -> int:
        """Returns another index, from the same `Subset` so that no held-out image leaks in."""
        subsets = _calling_subsets(owner)
        if not (count := len(subsets[-1] if subsets else owner)):
            return index
        start = int(torch.randint(count, (), device="cpu"))
        for partner in (start, (start + 1) % count):
            for subset in reversed(subsets):
                partner = int(subset.indices[partner])
            if partner != index:
                break
        return partner

    def _seed(self) -> int:
        """Returns a new seed. If no transform is random, it leaves the RNG alone, as torch does."""
        return self._seed_tensor.seed.random_().item() if self._pipeline.is_random else 0


def _calling_subsets(owner: torch.utils.data.Dataset) -> list[Subset]:
    """Returns the `Subset`s through which an item of `owner` is being fetched, innermost first.

    A `Subset` passes on nothing but an index, so only the call stack shows it.
    """
    subsets: list[Subset] = []
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is Subset.__getitem__.__code__:
            subset = frame.f_locals["self"]
            if subset.dataset is not (subsets[-1] if subsets else owner):
                raise ValueError(
                    "MixUp or CutMix could take an image from outside this Subset. Choose the "
                    "images first, with cifarkit.concat() and dataset.select(indices), and make "
                    "the AugmentedDataset from those"
                )
            subsets.append(subset)
    return subsets
