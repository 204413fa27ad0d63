"""Builds the items of an `AugmentedDataset`, each in memory of its own."""

import inspect
import threading
import traceback
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from cifarkit._batches.kernels.tensors import as_tensor
from cifarkit._batches.loader.loader import Loader
from cifarkit._batches.loader.plan import Plan

Item = tuple[Any, ...]


class _Scratch(threading.local):
    """Making a tensor for each seed would take longer than making the image."""

    def __init__(self) -> None:
        with torch.inference_mode(False):
            self.seed = torch.from_numpy(np.zeros((), np.int64))


class ItemBuilder:
    """Makes each request a batch of the loader's, under a new seed from torch's generator."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._pipeline, dataset = loader, loader._pipeline, loader.dataset
        self._images, self._ids, self._labels = (
            dataset._storage.images,
            dataset._ids,
            dataset._labels,
        )
        self._with_ids, self._scratch = loader._arguments["with_ids"], _Scratch()
        kernels = loader._host.planner.kernels
        self._views = [(each.render_one, each.conversion.shape) for each in kernels]
        self._is_quick = all(each.render_one for each in kernels) and not self._pipeline.mixers
        self._dtype = kernels[0].conversion.dtype
        self._as_tensor = as_tensor if self._dtype == np.uint16 else torch.from_numpy

    def one(self, row: int, owner: torch.utils.data.Dataset) -> Item:
        """Returns one item of `owner`, the `AugmentedDataset`."""
        if self._pipeline.mixers:
            return self._build([self._random_partner(row, owner), row], only_second=True)[0]
        if not (self._is_quick and -len(self._ids) <= row < len(self._ids)):
            return self.several([row])[0]
        source, seed, views = self._ids.item(row), self._seed(), []
        for render_one, shape in self._views:
            render_one(out := np.empty(shape, self._dtype), self._images, source, seed)  # type: ignore[misc]
            views.append(self._as_tensor(out))
        images, label = (
            tuple(views) if self._pipeline.gives_tuples else views[0],
            self._labels.item(row),
        )
        return (images, label, source) if self._with_ids else (images, label)

    def several(self, indices: list[int]) -> list[Item]:
        return self._build(indices, only_second=False)

    def _build(self, indices: list[int], only_second: bool) -> list[Item]:
        """Returns the items of one batch. With `only_second`, the first is only a partner."""
        rows, count = np.array(indices, np.int64), len(self._ids)
        if (wrong := rows[(rows < -count) | (rows >= count)]).size:
            raise IndexError(f"an index must be from 0 to {count - 1}, not {wrong[0]}")
        if not len(rows):
            return []
        # The second of two images is what rank 1 of two would get.
        size, rank, world_size = (1, 1, 2) if only_second else (len(rows), 0, 1)
        schedule = replace(
            self._loader._base_schedule,
            rows=len(rows),
            seed=self._seed(),
            batch_size=size,
            rank=rank,
            world_size=world_size,
        )
        chunk = self._loader._host.planner.chunk(Plan(schedule, 0, rows % count, range(1)))
        outs = [[np.empty(shape, self._dtype) for _ in range(size)] for _, shape in self._views]
        self._loader._host.fill(outs, chunk, 0, size)
        views = [map(self._as_tensor, arrays) for arrays in outs]
        labels, ids = chunk.labels_and_ids(0, size, padded=False)
        columns = [
            zip(*views, strict=True) if self._pipeline.gives_tuples else views[0],
            map(torch.from_numpy, map(np.copy, labels)) if labels.ndim > 1 else labels.tolist(),
        ]
        return list(zip(*columns, *[ids.tolist()] * self._with_ids, strict=True))

    def _random_partner(self, row: int, owner: torch.utils.data.Dataset) -> int:
        """Returns another row. It comes from the same `Subset`, so that no held-out image leaks."""
        subsets = _calling_subsets(owner)
        if not (count := len(subsets[-1] if subsets else owner)):
            return row
        start = int(torch.randint(count, (), device="cpu"))
        for partner in (start, (start + 1) % count):
            for subset in reversed(subsets):
                partner = int(subset.indices[partner])
            if partner != row:
                break
        return partner

    def _seed(self) -> int:
        """Leaves the generator alone if nothing is random, as any dataset does."""
        return self._scratch.seed.random_().item() if self._pipeline.is_random else 0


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
