"""Patches torchvision and Keras as soon as they are imported, here and in every child process.

Every process under `cifarkit run` imports this, so it imports only what Python has loaded anyway.
"""

from __future__ import annotations

import os
import sys

from _cifarkit_startup import notices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")  # noqa: PTH100, PTH118, PTH120
# For each module to patch, the modules of `cifarkit._speedup` that patch it. Each of those has a
# function `patches(module)`, which yields (owner, attribute name, replacement).
_PATCHERS = {
    "torchvision": [
        "data.torchvision_patches",
        "pipelines.patches",
        "dataloader.patches",
        "calls.pillow_patches",
        "calls.numpy_patches",
        "calls.functional_patches",
        "calls.transform_patches",
    ],
    "torchvision.transforms.v2": ["pipelines.patches", "calls.transform_patches"],
    **{
        f"{package}.datasets.cifar{classes}": ["data.keras_patches"]
        for package in ("keras", "keras.src", "tf_keras.src")
        for classes in (10, 100)
    },
}

# For each patched module's name: (owner, attribute name, original, replacement). The original
# is None where a class only inherited the attribute.
_replaced: dict[str, list[tuple[object, str, object, object]]] = {}


class _PatchingFinder:
    """Lets the other finders find a module, and wraps its loader if it is one to patch."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _PATCHERS:
            return None
        later = sys.meta_path[sys.meta_path.index(_PatchingFinder) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    """Runs a module with its real loader, and then patches it."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._real  # type: ignore[union-attr]
        self._real.exec_module(module)
        _patch(module)


def start_process() -> None:
    """Switches cifarkit on in a Python that is starting. Our `sitecustomize` calls this."""
    notices.record_start()
    enable()


def enable() -> None:
    """Patches the modules that are imported already, and the others when they are imported."""
    if _PatchingFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PatchingFinder)
    for name in _PATCHERS:
        if module := sys.modules.get(name):
            _patch(module)


def disable() -> None:
    sys.meta_path[:] = [each for each in sys.meta_path if each is not _PatchingFinder]
    while _replaced:
        for owner, name, original, ours in _replaced.popitem()[1]:
            if vars(owner).get(name) is not ours:  # A later patch of the user's stays.
                continue
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def enable_in_children(environment: MutableMapping[str, str]) -> None:
    """Switches cifarkit on in each Python that is started with this environment."""
    paths = _python_path(environment)
    if _SITE not in paths:
        environment["PYTHONPATH"] = os.pathsep.join([_SITE, *paths])
    notices.begin_run(environment)


def disable_in_children(environment: MutableMapping[str, str]) -> None:
    notices.end_run(environment)
    if paths := [path for path in _python_path(environment) if path != _SITE]:
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    else:
        environment.pop("PYTHONPATH", None)


def _python_path(environment: MutableMapping[str, str]) -> list[str]:
    return text.split(os.pathsep) if (text := environment.get("PYTHONPATH")) else []


def _patch(module: ModuleType) -> None:
    if module.__name__ in _replaced:
        return
    replaced = _replaced[module.__name__] = []
    for patcher_name in _PATCHERS[module.__name__]:
        try:
            patcher = __import__(f"cifarkit._speedup.{patcher_name}", fromlist=["patches"])
            for owner, name, ours in patcher.patches(module):
                replaced.append((owner, name, vars(owner).get(name), ours))
                setattr(owner, name, ours)
        except Exception as error:  # A failed patch must not break the script's import.
            print(f"cifarkit leaves {module.__name__} as it is: {error!r}", file=sys.stderr)
    if replaced:
        notices.record_patch()
