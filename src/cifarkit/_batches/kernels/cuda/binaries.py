"""Keeps compiled kernels in the cache, since compiling takes as long as many epochs."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cifarkit._batches.kernels.cuda import compiler
from cifarkit._core.system.files import open_atomic

CacheRoot = Callable[[], Path]  # Returns the cache's folder.

_FOLDER = "cuda-kernels.cifarkit"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def binary_for(capability: int, cache_root: CacheRoot) -> bytes:
    """Returns what the driver loads for a GPU of that compute capability, such as 86 for 8.6.

    A file that is absent, unreadable or damaged is compiled again, and stored if possible.
    Processes need no lock, since each writes the same file under a name of its own and renames it.
    """
    architecture = compiler.architecture_for(capability)
    key = compiler.fingerprint(architecture)
    name = Path(_FOLDER, f"{architecture}-{key.hex()[:16]}.kernel")
    with suppress(OSError):
        content = (cache_root() / name).read_bytes()
        if content == _add_checksum(key, binary := content[_CHECKSUM_BYTES:]):
            return binary
    binary = compiler.compile_kernel(architecture)
    with suppress(OSError), open_atomic(cache_root() / name) as file:
        file.write(_add_checksum(key, binary))
    return binary


def _add_checksum(key: bytes, binary: bytes) -> bytes:
    """Prepends a checksum. It covers the key too, so another kernel's file is not accepted."""
    return hashlib.sha256(key + binary).digest() + binary
