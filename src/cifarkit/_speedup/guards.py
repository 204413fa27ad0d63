"""Finds all that decides what some of torchvision's steps do, and notices when any of it changes.

It runs for each image, so native/watch.c does the comparing. Nothing is put on the user's objects.
"""

import gc
import sys
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import torchvision
from torch import nn

from cifarkit._batches.transforms.translate import torchvision_version

_SIZE, _ITEM, _LIST, _TYPE, _CALL = range(5)  # The kinds of entry, as native/watch.c has them.
_CONSTANTS = type(None), int, float, str, Enum, type, np.generic, torch.dtype, range
_HOOKS = "_forward_hooks", "_forward_pre_hooks"
_BOOKKEEPING = vars(nn.Module()).keys()
# No call of a step runs these methods.
_IDLE = (
    "__init__",
    "__init_subclass__",
    "__repr__",
    "extra_repr",
    "_check_input",
    "_get_policies",
    "_extract_params_for_v1_transform",
    "__prepare_scriptable__",
)
# The folders whose code we know. cifarkit's own patches do what they replace.
_KNOWN = tuple(str(Path(each).parent) for each in (torchvision.__file__, __file__))


def is_known(function: object) -> bool:
    """Unlike its name, a function's code shows whether it is torchvision's or a patch."""
    return isinstance(function, FunctionType) and function.__code__.co_filename.startswith(_KNOWN)


def name_of(step: object) -> str:
    return step.__name__ if isinstance(step, FunctionType) else type(step).__name__


class Watch:
    """Each method that adds something raises ValueError if that is not as torchvision made it.

    Attributes:
        values: every constant that it has met, which together describe the steps.
    """

    def __init__(self) -> None:
        self._entries: dict[object, tuple[object, ...]] = {}
        self.values: list[object] = []

    def finished(self) -> Callable[[], bool]:
        """Returns a function that tells whether all is still as it was."""
        from cifarkit._batches.kernels._native import watching  # An installation may lack it.

        return watching(tuple(self._entries.values()))

    def add_settings(self) -> None:
        """Adds the global settings that change what every step does."""
        for name, usual, reason in (
            ("get_default_dtype", torch.float32, "torch's default dtype is not float32"),
            ("_get_default_device", "cpu", "torch's default device is not the CPU"),
            ("_len_torch_function_stack", 0, "a default device or another mode of torch's is on"),
            ("_len_torch_dispatch_stack", 0, "a dispatch mode of torch's is on"),
        ):
            function = getattr(torch._C, name)
            self._add(_CALL, function, expected=function())
            _require(function() == usual, reason)
        # `tv_tensors.set_return_type` decides which class a v1 transform passes on.
        if helpers := sys.modules.get("torchvision.tv_tensors._torch_function_helpers"):
            self.values.append(self.add_item(vars(helpers), "_TORCHFUNCTION_SUBCLASS"))

    def add_step(self, step: object) -> None:
        if not self._add(_TYPE, step, expected=type(step)):
            return  # It may even hold itself, which `from_torchvision` refuses.
        self.add_calling(step)
        held = vars(step)
        names = held.keys() - _BOOKKEEPING if isinstance(step, nn.Module) else held
        for name in sorted(names):
            self._add_value(self.add_item(held, name), name)
        if held.get("_modules"):
            self._add_value(held["_modules"], "_modules")

    def add_calling(self, step: object) -> None:
        """Adds what decides which code a call of it runs. It keeps no reference to the step."""
        self.values.append(type(step))
        self._add(_SIZE, held := vars(step), size=len(held))
        if isinstance(step, nn.Module):
            hooks = [self.add_item(held, name) for name in _HOOKS]
            hooks += [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]
            for each in hooks:
                self._add(_SIZE, each, size=len(each))
            _require(not any(hooks), "it has a hook")
            is_replaced = held.get("forward") or held.get("_compiled_call_impl")
            _require(not is_replaced, "its forward has been replaced")
            call = self.add_item(_dict_of(nn.Module), "__call__")
            _require(call.__module__ == nn.Module.__module__, "nn.Module has been patched")
        for kind in type(step).__mro__:
            if kind.__module__.startswith("torchvision."):
                self._add_class(kind)

    def add_item(self, mapping: dict[Any, Any], key: object) -> Any:
        """Adds one entry of a dict, and returns it. `...` stands for a missing one."""
        self._add(_ITEM, mapping, key, expected=mapping.get(key, ...))
        return mapping.get(key, ...)

    def add_list(self, items: list[Any]) -> bool:
        return self._add(_LIST, items, expected=tuple(items), size=len(items))

    def _add(
        self,
        kind: int,
        target: object,
        key: object = None,
        *,
        expected: object = None,
        size: int = 0,
    ) -> bool:
        """Returns whether the entry is new."""
        entry = kind, target, key, expected, size
        return self._entries.setdefault((kind, id(target), key), entry) is entry

    def _add_class(self, kind: type) -> None:
        if not self._add(_SIZE, members := _dict_of(kind), size=len(members)):
            return
        for name, member in members.items():
            function = getattr(member, "__func__", member)
            if name.endswith("_SPACE"):
                self._add(_CALL, self.add_item(members, name).copy, expected=member.copy())
            elif callable(function) and not isinstance(function, type) and name not in _IDLE:
                self.add_item(members, name)
                _require(is_known(function), f"{kind.__name__}.{name} has been patched")
                self._add_functions_of(function)

    def _add_functions_of(self, method: FunctionType) -> None:
        """Adds the functions of torchvision's `functional` module that a method names."""
        module = method.__globals__.get("F")
        for name in _names_in(method.__code__) if isinstance(module, ModuleType) else ():
            if callable(function := vars(module).get(name)) and not isinstance(function, type):
                self.add_item(vars(module), name)
                _require(is_known(function), f"torchvision's {name} has been patched")

    def _add_value(self, value: Any, name: str) -> None:
        if isinstance(value, _CONSTANTS):
            self.values.append((name, value))
        elif isinstance(value, np.ndarray | torch.Tensor):
            self._add(_CALL, value.tolist, expected=value.tolist())
            self.values.append((name, value.dtype, value.tolist()))
        elif torchvision_version(value) or type(value) is nn.ModuleList:
            self.add_step(value)
        elif isinstance(value, dict):
            for key in list(value) if self._add(_SIZE, value, size=len(value)) else ():
                self._add_value(self.add_item(value, key), f"{name}[{key}]")
        elif isinstance(value, list | tuple):
            self.values.append((name, type(value), len(value)))
            for each in value if isinstance(value, tuple) or self.add_list(value) else ():
                self._add_value(each, name)
        else:
            raise ValueError(f"it holds {name_of(value)}, which is not torchvision's")


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def _dict_of(kind: type) -> dict[str, Any]:
    """Returns a class's own dict, of which `vars` gives only a view."""
    return gc.get_referents(vars(kind))[0]  # type: ignore[no-any-return]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
