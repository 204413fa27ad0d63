"""Builds the replacements for library functions, and tells those functions from users' patches.

A patch module has a function `patches(module)` that yields (owner, name, replacement).
`_cifarkit_startup/hooks.py` assigns each replacement, and undoes that in `uninstall`.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from types import FunctionType
from typing import Any

Function = Callable[..., Any]
Patch = tuple[object, str, Function]

# cifarkit's own replacements count, because they do what the functions that they replace do.
_LIBRARIES = "torchvision", "torch", "PIL", "numpy", "keras", "tf_keras", "cifarkit"
# The first answer is kept, since after `uninstall` the old replacement may still hold a function.
_is_held: dict[tuple[object, str], bool] = {}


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


def is_held_by_script(owner: object, name: str, library_references: int = 1) -> bool:
    """Returns whether the script holds a function, as after `from PIL.ImageOps import invert`.

    Such a function must stay. Pickle finds a function by its name, and would refuse the script's.
    """
    references = sys.getrefcount(vars(owner)[name]) - 1  # One is this call's own.
    return _is_held.setdefault((owner, name), references > library_references)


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
