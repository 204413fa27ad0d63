"""Stands in for torch's worker processes with threads, each of which has its worker's generator."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch._utils import ExceptionWrapper

from cifarkit._core.system.threads import Background, PendingCall
from cifarkit._speedup.dataloader.waiting import TimedIterator
from cifarkit._speedup.native.torch_generator import TorchGenerator

# It gets a worker's generator and `pins`, and returns a function that makes that worker's batches.
WorkerFactory = Callable[[TorchGenerator, bool], Callable[[Any], Any]]


class ThreadIterator(TimedIterator):
    """Reads the sampler at the same moments as torch's iterator, and picks the same workers.

    The threads refer to no iterator, so they end when this one is dropped.
    """

    _workers = ()  # Scripts look here for processes to end.

    def __init__(self, loader: Any, new_worker: WorkerFactory) -> None:
        super().__init__(loader)  # This starts the sampler, and then draws the base seed.
        self._prefetch_factor = loader.prefetch_factor
        self._threads: list[tuple[Background, Any]] = []
        for number in range(self._num_workers):
            generator = TorchGenerator(torch.Generator().manual_seed(self._base_seed + number))
            self._threads.append((thread := Background(), new_worker(generator, self._pin_memory)))
            if self._pin_memory:  # Otherwise pinning would take memory on the first GPU.
                thread.submit(partial(torch.cuda.set_device, torch.cuda.current_device()))
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """Starts an epoch. Threads first finish what they were asked, as persistent workers do."""
        super()._reset(loader, first_iter)
        self._pending: deque[tuple[Background, PendingCall[Any]]] = deque()
        self._next_threads = cycle(self._threads)
        for _ in range(self._prefetch_factor * self._num_workers):
            self._request_batch()

    def _request_batch(self) -> None:
        try:
            indices = self._next_index()
        except StopIteration:
            return
        thread, make_batch = next(self._next_threads)
        self._pending.append((thread, thread.submit(partial(_catch, make_batch, indices))))

    def _next_data(self) -> Any:
        if not self._pending:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        thread, call = self._pending[0]
        if not (call.is_done or thread.is_in_own_process()):
            raise RuntimeError("a DataLoader's iterator cannot be used in a forked process")
        if not call.wait(self._timeout or -1):
            raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        self._pending.popleft()
        self._request_batch()
        batch = call.result()
        if isinstance(batch, ExceptionWrapper):
            batch.reraise()
        # As in torch, the tensors are made here, so that they follow this thread's inference mode.
        return [
            each if isinstance(each, torch.Tensor) else torch.from_numpy(each) for each in batch
        ]

    def _shutdown_workers(self) -> None:
        self._pending.clear()
        for thread, _ in self._threads:
            thread.close()


def _catch(make_batch: Any, indices: Any) -> Any:
    try:
        return make_batch(indices)
    except Exception:
        return ExceptionWrapper(where="in a DataLoader worker thread")
