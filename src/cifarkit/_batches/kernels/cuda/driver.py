"""Loads the kernel on one GPU and launches it, through CUDA's driver."""

import ctypes
from typing import Any

from cifarkit._batches.kernels.cuda.compiler import KernelError, unwrap
from cifarkit._batches.kernels.cuda.job import CudaJob
from cifarkit._core.errors import error_summary

THREADS = 256  # For each block. It is the most that kernel.cu's launch bounds allow.


class CudaKernel:
    """The kernel, loaded into PyTorch's context for one GPU. It is never unloaded.

    The driver acts on the calling thread's context. A new thread has none, and another GPU's may be
    current, so each call here pushes the right one and then restores the thread's own.
    """

    def __init__(self, binary: bytes, index: int) -> None:
        try:
            from cuda.bindings import driver

            unwrap(driver.cuInit(0))
        except (ImportError, OSError, RuntimeError) as error:
            raise KernelError(
                f"CUDA's driver cannot be started ({error_summary(error)})"
            ) from error
        self._driver = driver
        self._context = unwrap(driver.cuDevicePrimaryCtxRetain(unwrap(driver.cuDeviceGet(index))))
        module = self._in_context(driver.cuModuleLoadData, binary)
        self._function = self._in_context(driver.cuModuleGetFunction, module, b"render")

    def launch(self, job: CudaJob, blocks: int, shared_bytes: int, stream: int) -> None:
        """Queues the job on the stream. The driver copies it, so it may be changed at once."""
        arguments = ctypes.c_void_p(ctypes.addressof(job))  # This is a list of one pointer.
        self._in_context(
            self._driver.cuLaunchKernel,
            self._function,
            *(blocks, 1, 1),
            *(THREADS, 1, 1),
            shared_bytes,
            stream,
            ctypes.addressof(arguments),
            0,
        )

    def _in_context(self, function: Any, *arguments: object) -> Any:
        unwrap(self._driver.cuCtxPushCurrent(self._context))
        try:
            return unwrap(function(*arguments))
        finally:
            self._driver.cuCtxPopCurrent()
