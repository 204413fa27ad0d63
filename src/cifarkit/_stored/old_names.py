"""Lets `pickle` find the private classes and functions that earlier releases named in pickles.

A pickle refers to a class by its module and name. This table is the only place that knows the old
ones, so the rest of the package is free to move and rename things. New pickles need no entry,
because they name only public classes.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from cifarkit._batches.transforms.base import TRANSFORMS, Transform
from cifarkit._core.mapped import ArrayFile
from cifarkit._core.storage import Storage

# Each old name, and what takes its place. Both are relative to `cifarkit`. A name that is
# still in its old module needs no entry, and tests/test_stored_pickles.py fails if one moves.
NEW_NAMES = {
    "._batching.host:HostBuilder": "._stored.old_names:Attributes",
    "._batching.loader:Loader": ":Loader",
    "._batching.memory:Pool": "._stored.old_names:Attributes",
    "._batching.plan:Augment": ":Augment",
    "._batching.plan:Schedule": "._stored.old_names:Attributes",
    "._batching.state:Position": "._batches.loader.state:Position",
    "._cache.manifest:NewerFormatError": ":CifarError",
    "._core.dataset:Block": "._stored.old_names:open_storage",
    "._core.dataset:_assemble": "._core.dataset:Dataset._from_storage",
    "._core.rows:Rows": "._core.arrays:LabelledImages",
    "._formats.export:ExistsError": "._reading.export:ExistsError",
    "._formats.limits:FatalError": ":FormatError",
    "._scripts.fast:Fast": "._speedup.pipelines.fast:Fast",
    "._store.manifest:NewerFormatError": ":CifarError",
    "._transforms.arguments:InterpolationMode": ".transforms:InterpolationMode",
    "._transforms.step:rebuilt": "._stored.old_names:make_transform",
    "._transforms.steps.augment:Augment": ":Augment",
    "._transforms.steps.named_policies:AutoAugmentPolicy": ".transforms:AutoAugmentPolicy",
    "._verify.report:Report": ":Report",
}


class Attributes:
    """Stands in for a pickled object of which a migration reads at most some attributes."""

    def __init__(self, *ignored: object) -> None:
        pass


def open_storage(pixels: Any, origin: str | None, stored: Any = None) -> Storage:
    """Returns the pixels of a pickled `Dataset`, whose cached file may have its path as text."""
    if isinstance(pixels, ArrayFile):
        pixels = ArrayFile(Path(pixels.path), pixels.shape, pixels.sha256, pixels.stamp)
    return Storage(pixels, origin, stored)


def make_transform(name: str, arguments: dict[str, Any], text: str) -> Transform:
    """Returns the transform of that name, which prints as `text`."""
    transform = object.__new__(TRANSFORMS[name])
    transform.__setstate__((arguments, text))
    return transform


def register() -> None:
    """Makes each old name resolve. A module that no longer exists gets a placeholder."""
    by_module: dict[str, dict[str, str]] = defaultdict(dict)
    for old, new in NEW_NAMES.items():
        module, name = old.split(":")
        by_module[module][name] = new
    for module, names in by_module.items():
        path = "cifarkit"
        for part in module.split(".")[1:]:
            path += f".{part}"
            sys.modules.setdefault(path, ModuleType(path))
        vars(sys.modules[path])["__getattr__"] = partial(_look_up, names)


def _look_up(names: dict[str, str], name: str) -> Any:
    if name not in names:
        raise AttributeError(name)
    return resolve_name(f"cifarkit{names[name]}")
