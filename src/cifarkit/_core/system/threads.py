"""Runs work on threads ahead of its consumer, for functions that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_NAME = "cifarkit"


def default_threads() -> int:
    """Returns one thread for each usable core, up to 4, which leaves the rest to the caller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """Works like `map`, at most `ahead` items ahead. Its threads end whenever the iterator does.

    The consumer's thread is one of them: while its next result is not ready it takes on work,
    because going to sleep and being woken would cost a good part of a small job.
    """
    if threads == 1:
        yield from map(function, items)
        return
    items = iter(items)
    pending: deque[tuple[T, Future[R]]] = deque()
    pool = ThreadPoolExecutor(threads - 1, _NAME)
    try:
        while True:
            for item in islice(items, (ahead or threads + 2) - len(pending)):
                pending.append((item, _submit(pool, function, item)))
            if not pending:
                return
            for k in range(len(pending)):
                if not pending[0][1].done() and pending[k][1].cancel():
                    pending[k] = pending[k][0], _run_here(function, pending[k][0])
            yield pending.popleft()[1].result()
    finally:
        # The garbage collector can bring a worker here, and it cannot wait for itself.
        in_worker = threading.current_thread().name.startswith(_NAME)
        pool.shutdown(wait=not in_worker, cancel_futures=True)


def _submit(pool: ThreadPoolExecutor, function: Callable[[T], R], item: T) -> Future[R]:
    try:
        return pool.submit(function, item)
    except RuntimeError:  # No thread can start, as after the main thread has returned.
        return Future()  # Nobody starts this one, so the consumer will.


def _run_here(function: Callable[[T], R], item: T) -> Future[R]:
    future: Future[R] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:  # Raised in order, after the results before it.
        future.set_exception(error)
    return future
