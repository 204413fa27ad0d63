"""Lists what `install` replaces in torchvision.

Only functions are replaced, so the classes stay the same, and pickles open without cifarkit.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from types import ModuleType
from typing import Any

from torchvision import transforms
from torchvision.datasets import cifar

from cifarkit._speedup import calls
from cifarkit._speedup.guards import is_known

_Function = Callable[..., Any]


def patches(module: ModuleType) -> Iterator[tuple[object, str, _Function]]:
    """Yields each owner, the name of its function, and what replaces that."""
    wanted: list[tuple[object, str, Callable[[_Function], _Function]]] = [
        (transforms.Compose, "__call__", calls.standing_in),
        (cifar.CIFAR10, "__getitem__", lambda original: calls.__getitem__),
    ]
    if module.__name__.endswith(".v2"):
        wanted = [(module.Compose, "forward", calls.standing_in)]
    for owner, name, replace in wanted:
        if is_known(original := vars(owner).get(name)):  # A patch of the user's stays.
            yield owner, name, wraps(original)(replace(original))  # type: ignore[arg-type]
