"""Spares a loader that runs the user's code most of its page faults. It acts only on Linux.

At 224 pixels, faulting in new memory for an image takes several times as long as computing it.
"""

import ctypes
import mmap
import os
import sys
from functools import cache
from typing import Any

import torch

_libc: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are glibc's numbers for `mallopt`.
# Left alone, glibc raises its two thresholds up to these, as it sees larger blocks being freed.
_MMAP_THRESHOLD, _MIN_TRIM_THRESHOLD = 2**25, 2**26
_MAX_TRIM_THRESHOLD = 2**30
_HUGE_PAGE = 2**21
MIN_BATCH_BYTES = 2**20  # A smaller batch has too few page faults to matter.

_trim_threshold = 0


def keep_freed_memory(batch_bytes: int) -> bool:
    """Makes malloc keep the memory of a batch's samples, for those of the next batch.

    They are all freed at once, and glibc would give that much back to the system.
    Returns whether malloc now reuses the memory of such batches too.
    """
    global _trim_threshold
    wanted = min(max(3 * batch_bytes, _MIN_TRIM_THRESHOLD), _MAX_TRIM_THRESHOLD)
    if batch_bytes >= MIN_BATCH_BYTES and wanted > _trim_threshold and _may_tune_malloc():
        _libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD)
        _libc.mallopt(_M_TRIM_THRESHOLD, wanted)
        _trim_threshold = wanted
    return _trim_threshold > 0 and batch_bytes < _MMAP_THRESHOLD


@cache
def _may_tune_malloc() -> bool:
    """Returns whether malloc is glibc's, and the user has left its settings alone."""
    variables = "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_"
    is_tuned = any(map(os.getenv, variables)) or "malloc" in os.getenv("GLIBC_TUNABLES", "")
    return hasattr(_libc, "gnu_get_libc_version") and not is_tuned


def new_storage(size: int) -> torch.UntypedStorage:
    """Returns a storage of that many bytes. It asks for huge pages, as NumPy does."""
    storage = torch.UntypedStorage(size)
    start = storage.data_ptr() + -storage.data_ptr() % mmap.PAGESIZE
    if sys.platform == "linux" and size >= 2 * _HUGE_PAGE:
        advise(start, storage.data_ptr() + size - start, mmap.MADV_HUGEPAGE)
    return storage


def advise(start: int, length: int, advice: int) -> None:
    """Calls Linux's `madvise`. `start` is the address of a page."""
    _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)
