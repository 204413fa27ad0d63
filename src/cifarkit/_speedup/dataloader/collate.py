"""Does what `default_collate` does, but stacks into the memory of batches that are gone.

This is for a loader with no workers that runs the user's code. malloc returns a large block to the
system, and the page faults of a new one take several times as long as the stacking. The storages
come from torch's own allocator, so they can be resized and shared like any other.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch.utils.data._utils import collate as torch_collate

from cifarkit._speedup.core import self_check, switch
from cifarkit._speedup.core.patching import is_library_code
from cifarkit._speedup.dataloader import page_faults
from cifarkit._speedup.dataloader.shared_batches import has_no_tensor

_torch_stack = torch_collate.collate_tensor_fn
_MAX_STORAGES = 16  # Enough for two batches of eight views.
_DTYPES = torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.uint8


def use_in(iterator: Any) -> None:
    """Replaces the default collate function in one of torch's iterators, if it has that."""
    fetcher: Any = getattr(iterator, "_dataset_fetcher", None)
    is_default = getattr(fetcher, "collate_fn", None) is torch_collate.default_collate
    is_torchs = is_default and is_library_code(fetcher.collate_fn) and is_library_code(_torch_stack)
    if is_torchs and _passes_self_check():
        fetcher.collate_fn = _Collate()


class _Collate:
    def __init__(self) -> None:
        self._storages: list[torch.UntypedStorage] = []

    def __call__(self, samples: Any) -> Any:
        functions = torch_collate.default_collate_fn_map
        if switch.is_on() and functions.get(torch.Tensor) is _torch_stack:
            functions = functions | {torch.Tensor: self.stack}
        return torch_collate.collate(samples, collate_fn_map=functions)

    def stack(self, tensors: Sequence[Any], **options: Any) -> Any:
        size = _batch_bytes(tensors)
        if size >= page_faults.MIN_BATCH_BYTES and not page_faults.keep_freed_memory(size):
            with suppress(RuntimeError):  # Their shapes differ, or one needs a gradient.
                if _stack_is_contiguous(tensors):
                    return self.stack_into_storage(tensors, size)
        return _torch_stack(tensors, **options)

    def stack_into_storage(self, tensors: Sequence[Any], size: int) -> torch.Tensor:
        shape = len(tensors), *tensors[0].shape
        out = tensors[0].new_empty(0).set_(self._storage_of(size), 0, shape)
        return torch.stack(list(tensors), out=out)

    def _storage_of(self, size: int) -> torch.UntypedStorage:
        """Returns a free storage of that size, or else a new one in place of the free ones."""
        free = [self._storages[i] for i in range(len(self._storages)) if self._is_free(i)]
        for storage in free:
            # `.numpy()` leaves a storage that cannot be resized, and a queue one that is shared.
            if storage.nbytes() == size and storage.resizable() and not storage.is_shared():
                return storage
        self._storages = [each for each in self._storages if not any(each is x for x in free)]
        del free
        self._storages = [page_faults.new_storage(size), *self._storages][:_MAX_STORAGES]
        return self._storages[0]

    def _is_free(self, index: int) -> bool:
        # The two references are the list's and the argument's.
        return has_no_tensor(self._storages[index]) and sys.getrefcount(self._storages[index]) == 2


def _batch_bytes(tensors: Sequence[Any]) -> int:
    """Returns the size of the result, or 0 unless the first sample is a plain CPU tensor."""
    first = tensors[0]
    if type(first) is not torch.Tensor or first.is_nested or first.layout is not torch.strided:
        return 0
    return len(tensors) * first.nbytes if first.is_cpu and first.dtype in _DTYPES else 0


def _stack_is_contiguous(tensors: Sequence[Any]) -> bool:
    """Returns whether torch's result is sure to be contiguous, and of the first sample's dtype."""
    first = tensors[0]
    # With an axis of length 1, a contiguous tensor may also count as channels-last.
    is_contiguous = first.is_contiguous() and 1 not in (len(tensors), *first.shape)
    are_alike = all(type(each) is torch.Tensor and each.dtype is first.dtype for each in tensors)
    return is_contiguous and are_alike


@cache
def _passes_self_check() -> bool:
    return self_check.passes(_reuses_only_free_memory)


def _reuses_only_free_memory() -> bool:
    """Checks that a batch's memory is reused when it is gone, and not while anything holds it."""
    collate, tensors = _Collate(), [torch.arange(64.0).view(2, 4, -1)] * 2
    stack = partial(collate.stack_into_storage, tensors, _batch_bytes(tensors))
    view, storage = stack()[1], stack().untyped_storage()
    address = stack().data_ptr()
    ours, theirs = stack(), _torch_stack(tensors)
    is_apart = address not in (view.untyped_storage().data_ptr(), storage.data_ptr())
    is_same = ours.equal(theirs) and ours.stride() == theirs.stride()
    return is_apart and is_same and len(collate._storages) == 3
