"""Loads the kernel on one GPU and launches it, through CUDA's driver."""

import ctypes
from typing import Any

from cifarkit._batches.kernels.cuda.compiler import KernelError
from cifarkit._batches.kernels.cuda.job import CudaJob
from cifarkit._core.errors import error_summary

THREADS = 256  # in a block. kernel.cu allows no more.


class CudaKernel:
    """The kernel, in the context that PyTorch uses for one GPU. It stays for the whole process.

    The driver acts on the calling thread's context. A new thread has none, and another GPU's may be
    current, so each call here pushes the right one and then restores the thread's own.
    """

    def __init__(self, binary: bytes, index: int) -> None:
        try:
            from cuda.bindings import driver

            _result(driver.cuInit(0))
        except (ImportError, OSError, RuntimeError) as error:
            raise KernelError(
                f"CUDA's driver cannot be started ({error_summary(error)})"
            ) from error
        self._driver = driver
        self._context = _result(driver.cuDevicePrimaryCtxRetain(_result(driver.cuDeviceGet(index))))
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
        _result(self._driver.cuCtxPushCurrent(self._context))
        try:
            return _result(function(*arguments))
        finally:
            self._driver.cuCtxPopCurrent()


def _result(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status:
        raise KernelError(f"CUDA's driver failed with {status.name}")
    return values[0] if values else None
