"""Builds the replacements for library functions, and tells those functions from users' patches.

A patch module has a function `patches(module)` that yields (owner, name, replacement).
`_cifarkit_startup/hooks.py` assigns each replacement, and undoes that in `uninstall`.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from types import FunctionType
from typing import Any

Function = Callable[..., Any]
Patch = tuple[object, str, Function]

# cifarkit's own replacements count, because they do what the functions that they replace do.
_LIBRARIES = "torchvision", "torch", "PIL", "numpy", "keras", "tf_keras", "cifarkit"


def package_of(function: object) -> str:
    """Returns the top-level package in which a Python function was defined, or else "".

    It reads the function's globals, because `functools.wraps` copies `__module__`.
    """
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return str(module).partition(".")[0]


def is_library_code(function: object) -> bool:
    """Returns whether this is a library's own function, and not a patch by the user."""
    wrapped = getattr(function, "__wrapped__", None)  # A library's decorator can wrap a patch.
    return package_of(function) in _LIBRARIES and (wrapped is None or is_library_code(wrapped))


def replace(
    owner: object, name: str, make_replacement: Callable[[Function], Function]
) -> Iterator[Patch]:
    """Yields the patch for one function of a class or module, unless the user has patched it.

    `make_replacement` gets the original function. The replacement takes on the original's name,
    docstring and signature.
    """
    original: Any = vars(owner).get(name)
    if is_library_code(original):
        replacement: Any = wraps(original)(make_replacement(original))
        # `inspect.getfullargspec` reads this, and does not follow `__wrapped__`.
        replacement.__signature__ = inspect.signature(original)
        yield owner, name, replacement
