"""Puts the kernel's inputs in a GPU's memory, where any stream may read them."""

import threading
from collections.abc import Sequence
from itertools import accumulate
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from cifarkit._batches.kernels.cuda.job import aligned
from cifarkit._batches.kernels.tensors import as_tensor, pinned_like
from cifarkit._core.rows import Array, Uint8Array
from cifarkit._core.storage import Storage

_PIECE = 4096  # images


class Upload:
    """A tensor that the current stream of its GPU has just been told to fill."""

    def __init__(self, tensor: Tensor, device: torch.device) -> None:
        self._tensor, self.address = tensor, tensor.data_ptr()
        stream = torch.cuda.current_stream(device)
        self._filled, self._readers = stream.record_event(), {stream.cuda_stream}

    def share_with(self, stream: torch.cuda.Stream) -> None:
        """Makes the stream wait for the content, and the memory's next use wait for the stream."""
        if stream.cuda_stream not in self._readers:
            stream.wait_event(self._filled)
            self._tensor.record_stream(stream)
            self._readers.add(stream.cuda_stream)


def packed(groups: Sequence[Sequence[Array]], device: torch.device) -> tuple[Upload, list[int]]:
    """Uploads each group's arrays end to end, in one copy. Returns each group's address too."""
    sizes = (aligned(sum(array.nbytes for array in group)) for group in groups)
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


def pixels(images: Uint8Array, device: torch.device) -> Upload:
    """Uploads a dataset. It uses no pinned memory, which PyTorch would keep for good."""
    tensor = torch.empty(images.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(images), _PIECE):
        piece = slice(start, start + _PIECE)
        # PyTorch refuses a read-only array. This has to block, since its copy is freed at once.
        tensor[piece].copy_(as_tensor(images[piece].copy()))
    return Upload(tensor, device)


class Copies:
    """The copies of one storage's pixels, one on each GPU that has asked for them."""

    def __init__(self, storage: Storage) -> None:
        self._images, self._lock = storage.images, threading.Lock()
        self._by_device: dict[torch.device, Upload] = {}

    def on(self, device: torch.device) -> Upload:
        with self._lock:
            if device not in self._by_device:
                self._by_device[device] = pixels(self._images, device)
            return self._by_device[device]


_copies: WeakValueDictionary[Storage, Copies] = WeakValueDictionary()


def copies_of(storage: Storage) -> Copies:
    """Returns the copies that the storage's loaders share. They are freed with the last one."""
    return _copies.setdefault(storage, Copies(storage))
