"""Replaces the call of each transform that can be native, for its use outside a `Compose`.

A transform that is an `nn.Module` gets a `__call__` of its own. Its `forward` stays as it is,
because `torch.jit.script` compiles that from its source.
"""

from collections.abc import Iterator
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from cifarkit._speedup.calls.transform_call import TransformCall
from cifarkit._speedup.core.patching import Function, Patch, replace
from cifarkit._speedup.core.switch import is_being_traced
from cifarkit._speedup.pipelines.executor import replaced_calls
from cifarkit._speedup.pipelines.fingerprint import READERS, register_classes


def patches(module: ModuleType) -> Iterator[Patch]:
    """Yields the patches for `torchvision` or for `torchvision.transforms.v2`."""
    register_classes()
    transforms = module if module.__name__.endswith(".v2") else module.transforms
    for name, kind in list(vars(transforms).items()):
        if isinstance(kind, type) and READERS.get(kind) is True and name != "Compose":
            if "__call__" in vars(kind):
                yield from replace(kind, "__call__", partial(_replace_call, kind))
            else:
                yield kind, "__call__", _replace_call(kind, _inherited_call(kind))


def _inherited_call(kind: Any) -> Function:
    def call(self: Any, /, *inputs: Any, **keywords: Any) -> Any:
        return super(kind, self).__call__(*inputs, **keywords)

    return _with_own_code(call)


def _replace_call(kind: Any, original: Function) -> Function:
    parent = kind.__base__
    # Every transform that falls back in a pipeline comes through here, and this way is quicker.
    plain = vars(kind).get("__call__") or (lambda self, image: parent.__call__(self, image))
    calls = TransformCall(kind.__name__, plain)

    def call(self: Any, /, *inputs: Any, **keywords: Any) -> Any:
        if is_being_traced() or type(self) is not kind or len(inputs) != 1 or keywords:
            return original(self, *inputs, **keywords)
        return plain(self, inputs[0]) if calls.is_skipped() else calls.run(self, inputs[0])

    owner = SimpleNamespace(__call__=original) if "__call__" in vars(kind) else parent
    replaced_calls[kind] = call, owner
    return _with_own_code(call)


def _with_own_code(function: Function) -> Function:
    """torch.compile limits how often it compiles one code object, so classes cannot share one."""
    function.__code__ = function.__code__.replace()
    return function
