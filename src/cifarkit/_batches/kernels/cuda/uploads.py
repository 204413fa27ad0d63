"""Puts the kernel's inputs in a GPU's memory, where any stream may read them."""

import threading
from collections.abc import Sequence
from itertools import accumulate
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from cifarkit._batches.kernels.cuda.job import align
from cifarkit._batches.kernels.tensors import as_tensor, pinned_like
from cifarkit._core.arrays import Array, Uint8Array
from cifarkit._core.storage import Storage

_IMAGES_PER_COPY = 4096


class Upload:
    """A GPU tensor whose copy from the host has just been queued on the current stream."""

    def __init__(self, tensor: Tensor, device: torch.device) -> None:
        self._tensor, self.address = tensor, tensor.data_ptr()
        stream = torch.cuda.current_stream(device)
        self._filled, self._readers = stream.record_event(), {stream.cuda_stream}

    def share_with(self, stream: torch.cuda.Stream) -> None:
        """Makes the stream wait for the copy, and keeps the memory from reuse until it is done."""
        if stream.cuda_stream not in self._readers:
            stream.wait_event(self._filled)
            self._tensor.record_stream(stream)
            self._readers.add(stream.cuda_stream)


def upload_arrays(
    groups: Sequence[Sequence[Array]], device: torch.device
) -> tuple[Upload, list[int]]:
    """Uploads each group's arrays end to end, in one copy. Returns each group's address too."""
    sizes = (align(sum(array.nbytes for array in group)) for group in groups)
    *starts, size = accumulate(sizes, initial=0)
    tensor = torch.empty(size, dtype=torch.uint8, device=device)
    pinned = pinned_like(tensor)
    memory = pinned.numpy()
    for group, start in zip(groups, starts, strict=True):
        for array in group:
            memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
            start += array.nbytes
    upload = Upload(tensor.copy_(pinned, non_blocking=True), device)
    return upload, [upload.address + start for start in starts]


def upload_dataset(images: Uint8Array, device: torch.device) -> Upload:
    """Uploads a dataset. It uses no pinned memory, which PyTorch would never free."""
    tensor = torch.empty(images.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(images), _IMAGES_PER_COPY):
        piece = slice(start, start + _IMAGES_PER_COPY)
        # PyTorch refuses a read-only array. This has to block, since its copy is freed at once.
        tensor[piece].copy_(as_tensor(images[piece].copy()))
    return Upload(tensor, device)


class GpuCopies:
    """The copies of one storage's pixels, one on each GPU that has asked for them."""

    def __init__(self, storage: Storage) -> None:
        self._images, self._lock = storage.images, threading.Lock()
        self._by_device: dict[torch.device, Upload] = {}

    def on(self, device: torch.device) -> Upload:
        with self._lock:
            if device not in self._by_device:
                self._by_device[device] = upload_dataset(self._images, device)
            return self._by_device[device]


_copies: WeakValueDictionary[Storage, GpuCopies] = WeakValueDictionary()


def copies_of(storage: Storage) -> GpuCopies:
    """Returns the copies that the storage's loaders share. They are freed with the last one."""
    return _copies.setdefault(storage, GpuCopies(storage))
