"""Replaces `DataLoader._get_iterator`, which decides for each epoch who makes a loader's batches.

Where none of the user's code is involved, the kernel does: on the script's thread if there are no
workers, and otherwise on threads. Elsewhere torch does, in memory that is reused. Everything is
decided before any RNG advances.
"""

import multiprocessing
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import DataLoader, _utils

from cifarkit._speedup.core import switch
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.patching import Function, Patch, replace
from cifarkit._speedup.core.stats import LoaderKey, stats
from cifarkit._speedup.dataloader import collate, processes, torch_code, waiting
from cifarkit._speedup.dataloader.batches import (
    BatchMaker,
    Pools,
    checked_source_of,
    new_pools,
    require_one_format,
)
from cifarkit._speedup.dataloader.dataset_copy import copy_for_workers
from cifarkit._speedup.dataloader.datasets import cifars_in
from cifarkit._speedup.dataloader.sources import transforms_in
from cifarkit._speedup.dataloader.threads import ThreadIterator, WorkerFactory
from cifarkit._speedup.dataloader.without_workers import InlineIterator
from cifarkit._speedup.native.torch_generator import TorchGenerator, default_generator

# Who makes the batches, in the words of the report.
KERNEL, THREADS, TORCH = "the kernel", "the kernel, on threads", "torch"

# A subclass with any other method could reach into the iterator.
_HARMLESS_METHODS = {"__init__", "__len__", "__repr__"}
_pools: WeakKeyDictionary[Any, Pools] = WeakKeyDictionary()  # A loader's epochs share memory.


def patches(module: ModuleType) -> Iterator[Patch]:
    """Yields the patches. They wait for `torchvision`, since other scripts have nothing to gain."""
    yield from replace(DataLoader, "_get_iterator", _replace_get_iterator)
    yield from waiting.patches(module)


def _replace_get_iterator(original: Function) -> Function:
    def get_iterator(self: Any) -> Any:
        if switch.is_bypassed():
            return original(self)
        try:
            _require_no_user_code(self)
            new_worker = _prepare_workers(self) if self.num_workers else None
        except FallBack as fallback:
            reason = str(fallback)
        else:
            return _start_with_kernel(self, new_worker)
        return _start_with_torch(self, original, reason)

    return get_iterator


def _start_with_kernel(loader: Any, new_worker: WorkerFactory | None) -> Any:
    count = partial(_count_iterator, *waiting.describe(loader))
    if new_worker is None:  # This iterator decides again for each batch.
        return InlineIterator(loader, _pools.setdefault(loader, new_pools()), count)
    loader.check_worker_number_rationality()
    count("")
    return ThreadIterator(loader, new_worker)


def _start_with_torch(loader: Any, original: Function, reason: str) -> Any:
    if loader.num_workers:
        stats.expect_workers()
    _count_iterator(*waiting.describe(loader), reason)
    if not (switch.is_on() and torch_code.is_known_version()):
        return original(loader)
    if loader.num_workers and processes.can_serve(loader):
        loader.check_worker_number_rationality()
        return processes.ProcessIterator(loader)
    collate.use_in(iterator := original(loader))
    return iterator


def _count_iterator(name: str, workers: int, reason: str) -> None:
    """Counts an iterator for the report. The reason says why torch makes its batches, or is ""."""
    maker = TORCH if reason else THREADS if workers else KERNEL
    stats.counts[stats.slot(LoaderKey(name, workers, maker, reason))] += 1


def _require_no_user_code(loader: Any) -> None:
    """Falls back for any reason that can be found without preparing a transform."""
    require(switch.is_on(), switch.reason_to_be_off())
    for cifar in cifars_in(loader.dataset):
        transforms_in(cifar)
    for kind in type(loader).__mro__:
        for name, member in vars(kind).items() if kind not in DataLoader.__mro__ else ():
            is_harmless = name in _HARMLESS_METHODS or name in ("__dict__", "__weakref__")
            is_code = hasattr(member, "__get__") or callable(member)
            require(is_harmless or not is_code, f"{kind.__name__} has its own {name}")
    require(loader.batch_sampler is not None, "its batch_size is None")
    torch_code.require_known_and_unpatched()
    default_generator()  # This falls back if torch's RNG is of an unknown kind.
    require(loader.collate_fn is _utils.collate.default_collate, "it has its own collate_fn")
    if loader.pin_memory:
        is_cuda = torch.cuda.is_available() or not torch_code.has_accelerator_that_pins()
        require(is_cuda and not loader.pin_memory_device, "it pins memory for another device")


def _prepare_workers(loader: Any) -> WorkerFactory:
    """Copies the dataset and prepares its transforms, for threads that stand in for workers."""
    require(loader.worker_init_fn is None, "it has a worker_init_fn")
    is_valid = loader.num_workers > 0 and (loader.prefetch_factor or 0) > 0
    require(is_valid and not multiprocessing.current_process().daemon, "torch raises an error")
    require(torch_code.iterates_as_expected(), "this torch's DataLoader failed a self-check")
    for cifar in cifars_in(loader.dataset):  # This may fall back, and is quicker than the copy.
        checked_source_of(cifar, at_once=True)
    is_forked = processes.context_of(loader).get_start_method() == "fork"
    dataset = copy_for_workers(loader.dataset, is_forked=is_forked)
    sources = {cifar: checked_source_of(cifar, at_once=True) for cifar in cifars_in(dataset)}
    require_one_format(list(sources.values()))
    pools = _pools.setdefault(loader, new_pools())

    def new_worker(generator: TorchGenerator, pins: bool) -> Function:
        return BatchMaker(dataset, sources.__getitem__, generator, pools, pins=pins).make_as_worker

    return new_worker
