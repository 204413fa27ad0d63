"""Guards the code that torchvision's transforms run, so that a user's patch or hook takes effect.

That code is their classes' methods, every torchvision function that those can reach by name, and
the Pillow functions that any of these use. Attributes are covered by the fingerprint.
"""

import copyreg
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from torch import nn

from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.guards import Guards, dict_of
from cifarkit._speedup.core.patching import package_of
from cifarkit._speedup.native.images import TENSOR_CLASSES, PilImage
from cifarkit._speedup.pipelines import fingerprint

_HOOKS = "_forward_hooks", "_forward_pre_hooks"

# These do not affect what a call of a transform returns.
_IRRELEVANT = {
    *("__init__", "__init_subclass__", "__repr__", "extra_repr", "__prepare_scriptable__"),
    *("_check_input", "_get_policies", "_extract_params_for_v1_transform", "_log_api_usage_once"),
}


class CodeGuards(Guards):
    """Guards on torchvision's code. Each `add_` method falls back if that code is patched."""

    def __init__(self, transforms: Iterable[Any] = ()) -> None:
        super().__init__()
        self._visited: set[object] = set()
        for transform in transforms:
            self.add_transform(transform)

    def add_transform(self, transform: Any) -> None:
        """Adds the code of a transform, and of those inside it, if all of them can be native."""
        self.add_call_of(transform)
        for inner in transforms_inside(transform):
            name = fingerprint.name_of(inner)
            require(fingerprint.can_be_native(inner), f"it holds {name}, which is not native")
            self.add_transform(inner)
        if fingerprint.is_opaque(transform):
            opaque = [key for key, value in vars(transform).items() if fingerprint.is_opaque(value)]
            raise FallBack(f"cifarkit cannot keep track of its {' and '.join(opaque) or 'state'}")
        # `tv_tensors.set_return_type` decides which class a v1 transform passes on.
        if helpers := sys.modules.get("torchvision.tv_tensors._torch_function_helpers"):
            self.add_item(vars(helpers), "_TORCHFUNCTION_SUBCLASS")

    def add_call_of(self, transform: Any) -> None:
        """Adds the code that calling this transform runs, without the transforms inside it."""
        kind, attributes = type(transform), vars(transform)
        require(not any(map(attributes.get, _HOOKS)), "it has a hook")
        for name, value in attributes.items():
            is_method = callable(getattr(kind, name, None)) or name == "_compiled_call_impl"
            require(not is_method or value is None, f"its {name} has been replaced")
        self.add_class(kind)

    def add_class(self, kind: type, *, only_the_call: bool = False) -> None:
        """Adds the code that calling an instance runs, or only the methods that start the call."""
        if issubclass(kind, nn.Module):
            self.add_function(nn.Module, "__call__")
            for name in _HOOKS:
                self.add_size(hooks := getattr(nn.modules.module, f"_global{name}"))
                require(not hooks, "torch has a global module hook")
        for base in filter(fingerprint.is_torchvision_class, kind.__mro__):
            # The first copy or pickle of an instance would add this cache, and so fail the guard.
            copyreg._slotnames(base)  # type: ignore[attr-defined]
            self.add_size(members := dict_of(base))
            for name, member in list(members.items()):
                if only_the_call and name not in ("__call__", "forward"):
                    continue
                if name.endswith("_SPACE"):  # A policy's table of operations.
                    self.add_size(self.add_item(members, name))
                    for operation in member:
                        self.add_item(member, operation)
                elif _is_function(getattr(member, "__func__", member)) and name not in _IRRELEVANT:
                    function = self.add_function(base, name)
                    if not only_the_call:
                        self._add_functions_named_by(function)

    def _add_functions_named_by(self, function: FunctionType) -> None:
        if package_of(function) == "cifarkit":  # It stands for the function that it replaces.
            function = getattr(function, "__wrapped__", function)
        if package_of(function) != "torchvision" or function in self._visited:
            return
        self._visited.add(function)
        names = _names_in(function.__code__)
        for owner in _namespaces_of(function):
            members = dict_of(owner)
            for name in names:
                if _is_function(members.get(name)) and name not in _IRRELEVANT:
                    self._add_functions_named_by(self.add_function(owner, name))
        # A v2 function dispatches to the kernel that is registered for its input's class.
        utilities = sys.modules.get("torchvision.transforms.v2.functional._utils")
        kernels = getattr(utilities, "_KERNEL_REGISTRY", {}).get(function, {})
        for kind in (PilImage, *TENSOR_CLASSES) if kernels else ():
            self._add_functions_named_by(self.add_item(kernels, kind))


def transforms_inside(transform: Any) -> list[Any]:
    inside = getattr(transform, "transforms", ())
    return list(inside) if type(inside) in (list, tuple, nn.ModuleList) else []


def _is_function(value: object) -> bool:
    """Returns whether it could be a function or a patch of one, such as a `partial` or a mock."""
    is_other = isinstance(value, type | BuiltinFunctionType | ModuleType)
    is_typing = "typing" in (type(value).__module__, package_of(value))
    return callable(value) and not (is_other or is_typing)


def _namespaces_of(function: FunctionType) -> Iterator[object]:
    """Yields the modules and classes in which the function may look up another function."""
    yield sys.modules[function.__globals__["__name__"]]
    for name in _names_in(function.__code__):
        module = function.__globals__.get(name)
        if isinstance(module, ModuleType) and module.__name__.startswith(("torchvision.", "PIL.")):
            yield module
    if function.__globals__["__name__"].endswith("_functional_pil"):
        yield PilImage


@cache
def _names_in(code: CodeType) -> tuple[str, ...]:
    """Returns the global and attribute names that some code uses, with those of inner functions."""
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return tuple(sorted(set(code.co_names).union(*inner)))
