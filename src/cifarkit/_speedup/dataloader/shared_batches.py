"""Brings batches from worker processes to the script, through shared memory that is reused.

torch makes new shared memory for each tensor, and passes its file descriptor over a socket. Here a
worker keeps a few buffers, each of which is passed once. Only tensors' storages travel this way:
the rest of a batch, with every shape and stride, is pickled by torch's own code.

The last byte of a buffer says whether it is in use. The worker sets it. The script's process clears
it once the storage over the buffer is gone, and with it every tensor, view and array.

The buffers are Linux's memfd files. Those do not count against /dev/shm, and have no name that a
killed process could leave behind.
"""

import ctypes
import itertools
import mmap
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing import reduction
from pickle import PicklingError
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import UntypedStorage

from cifarkit._core.arrays import Uint8Array
from cifarkit._speedup.core import self_check
from cifarkit._speedup.dataloader import page_faults, split_pickle

_MAX_PIPED_BYTES = 2**13  # A smaller storage, such as the labels', goes through the queue's pipe.
_FREE, _IN_USE = 0, 1

_receivers: "weakref.WeakValueDictionary[int, Receiver]" = weakref.WeakValueDictionary()
_receiver_numbers = itertools.count()


class _Forks:
    """Counts forks. A child may keep reading older batches, so their buffers are not reused."""

    count = 0

    @classmethod
    def note(cls) -> None:
        cls.count += 1


if hasattr(os, "register_at_fork"):  # It counts twice, since a batch may arrive during the fork.
    os.register_at_fork(before=_Forks.note, after_in_parent=_Forks.note, after_in_child=_Forks.note)


def _map(descriptor: int, size: int) -> Uint8Array:
    """Maps a file. Unlike `mmap`, torch keeps no descriptor, so a script may keep every batch."""
    storage = UntypedStorage.from_file(f"/proc/self/fd/{descriptor}", True, size)
    return np.asarray(torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage))


def _storage_over(view: Uint8Array) -> UntypedStorage:
    """Returns a storage that keeps the view alive for as long as anything can reach its bytes."""
    storage: Any = torch.frombuffer(view, dtype=torch.uint8).untyped_storage()
    # Sending a tensor to a process moves its storage, while arrays and threads may still use this.
    storage.cifarkit_view = view
    return storage


def _is_storage(value: object) -> bool:
    return type(value) is UntypedStorage


def has_no_tensor(storage: UntypedStorage) -> bool:
    return bool(torch._C._storage_Use_Count(storage._cdata) == 1)


class _Place(NamedTuple):
    """Says where a storage is. Only a buffer's first message has its descriptor."""

    buffer: tuple[int, int]  # The worker's process id, and the buffer's number there.
    size: int
    descriptor: Any


class _Buffer:
    """A buffer as its worker sees it.

    Attributes:
        file: is open until it has been sent.
        view: that of the worker's own storage over it, until that has been sent or is gone.
        last_batch: the number of the last batch that used it.
    """

    def __init__(self, key: tuple[int, int], size: int) -> None:
        self.key, self.last_batch = key, 0
        self.view: weakref.ref[Uint8Array] | None = None
        self.file = open(os.memfd_create("cifarkit batch"), "r+b", 0)  # noqa: PTH123, SIM115
        self.memory = _map(self.file.fileno(), size + 1)

    def is_free(self) -> bool:
        if self.view and self.view() is None:  # It only held an intermediate result.
            self.view, self.memory[-1] = None, _FREE
        return bool(self.memory[-1] == _FREE)

    def send(self, size: int) -> _Place:
        descriptor = None if self.file.closed else reduction.DupFd(self.file.fileno())
        self.file.close()
        self.view = None
        return _Place(self.key, size, descriptor)


class Sender:
    """Stands in for a worker's `collate_fn`. What it returns unpickles as the batch.

    Args:
        max_age: a buffer that this many batches in a row have not used is freed. It was of
            another size, or one too many, or the script keeps its batch.
    """

    def __init__(self, collate: Callable[[Any], Any], receiver: "Receiver", max_age: int) -> None:
        self._collate, self._receiver, self._max_age = collate, receiver.number, max_age
        self._buffers: list[_Buffer] = []  # The one that was used last comes first.
        self._batches = self._buffers_made = 0

    def start(self) -> None:
        """Runs in the worker. There, torch's collate functions then stack into our buffers."""
        original, thread = UntypedStorage._new_shared, threading.get_ident()

        def new_shared(size: int, *, device: Any = "cpu") -> Any:
            if threading.get_ident() == thread and str(device) == "cpu":
                with suppress(OSError, RuntimeError):
                    return UntypedStorage(size) if size <= _MAX_PIPED_BYTES else self._take(size)
            return original(size, device=device)

        UntypedStorage._new_shared = staticmethod(new_shared)

    def __call__(self, samples: Any) -> Any:
        self._batches += 1
        batch = self._collate(samples)
        try:
            pickled, storages = split_pickle.dumps(batch, _is_storage)
        except (PicklingError, AttributeError, RuntimeError, TypeError):
            return batch  # It fails again in torch's queue, as in a plain run.
        del batch
        parts = [self._send(storage) for storage in storages]
        given_up = []
        while self._buffers and self._buffers[-1].last_batch < self._batches - self._max_age:
            (buffer := self._buffers.pop()).file.close()
            given_up.append(buffer.key)
        message = self._receiver, pickled, parts, given_up
        return split_pickle.Reducer(lambda: (_receive, message))

    def _send(self, storage: UntypedStorage) -> _Place | bytes | UntypedStorage:
        size = storage.nbytes()
        # If the worker still has a tensor over it, torch shares that very memory with the script.
        is_unused = size and storage.device.type == "cpu" and has_no_tensor(storage)
        if not is_unused or storage.is_shared():
            return storage
        if size <= _MAX_PIPED_BYTES:
            return ctypes.string_at(storage.data_ptr(), size)
        try:
            for buffer in self._buffers:
                if buffer.view and buffer.memory.ctypes.data == storage.data_ptr():
                    return buffer.send(size)
            copy = self._take(size).copy_(storage)
            return self._buffers[0].send(copy.nbytes())
        except (OSError, RuntimeError):  # There is no descriptor left, or no socket to send it by.
            return storage

    def _take(self, size: int) -> UntypedStorage:
        """Returns a storage over a free buffer that it fills at least half of, or a new one."""
        for buffer in self._buffers:
            if size < len(buffer.memory) <= 2 * size and buffer.is_free():
                self._buffers.remove(buffer)
                break
        else:
            self._buffers_made += 1
            page_faults.keep_freed_memory(size)
            buffer = _Buffer((os.getpid(), self._buffers_made), size)
        self._buffers.insert(0, buffer)
        view, buffer.memory[-1] = buffer.memory[:size], _IN_USE
        buffer.view, buffer.last_batch = weakref.ref(view), self._batches
        return _storage_over(view)


class _Lease(weakref.ref[Uint8Array]):
    """A weak reference to the view under one of the script's storages.

    Its callback is `deque.append`. Python code there would swallow a Ctrl-C.
    """

    buffer = 0, 0
    forks = -1


class Receiver:
    """The script's end, for all the workers of one iterator. torch's pinning thread uses it too."""

    def __init__(self) -> None:
        self.number = next(_receiver_numbers)
        self._memory: dict[tuple[int, int], Uint8Array] = {}
        self._leases: dict[tuple[int, int], _Lease] = {}
        self._ended: deque[_Lease] = deque()
        _receivers[self.number] = self

    def unpack(self, pickled: bytes, parts: list[Any], given_up: list[tuple[int, int]]) -> Any:
        self.free_unused()
        storages = [self._open(part) for part in parts]
        for buffer in given_up:
            self._memory.pop(buffer, None)
            self._leases.pop(buffer, None)
        return split_pickle.loads(pickled, storages)

    def _open(self, part: _Place | bytes | UntypedStorage) -> UntypedStorage:
        if isinstance(part, UntypedStorage):
            return part
        if isinstance(part, bytes):  # torch aligns the copy, as it does every tensor.
            aligned = torch.frombuffer(bytearray(part), dtype=torch.uint8).clone()
            return _storage_over(aligned.numpy())
        if part.descriptor:
            with open(part.descriptor.detach(), "rb", 0) as file:  # noqa: PTH123
                self._memory[part.buffer] = _map(file.fileno(), os.fstat(file.fileno()).st_size)
        view = self._memory[part.buffer][: part.size]
        lease = self._leases[part.buffer] = _Lease(view, self._ended.append)
        lease.buffer, lease.forks = part.buffer, _Forks.count
        return _storage_over(view)

    def free_unused(self) -> None:
        """Lets the workers reuse the buffers that nothing refers to any more."""
        with suppress(IndexError):
            while True:
                lease = self._ended.popleft()
                memory = self._memory.get(lease.buffer)
                if memory is not None and lease.forks == _Forks.count:
                    memory[-1] = _FREE

    def shrink(self) -> None:
        """Gives the pages of free buffers back to the system. No worker may be at work."""
        self.free_unused()
        for memory in list(self._memory.values()):
            if memory[-1] == _FREE:
                page_faults.advise(memory.ctypes.data, len(memory), mmap.MADV_REMOVE)

    def close(self) -> None:
        """Unmaps every buffer but those whose batches the script still has."""
        self._memory.clear()
        self._leases.clear()


def _receive(receiver_number: int, *message: Any) -> Any:
    return _receivers[receiver_number].unpack(*message)


@cache
def can_share_buffers() -> bool:
    return self_check.passes(_buffers_behave_as_expected)


def _buffers_behave_as_expected() -> bool:
    """Checks that this system has memfd files, and that this torch's storages behave as we need."""
    buffer = _Buffer((0, 0), 8)
    with buffer.file:
        buffer.memory[0], lease = 7, weakref.ref(view := buffer.memory[:8])
        storage = _storage_over(view)
        facts = [buffer.file.read(1) == b"\x07", has_no_tensor(storage)]
    tensor = torch.empty(0, dtype=torch.uint8).set_(storage)
    _, parts = split_pickle.dumps([tensor, tensor[1:]], _is_storage)
    facts += [not has_no_tensor(storage), len(parts) == 1 and parts[0] is storage]
    del view, storage, parts
    facts.append(tensor.untyped_storage().cifarkit_view is lease())
    del tensor
    return all(facts) and lease() is None
