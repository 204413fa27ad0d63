"""Builds batches as tensors on a torch device, and chooses where their pixels are made."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from cifarkit._batches.kernels.cuda.binaries import CacheRoot
from cifarkit._batches.kernels.cuda.chunk import TensorBatch
from cifarkit._batches.kernels.cuda.driver import CudaKernel
from cifarkit._batches.kernels.cuda.self_check import load_kernel
from cifarkit._batches.kernels.cuda.uploads import copies_of
from cifarkit._batches.loader.device import placed, usable
from cifarkit._batches.loader.gpu import GpuBuilder
from cifarkit._batches.loader.host import HostBuilder
from cifarkit._batches.loader.plan import Plan

_SWITCH = "CIFARKIT_GPU_KERNEL"

_log = logging.getLogger("cifarkit")


class Route(NamedTuple):
    """Tells where a loader builds its batches, which is "host" or "device", and why."""

    built_on: str
    reason: str


class TensorBuilder:
    """Asks nothing of the device until the first batch: by then a trainer has chosen its GPU."""

    def __init__(self, host: HostBuilder, device: torch.device, cache_root: CacheRoot) -> None:
        self._host, self._device, self._cache_root = host, device, cache_root
        self._builder: GpuBuilder | None = None
        self._has_chosen = False
        self._reason = self._reason_for_the_host()
        # This is held from the start, so that a loader that replaces another finds the data there.
        self._copies = None if self._reason else copies_of(host.planner.dataset._storage)

    def route(self) -> Route:
        """Tries the kernel, if that decides the answer and this process has not tried it yet."""
        outcome = self._reason or self._kernel_on(self._present_device())
        if isinstance(outcome, str):
            return Route("host", outcome)
        return Route("device", "the CUDA kernel runs all of the steps")

    def batches(self, plan: Plan) -> Generator[TensorBatch, None, None]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        no_room = torch.cuda.OutOfMemoryError  # At exit, a pass can outlive the name `torch`.
        try:
            if not self._has_chosen:
                self._choose()
            if self._builder:
                with _naming_the_switch():
                    yield from self._builder.batches(plan)
            else:
                yield from self._uploaded(plan)
        except no_room as error:
            # The type and the first words stay, for the tools that search for a batch size.
            raise type(error)(
                f"{error}\ncifarkit has no room on {self._device} for its data and a batch. "
                "Pass device=None to keep both on the CPU, and move each batch yourself."
            ) from None

    def _choose(self) -> None:
        device = self._present_device()
        if self._copies:
            kernel = self._kernel_on(device)
            if isinstance(kernel, str):
                _log.warning("cifarkit: batches for %s are built on the CPU, as %s", device, kernel)
            else:
                host, images = self._host, self._copies.on(device)
                self._builder = GpuBuilder(host.planner, kernel, device, images, host.threads)
        self._device, self._has_chosen = device, True

    def _kernel_on(self, device: torch.device) -> CudaKernel | str:
        with _naming_the_switch():
            kernel = load_kernel(device, self._cache_root)
        if isinstance(kernel, str):
            return f"{kernel}. With {_SWITCH}=0, the kernel is not tried"
        return kernel

    def _present_device(self) -> torch.device:
        """Returns the device with its index, since "cuda" alone means another in another thread."""
        device = usable(self._device, None)  # A pickle may have come from another machine.
        if device.type == "cuda" and device.index is None:
            return torch.device("cuda", torch.cuda.current_device())
        return device

    def _reason_for_the_host(self) -> str | None:
        if self._device.type == "cpu":
            return "the device is the CPU"
        if self._device.type != "cuda" or torch.version.hip:
            return "only NVIDIA's GPUs have a kernel"
        if self._host.planner.pipeline.calls_python:
            return "PerImage calls a Python function"
        if os.environ.get(_SWITCH) == "0":
            return f"{_SWITCH} is 0"
        return None

    def _uploaded(self, plan: Plan) -> Generator[TensorBatch, None, None]:
        device = self._device
        for views, labels, ids in self._host.batches(plan):
            images = [placed(view, device) for view in views]
            yield images, placed(labels, device), placed(ids, device)


@contextmanager
def _naming_the_switch() -> Iterator[None]:
    """Adds the way out to an error of CUDA's, and keeps its type and its first words."""
    try:
        yield
    except RuntimeError as error:
        if "CUDA" in str(error):
            way_out = f"Set {_SWITCH}=0 to keep device=, and build the same batches on the CPU."
            error.args = (f"{error}\ncifarkit's GPU kernel was at work. {way_out}",)
        raise
