"""Builds the items of an `AugmentedDataset`, each in memory of its own."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cifarkit._batching.loader import Loader
from cifarkit._batching.plan import Plan
from cifarkit._kernels.tensors import as_tensor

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
        self._images, self._ids, self._labels = dataset._block.images, dataset._ids, dataset._labels
        self._with_ids, self._scratch = loader._arguments["with_ids"], _Scratch()
        kernels = loader._host.planner.kernels
        self._views = [(each.render_one, each.conversion.shape) for each in kernels]
        self._is_quick = all(each.render_one for each in kernels) and not self._pipeline.mixers
        self._dtype = kernels[0].conversion.dtype
        self._as_tensor = as_tensor if self._dtype == np.uint16 else torch.from_numpy

    def one(self, row: int) -> Item:
        if not (self._is_quick and -len(self._ids) <= row < len(self._ids)):
            if self._pipeline.mixers:
                self._loader._warner.once(
                    "an item that is fetched alone has no partner, and is not mixed. A DataLoader "
                    "fetches whole batches, unless this dataset is inside one such as "
                    "ConcatDataset: join the rows with cifarkit.concat instead."
                )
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
        rows, count = np.array(indices, np.int64), len(self._ids)
        if (wrong := rows[(rows < -count) | (rows >= count)]).size:
            raise IndexError(f"an index must be from 0 to {count - 1}, not {wrong[0]}")
        if not (size := len(rows)):
            return []
        schedule = replace(
            self._loader._base_schedule, rows=size, batch_size=size, seed=self._seed()
        )
        chunk = self._loader._host.planner.chunk(Plan(schedule, 0, rows % count, range(1)))
        outs = [[np.empty(shape, self._dtype) for _ in indices] for _, shape in self._views]
        self._loader._host.fill(outs, chunk, 0, size)
        views = [map(self._as_tensor, arrays) for arrays in outs]
        labels, ids = chunk.labels_and_ids(0, size, padded=False)
        columns = [
            zip(*views, strict=True) if self._pipeline.gives_tuples else views[0],
            map(torch.from_numpy, map(np.copy, labels)) if labels.ndim > 1 else labels.tolist(),
        ]
        return list(zip(*columns, *[ids.tolist()] * self._with_ids, strict=True))

    def _seed(self) -> int:
        """Leaves the generator alone if nothing is random, as any dataset does."""
        return self._scratch.seed.random_().item() if self._pipeline.is_random else 0
