"""Does what `default_collate` does, but stacks into the memory of batches that are gone.

This is for a loader with no workers that runs the user's code. malloc returns a large block to the
system, and the page faults of a new one take several times as long as the stacking. The storages
are those of torch's own earlier results, so they can be resized and shared like any other.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.utils.data._utils import collate as torch_collate

from cifarkit._speedup.core import switch
from cifarkit._speedup.core.patching import is_library_code
from cifarkit._speedup.core.self_check import run_isolated
from cifarkit._speedup.dataloader.shared_batches import has_no_tensor

_torch_stack = torch_collate.collate_tensor_fn
_MIN_BYTES = 2**20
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
        if not (size := _size_if_simple(tensors)):
            return _torch_stack(tensors, **options)
        free = [self._storages[i] for i in range(len(self._storages)) if self._is_free(i)]
        for storage in free:
            # `.numpy()` leaves a storage that cannot be resized, and a queue one that is shared.
            if storage.nbytes() == size and storage.resizable() and not storage.is_shared():
                out = tensors[0].new_empty(0).set_(storage, 0, (len(tensors), *tensors[0].shape))
                with suppress(RuntimeError):  # Their shapes differ, or one needs a gradient.
                    return torch.stack(list(tensors), out=out)
        self._storages = [each for each in self._storages if not any(each is x for x in free)]
        del free
        batch = _torch_stack(tensors, **options)
        self._storages = [batch.untyped_storage(), *self._storages][:_MAX_STORAGES]
        return batch

    def _is_free(self, index: int) -> bool:
        # The two references are the list's and the argument's.
        return has_no_tensor(self._storages[index]) and sys.getrefcount(self._storages[index]) == 2


def _size_if_simple(tensors: Sequence[Any]) -> int:
    """Returns the bytes of the result, if that is large and sure to be a contiguous CPU tensor."""
    first = tensors[0]
    if type(first) is not torch.Tensor or first.is_nested or first.layout is not torch.strided:
        return 0
    size = len(tensors) * first.numel() * first.element_size()
    if size < _MIN_BYTES or not (first.is_cpu and first.dtype in _DTYPES):
        return 0
    # With an axis of length 1, a contiguous tensor may also count as channels-last.
    is_contiguous = first.is_contiguous() and 1 not in (len(tensors), *first.shape)
    are_alike = all(type(each) is torch.Tensor and each.dtype is first.dtype for each in tensors)
    return size if is_contiguous and are_alike else 0


@cache
def _passes_self_check() -> bool:
    """Checks that a batch's memory is reused when it is gone, and not while anything holds it."""

    def check() -> bool:
        with suppress(Exception):
            collate, tensors = _Collate(), [torch.arange(2.0**17).view(2, 4, -1)] * 2
            view, storage = collate.stack(tensors)[1], collate.stack(tensors).untyped_storage()
            address = collate.stack(tensors).data_ptr()
            ours, theirs = collate.stack(tensors), _torch_stack(tensors)
            is_apart = address not in (view.untyped_storage().data_ptr(), storage.data_ptr())
            is_same = ours.equal(theirs) and ours.stride() == theirs.stride()
            return is_apart and is_same and len(collate._storages) == 3
        return False

    return run_isolated(check)
