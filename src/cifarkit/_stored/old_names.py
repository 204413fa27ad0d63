"""Lets `pickle` find the private classes and functions that earlier releases named in pickles.

A pickle refers to a class by its module and name. This is the only place that knows the old ones,
so the rest of the package is free to move and rename things.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# For each module that no longer exists, where its names are now. All are relative to `cifarkit`.
MOVED = {
    "_batching.host": "_batches.loader.host",
    "_batching.loader": "_batches.loader.loader",
    "_batching.memory": "_batches.loader.memory",
    "_batching.plan": "_batches.loader.plan",
    "_batching.state": "_batches.loader.state",
    "_cache.manifest": "_fetching.cache.manifest",
    "_formats.export": "_reading.export",
    "_formats.limits": "_reading.formats.limits",
    "_scripts.fast": "_speedup.fast",
    "_store.manifest": "_fetching.cache.manifest",
    "_transforms.step": "_batches.transforms.step",
    "_transforms.steps.augment": "_batches.transforms.steps.augment",
    "_verify.report": "_reading.verify.report",
}


def register() -> None:
    """Puts a placeholder for each old module, and for its packages, into `sys.modules`."""
    for old, new in MOVED.items():
        name = "cifarkit"
        for part in old.split("."):
            name += f".{part}"
            module = sys.modules.setdefault(name, ModuleType(name))
        vars(module)["__getattr__"] = partial(_look_up, f"cifarkit.{new}")


def _look_up(module: str, name: str) -> Any:
    if name.startswith("__"):  # Tools that go through sys.modules must not cause an import.
        raise AttributeError(name)
    return getattr(import_module(module), name)
