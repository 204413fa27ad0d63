"""Checks that the private parts of torch's `DataLoader` are those that cifarkit stands in for."""

import inspect
import os
import re
import threading
from functools import cache
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils.data import DataLoader, _utils, dataloader

from cifarkit._speedup.core import self_check
from cifarkit._speedup.core.fallback import require
from cifarkit._speedup.core.guards import Check, Guards
from cifarkit._speedup.core.patching import is_library_code
from cifarkit._speedup.dataloader.threads import ThreadIterator
from cifarkit._speedup.native.torch_generator import TorchGenerator

# No self-check can see what happens inside a worker without starting one. So a new version of
# torch is added here once tests/speedup/test_whole_batches.py has passed with it.
_OLDEST_TORCH, _NEWEST_TORCH = (2, 1), (2, 14)
_CLASSES = "_BaseDataLoaderIter", "_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter"

_is_unchanged: Check = bool  # It is false at first.


def is_known_version() -> bool:
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    return _OLDEST_TORCH <= version <= _NEWEST_TORCH


def require_known_and_unpatched() -> None:
    """Falls back on an unknown torch version, or if the user has patched how it makes batches."""
    global _is_unchanged
    if _is_unchanged():
        return
    require(is_known_version(), "cifarkit does not know this torch version")
    guards = Guards()
    classes = [guards.add_item(vars(dataloader), name) for name in _CLASSES]
    for kind in (*classes, _utils.fetch._MapDatasetFetcher):
        require(getattr(kind, "__module__", "").startswith("torch."), "its iterator is patched")
        for name in {"__init__", "__next__", "_reset", "_next_data", "fetch"} & vars(kind).keys():
            guards.add_function(kind, name)
    guards.add_function(_utils.worker, "_worker_loop")
    guards.add_function(_utils.collate, "collate")
    guards.add_function(_utils.collate, "default_collate")
    guards.add_size(by_type := guards.add_item(vars(_utils.collate), "default_collate_fn_map"))
    for kind, function in by_type.items():
        require(is_library_code(function), "default_collate_fn_map has been changed")
        guards.add_item(by_type, kind)
    _is_unchanged = guards.compile()


def has_accelerator_that_pins() -> bool:
    """Returns whether `pin_memory=True` has an effect. On Apple's GPUs, torch ignores it."""
    accelerator = getattr(torch, "accelerator", None)  # torch has it from version 2.6 on.
    if not (accelerator and accelerator.is_available()):
        return False
    return bool(accelerator.current_accelerator().type != "mps")


@cache
def iterates_as_expected() -> bool:
    """Compares torch's iterator with ours over a few epochs, with fake workers."""
    theirs = dataloader._MultiProcessingDataLoaderIter
    return self_check.passes(lambda: _trace(theirs) == _trace(_reporting_iterator))


def _trace(new_iterator: Any) -> list[object]:
    """Returns, in order, each reading of the sampler, and each batch with its worker's seed."""
    events: list[object] = []
    generator = torch.Generator().manual_seed(0)

    class Sampler:
        def __iter__(self) -> Any:
            events.append(torch.rand(1, generator=generator).item())
            return (events.append(index) or [index] for index in range(11))  # type: ignore[func-returns-value]

    for is_persistent in (False, True):
        loader = DataLoader(range(11), batch_sampler=Sampler(), generator=generator)
        # The constructor would warn on a machine with few cores, and refuse the context.
        vars(loader).update(num_workers=3, prefetch_factor=2, persistent_workers=is_persistent)
        vars(loader)["_DataLoader__multiprocessing_context"] = _ReportingContext()
        iterator = new_iterator(loader)
        try:
            events.append([int(each) for each in next(iterator)])
            if is_persistent:
                iterator._reset(loader)
            for batch in iterator:
                events.append([int(each) for each in batch])
        finally:
            iterator._shutdown_workers()
    return [*events, generator.get_state().tolist()]


def _reporting_iterator(loader: Any) -> ThreadIterator:
    def new_worker(generator: TorchGenerator, pins: bool) -> Any:
        return lambda indices: torch.tensor([generator.generator.initial_seed(), *indices])

    return ThreadIterator(loader, new_worker)


class _ReportingContext:
    """Stands in for `multiprocessing`. Its workers answer at once, with their seed and indices."""

    class Queue(SimpleQueue[Any]):
        cancel_join_thread = close = staticmethod(lambda: None)

    Event = threading.Event

    def Process(self, target: Any, args: tuple[Any, ...]) -> Any:
        given = inspect.signature(target).bind(*args).arguments
        seed, results = given["base_seed"] + given["worker_id"], given["data_queue"]

        def answer(request: Any) -> None:
            is_batch = type(request) is tuple
            results.put((request[0], [seed, *request[1]]) if is_batch else (request, None))

        given["index_queue"].put = answer
        methods = dict.fromkeys(("start", "join", "is_alive"), lambda timeout=None: None)
        return SimpleNamespace(pid=os.getpid(), **methods)
