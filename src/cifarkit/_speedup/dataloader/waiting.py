"""Measures how long a loop waits for each DataLoader, and how long it works between batches."""

from collections.abc import Iterator
from time import perf_counter_ns
from types import ModuleType
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from cifarkit._speedup.core import switch
from cifarkit._speedup.core.patching import Function, Patch, replace
from cifarkit._speedup.core.stats import WAIT_UNITS, WaitKey, stats

_ORDERS = {"RandomSampler": "shuffled", "SequentialSampler": "in order"}


class _Epoch:
    """An iterator's slots in the statistics, and when the loop last got something from it."""

    __slots__ = ("batches", "between", "last_return", "waited")

    def __init__(self, loader: Any, began: int) -> None:
        name, workers = describe(loader)
        keys = (WaitKey(name, workers, unit) for unit in WAIT_UNITS)
        self.batches, self.waited, self.between = map(stats.slot, keys)
        self.last_return = perf_counter_ns()
        stats.counts[self.waited] += self.last_return - began


def patches(_torchvision: ModuleType) -> Iterator[Patch]:
    yield from replace(DataLoader, "__iter__", _timed_iter)
    yield from replace(_BaseDataLoaderIter, "__next__", _timed_next)


def describe(loader: Any) -> tuple[str, int]:
    """Returns a loader's name in the report and its `num_workers`. It runs no user code."""
    settings = vars(loader)
    size = settings.get("batch_size")
    sampler = settings.get("batch_sampler") if size is None else None
    order = type(settings.get("sampler") if sampler is None else sampler).__name__
    name = f"{type(settings.get('dataset')).__name__}, {_ORDERS.get(order, order)}"
    return name if size is None else f"{name}, batch size {size}", int(loader.num_workers)


def _timed_iter(original: Function) -> Function:
    def start_epoch(self: Any) -> Any:
        if switch.is_bypassed():
            return original(self)
        began = perf_counter_ns()  # Starting workers counts as waiting.
        iterator = original(self)
        if isinstance(iterator, _BaseDataLoaderIter):
            iterator.__dict__["_cifarkit_epoch"] = _Epoch(self, began)
        return iterator

    return start_epoch


def _timed_next(original: Function) -> Function:
    """Wraps an iterator's method that returns its next batch."""

    def next_batch(self: Any) -> Any:
        if switch.is_being_traced() or not (epoch := self.__dict__.get("_cifarkit_epoch")):
            return original(self)
        began = perf_counter_ns()
        stats.counts[epoch.between] += began - epoch.last_return
        try:
            batch = original(self)
        finally:  # The wait counts even if it ends the epoch, or is ended by Ctrl-C.
            now = epoch.last_return = perf_counter_ns()
            stats.counts[epoch.waited] += now - began
        stats.counts[epoch.batches] += 1
        return batch

    return next_batch


class TimedIterator(_BaseDataLoaderIter):  # type: ignore[misc]
    """The base class of the iterators whose batches the kernel makes.

    A label for torch's profiler takes a fifth of a batch's time, so only profiled ones get it.
    """

    _num_yielded: int

    def __next__(self) -> Any:
        if torch.autograd._profiler_enabled():
            return super().__next__()
        return self._next_without_label()

    @_timed_next
    def _next_without_label(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        return batch
