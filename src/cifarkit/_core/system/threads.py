"""Runs functions that release the GIL on threads: `map_ahead` in parallel, `Background` in order.

It must survive Ctrl-C, which can raise between any two lines of the main thread. That can leave
`threading` or `concurrent.futures` holding a lock, and a finaliser that is written in Python would
swallow the exception. So this module uses only locks and queues that are written in C, and runs no
Python code when an iterator is dropped.

Its callers follow the same rule: a generator that makes batches never yields inside a `with` block,
and calls nothing in a `finally`.
"""

import _thread
import atexit
import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def default_threads() -> int:
    """Returns one thread for each usable core, up to 4, which leaves the rest to the caller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """Works like `map`, at most `ahead` items ahead. Its threads end soon after the iterator does.

    The consumer's thread counts as one of the `threads`. While its next result is not ready it runs
    tasks itself, because sleeping and being woken would cost a good part of a small task.

    A forked child can go on with the iterator. It reruns the tasks that its parent had begun.
    """
    if threads == 1:
        yield from map(function, items)
        return
    items, process = iter(items), os.getpid()
    pending: deque[PendingCall[R]] = deque()  # The tasks whose results the consumer has not had.
    unclaimed: deque[PendingCall[R]] = deque()
    workers = _Workers(unclaimed, threads - 1)
    try:
        while os.getpid() == process:
            for item in islice(items, (ahead or threads + 2) - len(pending)):
                pending.append(PendingCall(partial(function, item)))
                unclaimed.append(pending[-1])
                workers.signals.put(True)
            if not pending:
                return workers.join()
            while unclaimed and not pending[0].is_done:
                with suppress(IndexError):  # A worker was quicker.
                    unclaimed.popleft().run(catch=Exception)
            yield pending.popleft().result()
    finally:
        del unclaimed  # This ends the workers, even if a traceback keeps the frame alive.
    yield from (task.call() for task in pending)
    yield from map(function, items)


class Background:
    """Makes calls one after another on a thread, which ends soon after this object is freed.

    Where there is no thread, as after `close` or in a forked child, `submit` makes the call itself.
    """

    def __init__(self) -> None:
        self._calls: deque[PendingCall[Any]] = deque()
        self._workers, self._process = _Workers(self._calls, 1), os.getpid()

    def submit(self, call: Callable[[], R]) -> "PendingCall[R]":
        pending = PendingCall(call)
        if self._workers.running and self.is_in_own_process():
            self._calls.append(pending)
            self._workers.signals.put(True)
        else:
            pending.run(catch=Exception)
        return pending

    def is_in_own_process(self) -> bool:
        """Returns False in a forked child, where its parent's calls never finish."""
        return os.getpid() == self._process

    def close(self) -> None:
        """Drops the calls that have not begun, and waits for the thread to end."""
        self._calls.clear()
        if self.is_in_own_process():
            self._workers.join()


class PendingCall(Generic[R]):
    """Holds one call, and its result once any thread has made it."""

    _value: R
    _error: BaseException | None = None
    is_done = False

    def __init__(self, call: Callable[[], R]) -> None:
        self.call, self.unfinished = call, _held_lock()

    def run(self, catch: type[BaseException]) -> None:
        """Makes the call. Errors of the type `catch` are kept for `result` to raise, in order."""
        try:
            self._value = self.call()
        except catch as error:
            self._error = error
        self.is_done = True
        self.unfinished.release()

    def wait(self, seconds: float = -1) -> bool:
        """Waits until the call is done, by default without a limit. Returns whether it is."""
        return self.is_done or self.unfinished.acquire(timeout=seconds)

    def result(self) -> R:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value


class _Workers:
    """Runs tasks from a deque on its own threads, until that deque is freed.

    Attributes:
        signals: each True in this queue wakes one worker. Anything else ends them all.
        running: a lock for each thread, which is held until that ends.
    """

    def __init__(self, tasks: deque[PendingCall[Any]], workers: int) -> None:
        self.signals: SimpleQueue[object] = SimpleQueue()
        self._tasks = weakref.ref(tasks, self.signals.put)
        self.running: list[_thread.LockType] = []
        with suppress(RuntimeError):  # If no thread can start, the consumer does all the work.
            for _ in range(workers):
                thread = _thread.start_new_thread(self._work, (running := _held_lock(),))
                self.running.append(running)
                _workers[thread] = self  # Python may begin to exit before the thread first runs.

    def join(self) -> None:
        self.signals.put(False)
        for running in self.running:
            with running:
                pass
        self.running = []

    def _work(self, running: _thread.LockType) -> None:
        while self.signals.get() is True:
            with suppress(IndexError):  # No task is left, or the consumer has gone.
                while True:  # An interrupt can come between a task and its signal.
                    (self._tasks() or deque()).popleft().run(catch=BaseException)
        self.signals.put(False)
        _workers.pop(_thread.get_ident(), None)
        running.release()


def _held_lock() -> _thread.LockType:
    lock = _thread.allocate_lock()
    lock.acquire()
    return lock


_workers: dict[int, _Workers] = {}  # Maps the id of each live worker thread to its group.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)


@atexit.register
def _join_all() -> None:
    """Lets the workers finish, since a thread that Python stops inside C++ aborts the process."""
    for workers in list(_workers.values()):
        workers.join()
