"""Builds `cifarkit.torch.Loader`'s batches: with the CUDA kernel, or on the CPU and then copied."""

import logging
import os
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import NamedTuple

import torch

from cifarkit._batches.kernels.cuda.chunk import TensorBatch
from cifarkit._batches.kernels.cuda.driver import CudaKernel
from cifarkit._batches.kernels.cuda.self_check import load_kernel
from cifarkit._batches.kernels.cuda.uploads import copies_of
from cifarkit._batches.kernels.tensors import as_tensor
from cifarkit._batches.loader.device import check_device, to_device
from cifarkit._batches.loader.gpu import gpu_batches
from cifarkit._batches.loader.host import HostBuilder
from cifarkit._batches.loader.plan import Plan
from cifarkit._core.cache_roots import default_root

_VARIABLE = "CIFARKIT_GPU_KERNEL"

_log = logging.getLogger("cifarkit")


class Route(NamedTuple):
    """Says where a loader builds its batches, which is "host" or "device", and why."""

    built_on: str
    reason: str


class TensorBuilder:
    """Chooses the GPU or the CPU at the first batch, by which time a trainer has set its GPU."""

    def __init__(self, host: HostBuilder, device: torch.device) -> None:
        self._host, self._device = host, device
        self._build_on_gpu: Callable[[Plan], Iterator[TensorBatch]] | None = None
        self._has_chosen = False
        self._reason = self._reason_for_the_host()
        # This is held from the start, so that a loader that replaces another finds the data there.
        self._copies = None if self._reason else copies_of(host.planner.dataset._storage)

    def route(self) -> Route:
        """Returns where batches are built. It may run the CUDA kernel's self-check to find out."""
        outcome = self._reason or self._kernel_on(self._indexed_device())
        if isinstance(outcome, str):
            return Route("host", outcome)
        return Route("device", "the CUDA kernel runs all of the transforms")

    def batches(self, plan: Plan) -> Generator[TensorBatch, None, None]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        out_of_memory = torch.cuda.OutOfMemoryError  # At exit, a loop can outlive the name `torch`.
        try:
            if not self._has_chosen:
                self._choose()
            yield from (self._build_on_gpu or self._build_on_host)(plan)
        except out_of_memory as error:
            # Tools that search for a batch size need the type and the start of the message.
            raise type(error)(
                f"{error}\ncifarkit has no room on {self._device} for its data and a batch. "
                "Pass device=None to keep both on the CPU, and move each batch yourself."
            ) from None
        except RuntimeError as error:
            if self._build_on_gpu:
                _suggest_cpu(error)
            raise

    def _choose(self) -> None:
        device = self._indexed_device()
        if self._copies:
            kernel = self._kernel_on(device)
            if isinstance(kernel, str):
                _log.warning("cifarkit: batches for %s are built on the CPU, as %s", device, kernel)
            else:
                images = self._copies.on(device)
                self._build_on_gpu = partial(gpu_batches, self._host, kernel, device, images)
        self._device, self._has_chosen = device, True

    def _kernel_on(self, device: torch.device) -> CudaKernel | str:
        try:
            kernel = load_kernel(device, default_root)
        except RuntimeError as error:
            _suggest_cpu(error)
            raise
        if isinstance(kernel, str):
            return f"{kernel}. With {_VARIABLE}=0, the kernel is not tried"
        return kernel

    def _indexed_device(self) -> torch.device:
        """Returns the device with its index, since "cuda" alone means another in another thread."""
        device = check_device(self._device, None)  # A pickle may have come from another machine.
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
        if os.environ.get(_VARIABLE) == "0":
            return f"{_VARIABLE} is 0"
        return None

    def _build_on_host(self, plan: Plan) -> Generator[TensorBatch, None, None]:
        move = as_tensor if self._device.type == "cpu" else partial(to_device, device=self._device)
        for views, labels, ids in self._host.batches(plan):
            yield [*map(move, views)], move(labels), move(ids)


def _suggest_cpu(error: RuntimeError) -> None:
    """Adds advice to a CUDA error, and keeps the start of its message."""
    if "CUDA" in str(error):
        advice = f"Set {_VARIABLE}=0 to keep device=, and build the same batches on the CPU."
        error.args = (f"{error}\ncifarkit's GPU kernel was running. {advice}",)
