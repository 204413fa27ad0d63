"""Keeps compiled kernels in the cache, since compiling takes as long as many epochs."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cifarkit._batches.kernels.cuda import compiler
from cifarkit._core.system.files import open_atomic

CacheRoot = Callable[[], Path]  # Finds the cache's folder, of which the kernels know nothing else.

_FOLDER = "cuda-kernels.cifarkit"
_SEAL_BYTES = hashlib.sha256().digest_size


@cache
def binary_for(capability: int, cache_root: CacheRoot) -> bytes:
    """Returns what the driver loads for a GPU of that compute capability, such as 86 for 8.6.

    A file that is absent, unreadable or damaged is compiled anew, and kept if that is possible.
    Processes need no lock, since each writes the same file under a name of its own and renames it.
    """
    architecture = compiler.architecture_for(capability)
    key = compiler.fingerprint(architecture)
    name = Path(_FOLDER, f"{architecture}-{key.hex()[:16]}.kernel")
    with suppress(OSError):
        content = (cache_root() / name).read_bytes()
        if content == _sealed(key, binary := content[_SEAL_BYTES:]):
            return binary
    binary = compiler.compiled(architecture)
    with suppress(OSError), open_atomic(cache_root() / name) as file:
        file.write(_sealed(key, binary))
    return binary


def _sealed(key: bytes, binary: bytes) -> bytes:
    """Covers the key too, so that no other kernel's file passes for this one's."""
    return hashlib.sha256(key + binary).digest() + binary
