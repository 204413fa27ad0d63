"""The base class of the iterators whose batches the kernel makes."""

from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from cifarkit._speedup.dataloader.waiting import timed_next


class BaseIterator(_BaseDataLoaderIter):  # type: ignore[misc]
    """Labels a batch for torch's profiler only while that runs: it takes a fifth of the time."""

    _num_yielded: int

    def __next__(self) -> Any:
        if torch.autograd._profiler_enabled():
            return super().__next__()
        return self._next_without_label()

    @timed_next
    def _next_without_label(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        return batch
