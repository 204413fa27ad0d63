"""Loads CIFAR-10 and CIFAR-100: verified, memory-mapped, and batched at native speed.

The examples in the docstrings follow these lines:

>>> import numpy as np
>>> import cifarkit
>>> from cifarkit import transforms as T
>>> train, test = cifarkit.load("synthetic")
"""

import importlib as _importlib
from types import ModuleType as _Module

from cifarkit._batches.loader.loader import Loader
from cifarkit._batches.transforms.builtin.augment import Augment
from cifarkit._core.building import concat
from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import (
    CifarError,
    DownloadError,
    FormatError,
    IntegrityError,
    NotFoundError,
)
from cifarkit._core.grid import grid
from cifarkit._core.pixels import Normalize
from cifarkit._fetching.load import load
from cifarkit._reading.convert import read, verify, write
from cifarkit._reading.verify.report import Report
from cifarkit._stored import old_names as _old_names

__version__ = "0.2.0"

__all__ = [
    "Augment",
    "CifarError",
    "Dataset",
    "DownloadError",
    "FormatError",
    "IntegrityError",
    "Loader",
    "Normalize",
    "NotFoundError",
    "Report",
    "Splits",
    "concat",
    "grid",
    "load",
    "read",
    "verify",
    "write",
]

for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__  # Pickles then name the class by its public path.
_old_names.register()


def load_ipython_extension(shell: object) -> None:
    """Makes `%load_ext cifarkit` do what `cifarkit.compat.install` does."""
    __getattr__("compat").install()


def unload_ipython_extension(shell: object) -> None:
    __getattr__("compat").uninstall()


def __getattr__(name: str) -> _Module:
    """Imports a submodule on first use, so that only `cifarkit.torch` imports torch."""
    if name in ("companions", "compat", "keras", "samplers", "subsets", "torch", "transforms"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
