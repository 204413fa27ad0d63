"""Replaces `DataLoader._get_iterator`, which decides for each epoch who makes a loader's batches.

Where none of the user's code is involved, the kernel does: on the script's thread if there are no
workers, and otherwise on threads. Elsewhere torch does, in memory that is reused. Everything is
decided before any RNG advances.
"""

import multiprocessing
from collections.abc import Callable, Iterator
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
from cifarkit._speedup.dataloader.threads import ThreadIterator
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
            start = _prepare_threads(self) if self.num_workers else _prepare_inline(self)
        except FallBack as fallback:
            reason = str(fallback)
        else:
            return start()
        return _start_with_torch(self, original, reason)

    return get_iterator


def _start_with_torch(loader: Any, original: Function, reason: str) -> Any:
    """Returns the iterator of a loader whose batches the kernel cannot make."""
    if loader.num_workers:
        stats.expect_workers()
    _recorder(loader)(TORCH, reason)
    if not (switch.is_on() and torch_code.is_known_version()):
        return original(loader)
    if loader.num_workers and processes.can_serve(loader):
        loader.check_worker_number_rationality()
        return processes.ProcessIterator(loader)
    collate.use_in(iterator := original(loader))
    return iterator


def _recorder(loader: Any) -> Callable[[str, str], None]:
    """Returns a function that counts one iterator of this loader, by its maker and a reason."""
    description = waiting.describe(loader)

    def record(maker: str, reason: str) -> None:
        stats.counts[stats.slot(LoaderKey(*description, maker, reason))] += 1

    return record


def _require_no_user_code(loader: Any) -> None:
    """Falls back for all that shows without preparing a transform."""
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


def _prepare_inline(loader: Any) -> Callable[[], Any]:
    """Returns a function that starts the iterator. That decides again for each batch."""
    pools, record = _pools.setdefault(loader, new_pools()), _recorder(loader)
    return lambda: InlineIterator(loader, pools, lambda why: record(TORCH if why else KERNEL, why))


def _prepare_threads(loader: Any) -> Callable[[], Any]:
    """Copies the dataset and prepares its transforms. Returns a function that starts threads."""
    require(loader.worker_init_fn is None, "it has a worker_init_fn")
    is_valid = loader.num_workers > 0 and (loader.prefetch_factor or 0) > 0
    require(is_valid and not multiprocessing.current_process().daemon, "torch raises an error")
    require(torch_code.iterates_as_expected(), "this torch's DataLoader failed a self-check")
    for cifar in cifars_in(loader.dataset):  # This may fall back, and is quicker than the copy.
        checked_source_of(cifar, at_once=True)
    context = loader.multiprocessing_context or multiprocessing
    dataset = copy_for_workers(loader.dataset, is_forked=context.get_start_method() == "fork")
    sources = {cifar: checked_source_of(cifar, at_once=True) for cifar in cifars_in(dataset)}
    require_one_format(list(sources.values()))
    pools = _pools.setdefault(loader, new_pools())

    def new_worker(generator: TorchGenerator, pins: bool) -> Function:
        return BatchMaker(dataset, sources.__getitem__, generator, pools, pins=pins).make_as_worker

    def start() -> Any:
        loader.check_worker_number_rationality()
        _recorder(loader)(THREADS, "")
        return ThreadIterator(loader, new_worker)

    return start
