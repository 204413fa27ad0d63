"""Guards: the facts about global state that must stay true for prepared native code to be right.

They are collected once, and then checked for each image by kernels/native/guards.c.
"""

import gc
import sys
from collections.abc import Callable
from types import FunctionType, NoneType
from typing import Any

from cifarkit._batches.kernels import cpu
from cifarkit._speedup.core.fallback import require
from cifarkit._speedup.core.patching import is_library_code

Check = Callable[[], bool]
ALWAYS: Check = True.__bool__  # The check when there are no guards.

_DICT_SIZE, _DICT_ITEM, _CALL_RESULT = range(3)  # The kinds of guard, as guards.c numbers them.


class Guards:
    """Collects guards. Each method that adds one records the state as it is now."""

    def __init__(self) -> None:
        self._guards: dict[object, tuple[object, ...]] = {}
        self._kept_alive: list[object] = []

    def compile(self) -> Check:
        """Returns a function that tells whether every guard still holds."""
        if cpu.IN_USE == "numpy":
            return lambda: False
        from cifarkit._batches.kernels._native import compile_guards

        # Items are compared by address, so the first guard holds a reference to each of them.
        holder: tuple[object, ...] = _DICT_SIZE, {}, tuple(self._kept_alive), 0
        by_object = sorted(self._guards.values(), key=lambda guard: id(guard[1]))
        return compile_guards((holder, *by_object))

    def state(self) -> tuple[object, ...]:
        """Returns what the guards expect. In one process, equal states mean the same code."""
        return tuple(expected for *_, expected in self._guards.values())

    def describe(self) -> object:
        """Describes the guarded objects. Unlike `state`, that can be compared between processes."""
        return _describe(tuple(self._kept_alive))

    def add_size(self, mapping: dict[Any, Any], size: int | None = None) -> None:
        """Guards a dict's length: the given one, or else the current one."""
        expected = len(mapping) if size is None else size
        self._guards[_DICT_SIZE, id(mapping)] = _DICT_SIZE, mapping, None, expected

    def add_item(self, mapping: dict[Any, Any], key: object) -> Any:
        """Guards which object a dict has under a key, or that it has none. Returns it, or None."""
        self._kept_alive.append(mapping.get(key))
        return self._add_address(mapping, key)

    def add_function(self, owner: object, name: str) -> Any:
        """Guards a function of a module or class, and returns it. Falls back if it is patched."""
        members = dict_of(owner)
        function = getattr(members[name], "__func__", members[name])  # Unwraps a staticmethod.
        if is_library_code(function):
            self.add_item(members, name)
        else:
            self._add_address(members, name)  # This must not keep the user's patch alive.
        short_name = getattr(owner, "__name__", "").rpartition(".")[2]
        require(is_library_code(function), f"{short_name}.{name} has been patched")
        return function

    def add_call(self, function: Callable[[], object], expected: object) -> None:
        """Guards that a function returns something equal to `expected`."""
        self._guards[_CALL_RESULT, function] = _CALL_RESULT, function, None, expected

    def _add_address(self, mapping: dict[Any, Any], key: object) -> Any:
        key = sys.intern(key) if type(key) is str else key  # guards.c then finds it sooner.
        address = id(mapping[key]) if key in mapping else 0
        self._guards[_DICT_ITEM, id(mapping), key] = _DICT_ITEM, mapping, key, address
        return mapping.get(key)


def _describe(value: object) -> object:
    if type(value) in (staticmethod, classmethod):
        return _describe(value.__func__)  # type: ignore[attr-defined]
    if type(value) is FunctionType:
        return value.__qualname__, value.__code__.co_filename, value.__code__.co_firstlineno
    if type(value) is dict or type(value) is tuple:
        return [_describe(each) for each in (value.items() if type(value) is dict else value)]
    return value if type(value) in (bool, str, NoneType) else id(value)


def dict_of(owner: object) -> dict[str, Any]:
    """Returns a module's or class's own dict. For a class, `vars` gives only a view of it."""
    members = vars(owner)
    return members if type(members) is dict else gc.get_referents(members)[0]
