"""Two GPUs that the CPU plays, for which stand_in.cpp runs the kernel.

Their tensors are CPU tensors. A launch fails if on a real GPU it could read memory that is on
another device, has been freed, or has not been filled yet.
"""

import ctypes
import os
import shlex
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from weakref import WeakValueDictionary

import torch

from cifarkit._batches.kernels.cuda import driver, self_check, uploads
from cifarkit._batches.kernels.cuda.job import POINTERS, CudaJob

COMPILER = os.environ.get("CXX", "c++")
_clock = count(1)


def build(path, *flags):
    """Compiles stand_in.cpp to a library. CXXFLAGS can add a sanitiser."""
    includes = [f"-I{files('cifarkit._batches.kernels') / name}" for name in ("cuda", "native")]
    options = ["-std=c++20", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-pthread", *flags]
    options += shlex.split(os.environ.get("CXXFLAGS", ""))
    source = Path(__file__).with_suffix(".cpp")
    env = os.environ | {"LD_PRELOAD": ""}  # A sanitiser's library is for Python alone.
    subprocess.run([COMPILER, *options, *includes, source, "-o", path], env=env, check=True)
    return path


class Stream:
    def __init__(self, device=None):
        self.cuda_stream = next(_clock)
        self.has_waited_for = defaultdict(int)  # For each other stream, the time of an event.

    def record_event(self):
        return SimpleNamespace(stream=self, time=next(_clock), synchronize=self.synchronize)

    def wait_event(self, event):
        self.has_waited_for[event.stream] = max(self.has_waited_for[event.stream], event.time)

    def synchronize(self):
        StandIn.waits += 1


class Current(threading.local):
    device, stream = 0, None


class StandIn:
    """Takes the place of torch.cuda's functions, and with a `library` that of the driver too."""

    waits = 0  # How often the host has waited for a GPU.

    def __init__(self, monkeypatch, library=None):
        self.threads = 5  # In a block. A GPU's 256 would be slow, and 5 divides no usual size.
        self.room = 2**40  # The bytes that a GPU has.
        self.launches, self.copies, self.tensors = [], [], WeakValueDictionary()
        self._library, self._current, self._defaults = library, Current(), [Stream(), Stream()]
        self._empty, self._copy, self._forbids_waiting = torch.empty, torch.Tensor.copy_, False

        monkeypatch.setattr(self_check, "_load_once", cache(self_check._load_once.__wrapped__))
        monkeypatch.setattr(uploads, "_copies", WeakValueDictionary())
        monkeypatch.setattr(torch, "empty", self._allocate)
        monkeypatch.setattr(torch.Tensor, "copy_", lambda *a, **k: self._copy_to(*a, **k))
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, s: t.readers.add(s))
        if library:
            monkeypatch.setattr(driver, "CudaKernel", self._kernel)
        for name, function in {
            "device_count": lambda: len(self._defaults),
            "get_device_capability": lambda device: (9, 0),
            "current_device": lambda: self._current.device,
            "current_stream": lambda device: self._stream_of(device.index),
            "device": lambda index: self._using(device=index),
            "stream": lambda stream: self._using(stream=stream),
            "Stream": Stream,
            "synchronize": lambda device=None: None,
            "memory_allocated": self._allocated,
            "set_sync_debug_mode": lambda mode: setattr(self, "_forbids_waiting", mode == "error"),
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    @contextmanager
    def _using(self, **settings):
        before = {name: getattr(self._current, name) for name in settings}
        vars(self._current).update(settings)
        yield
        vars(self._current).update(before)

    def _stream_of(self, index):
        return self._current.stream or self._defaults[index]

    def _alive(self):
        """Lists the GPUs' tensors, even while another thread makes one."""
        return [t for reference in self.tensors.valuerefs() if (t := reference()) is not None]

    def _allocated(self):
        return sum(tensor.nbytes for tensor in self._alive())

    def _allocate(self, *size, device=None, pin_memory=False, **options):
        if torch.device(device or "cpu").type != "cuda":
            tensor = self._empty(*size, device=device, **options)
            tensor.pinned = pin_memory
            return tensor
        tensor = self._empty(*size, **options)
        if self._allocated() + tensor.nbytes > self.room:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        ctypes.memset(tensor.data_ptr(), 0x5A, tensor.nbytes)
        tensor.gpu, tensor.writer = device.index, self._stream_of(device.index)
        tensor.written, tensor.readers = 0, set()
        self.tensors[tensor.data_ptr()] = tensor
        return tensor

    def _holder(self, address):
        """Returns the GPU's tensor that this address is in, or else None."""
        found = (t for t in self._alive() if 0 <= address - t.data_ptr() <= t.nbytes)
        return next(found, None)

    def _copy_to(self, to, source, non_blocking=False):
        target = self._holder(to.data_ptr())
        if target is not None:
            target.written = next(_clock)
            self.copies.append((to.nbytes, is_pinned := getattr(source, "pinned", False)))
            assert is_pinned or not non_blocking, "pageable memory could be freed before it is read"
        if not non_blocking and (target is not None or hasattr(source, "gpu")):
            assert not self._forbids_waiting, "the host waits for a copy"
            StandIn.waits += 1
        return self._copy(to, source)

    def _kernel(self, binary, index):
        assert binary.startswith(b"\x7fELF")

        def launch(job, blocks, shared_bytes, handle):
            stream = self._stream_of(index)
            assert handle == stream.cuda_stream
            assert blocks > 0
            assert shared_bytes <= 48 * 1024
            for address in filter(None, (getattr(job, name) for name in POINTERS)):
                tensor = self._holder(address)
                assert tensor.gpu == index
                if tensor.writer is not stream:
                    assert stream.has_waited_for[tensor.writer] > tensor.written
                    assert stream in tensor.readers
            self.launches.append(CudaJob.from_buffer_copy(job))
            self.run_grid(job, blocks, shared_bytes)

        return SimpleNamespace(launch=launch)

    def run_grid(self, job, blocks, shared_bytes):
        self._library.run_grid(ctypes.byref(job), blocks, self.threads, shared_bytes)
