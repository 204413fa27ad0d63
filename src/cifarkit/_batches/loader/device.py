"""Checks that a torch device is there, and copies arrays to it."""

import numpy as np
import torch
from torch import Tensor

from cifarkit._batches.kernels.tensors import as_tensor, pinned_like
from cifarkit._core.arrays import Array
from cifarkit._core.errors import error_summary

_HAS_DEVICE_COUNT = ("cuda", "mps", "xpu")
_READS_PINNED_MEMORY = ("cuda", "xpu")


def check_device(name: str | int | torch.device, dtype: object) -> torch.device:
    """Returns the device, or raises ValueError if this machine cannot put that dtype on it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"device must be a name such as 'cpu' or 'cuda:0', not {name!r}") from None
    type_name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype)
    if device.type == "mps" and type_name.removeprefix("torch.") == "float64":
        raise ValueError("device='mps' has no float64: pass dtype='float32', or device=None")
    if problem := _why_unavailable(device):
        raise ValueError(
            f"device must be one that this machine has, not {str(device)!r}: {problem}. "
            "device=None gives batches on the CPU"
        )
    return device


def _why_unavailable(device: torch.device) -> str | None:
    """Returns why the device cannot be used, if that is so."""
    if device.type in _HAS_DEVICE_COUNT:
        # Counting, unlike using, does not start CUDA, so the process can still fork.
        count = _count(device.type)
        found = f"PyTorch {torch.__version__} counts {count} of type {device.type!r}"
        return None if (device.index or 0) < count else found
    try:
        torch.empty(0, device=device)
    except Exception as error:  # Each backend that is missing fails in a way of its own.
        return error_summary(error).split(". ")[0]
    return None


def _count(kind: str) -> int:
    if kind == "mps":
        return int(torch.backends.mps.is_available())
    return int(getattr(torch, kind).device_count()) if hasattr(torch, kind) else 0


def to_device(array: Array, device: torch.device) -> Tensor:
    """Returns the array as a tensor on the device. Where possible, the copy does not block."""
    tensor = as_tensor(array)
    if device.type not in _READS_PINNED_MEMORY:
        return tensor.to(device)  # This has to block, since the array's memory is used again.
    out = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    return out.copy_(pinned_like(out).copy_(tensor), non_blocking=True)
