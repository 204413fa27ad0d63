"""Passes memory between NumPy, torch and a device."""

import numpy as np
import torch
from torch import Tensor

from cifarkit._core.arrays import Array


def as_tensor(array: Array) -> Tensor:
    """Returns a tensor over the same memory. uint16 is how NumPy holds bfloat16."""
    if array.dtype == np.uint16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def pinned_like(tensor: Tensor) -> Tensor:
    """Returns host memory that the device can copy from, or to, while the host goes on.

    PyTorch keeps such memory from any other use until the copy has finished.
    """
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
