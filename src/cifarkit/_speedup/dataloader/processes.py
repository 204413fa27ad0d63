"""torch's own iterator and worker processes, for a loader that runs the user's code.

torch still reads the sampler, seeds the workers and shuts them down. It is only shown a loader with
another `collate_fn` (see `shared_batches`) and multiprocessing context (see `snapshot`).
"""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils.data import DataLoader, _utils, dataloader

from cifarkit._speedup.core import recipes, self_check
from cifarkit._speedup.core.patching import is_library_code
from cifarkit._speedup.dataloader.shared_batches import Receiver, Sender, can_share_buffers
from cifarkit._speedup.dataloader.snapshot import Snapshot
from cifarkit._speedup.dataloader.split_pickle import Reducer

_TorchIterator: Any = dataloader._MultiProcessingDataLoaderIter
_START_METHODS = "fork", "spawn", "forkserver"  # Others, such as loky's, pickle in other ways.
# A worker has `prefetch_factor` batches under way. The script may hold about this many more.
_SPARE_BATCHES = 4


def can_serve(loader: Any) -> bool:
    """Returns whether only torch's own code stands between a `collate_fn` and the script."""
    between = (
        dataloader._BaseDataLoaderIter.__init__,
        _TorchIterator.__init__,
        _utils.worker._worker_loop,
        _utils.fetch._MapDatasetFetcher.fetch,
        _utils.fetch._IterableDatasetFetcher.fetch,
    )
    return (
        dataloader._MultiProcessingDataLoaderIter is _TorchIterator
        and all(map(is_library_code, between))
        and type(loader.prefetch_factor) is int
        and context_of(loader).get_start_method() in _START_METHODS
        and _passes_self_check()
    )


class ProcessIterator(_TorchIterator):  # type: ignore[misc]
    """torch's iterator, which also tells its receiver when a buffer is needed, and when none is."""

    def __init__(self, loader: Any) -> None:
        context = context_of(loader)
        start_method = context.get_start_method()
        self._receiver, sender = Receiver(), None
        if can_share_buffers():
            max_age = loader.prefetch_factor + _SPARE_BATCHES
            sender = Sender(loader.collate_fn, self._receiver, max_age)
        collate = partial(_collate_and_add_recipes, sender or loader.collate_fn, start_method)
        # torch waits while each worker imports the script, so that never counts in its `timeout`.
        uses_snapshot = start_method != "fork" and not loader.timeout

        def new_process(*, target: Callable[..., None], args: Any, **options: Any) -> Any:
            known = recipes.of_workers[start_method].copy()
            work = partial(_work, sender, known, partial(target, *args))
            return context.Process(target=snapshot.wrap(work) if uses_snapshot else work, **options)

        with closing(Snapshot()) as snapshot:
            ours = _Overlay(context, Process=new_process)
            super().__init__(_Overlay(loader, collate_fn=collate, multiprocessing_context=ours))
        self._collate_fn = loader.collate_fn

    def _try_put_index(self) -> None:
        self._receiver.free_unused()
        super()._try_put_index()

    def _next_data(self) -> Any:
        try:
            return super()._next_data()
        except StopIteration:
            if getattr(self, "_task_info", None) == {}:  # Otherwise the user's code has raised it.
                self._receiver.shrink()  # Persistent workers are idle until the next epoch.
            raise

    def _shutdown_workers(self) -> None:
        try:
            super()._shutdown_workers()
        finally:
            self._receiver.close()


def _work(sender: Sender | None, known: recipes.Recipes, worker_loop: Callable[[], None]) -> None:
    """The main function of a worker process."""
    recipes.start_worker(known)
    if sender:
        sender.start()
    worker_loop()


def _collate_and_add_recipes(collate: Callable[[Any], Any], start_method: str, samples: Any) -> Any:
    """Runs in a worker. Its result unpickles as the batch, and delivers any new recipes."""
    message = collate(samples), start_method, recipes.take_new()
    return Reducer(lambda: (recipes.receive, message))


def context_of(loader: Any) -> Any:
    return loader.multiprocessing_context or torch.multiprocessing


class _Overlay:
    """Looks like another object, except for some attributes."""

    def __init__(self, original: object, **attributes: object) -> None:
        vars(self).update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@cache
def _passes_self_check() -> bool:
    return self_check.passes(_starts_workers_as_expected)


def _starts_workers_as_expected() -> bool:
    """Tries torch's iterator with a process that never starts."""
    batch = object()
    given: list[object] = []

    def collate(samples: object) -> object:
        return batch

    def new_process(*, target: object, args: Any) -> None:
        given.extend((target, *args))
        raise InterruptedError

    def new_queue() -> object:
        return SimpleNamespace(cancel_join_thread=lambda: None, set=lambda: None)

    context = SimpleNamespace(Process=new_process, Queue=new_queue, Event=new_queue)
    plain: Any = DataLoader([0], collate_fn=collate, generator=torch.Generator())
    loader = _Overlay(plain, num_workers=1, prefetch_factor=1, multiprocessing_context=context)
    with suppress(InterruptedError):
        _TorchIterator(loader)
    fetcher = dataloader._DatasetKind.create_fetcher(0, [0], True, collate, False)
    is_handed_over = given[0] is _utils.worker._worker_loop and collate in given
    return is_handed_over and fetcher.fetch([0]) is batch
