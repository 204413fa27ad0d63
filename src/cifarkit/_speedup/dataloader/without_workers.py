"""Makes the batches of a loader without workers, from its dataset as it is at each moment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter

from cifarkit._speedup.core import switch
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.dataloader import torch_code
from cifarkit._speedup.dataloader.batches import Batch, BatchMaker, Pools, checked_source_of
from cifarkit._speedup.dataloader.waiting import TimedIterator
from cifarkit._speedup.native.torch_generator import default_generator
from cifarkit._speedup.pipelines.payoff import STILL_TIMING

_MIN_BATCH_SIZE = 4  # Fewer images are quicker one by one.


class InlineIterator(TimedIterator, _SingleProcessDataLoaderIter):  # type: ignore[misc]
    """torch's iterator, except that the kernel makes each batch that it can.

    Args:
        record: is called once with each reason for falling back, and with "" for a native batch.
    """

    def __init__(self, loader: Any, pools: Pools, record: Callable[[str], None]) -> None:
        super().__init__(loader)
        self._record, self._recorded, self._largest = record, {STILL_TIMING}, 0
        find_source = partial(checked_source_of, at_once=False)
        self._maker = BatchMaker(
            self._dataset, find_source, default_generator(), pools, pins=self._pin_memory
        )

    def _next_data(self) -> Any:
        indices, plan, reason = self._next_index(), None, ""
        try:
            require(switch.is_on(), "cifarkit was switched off")
            is_tiny = type(indices) is list and len(indices) < _MIN_BATCH_SIZE
            require(self._largest or not is_tiny, "its batches are too small to speed up")
            torch_code.require_known_and_unpatched()
            plan = self._maker.plan(indices)
        except FallBack as fallback:
            reason = str(fallback)
        if reason not in self._recorded:
            self._recorded.add(reason)
            self._record(reason)
        if plan is None:
            return self._maker.make_with_torch(indices)
        return self._as_tensors(self._maker.make(plan))

    def _as_tensors(self, batch: Batch) -> Batch:
        self._largest = max(self._largest, len(batch[0]))
        if self._pin_memory:
            return batch
        images, labels = map(torch.from_numpy, batch)
        # Scripts fill up a short last batch with `resize_`, for which torch must own the memory.
        return [images.clone(), labels.clone()] if len(images) < self._largest else [images, labels]
