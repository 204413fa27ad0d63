"""Implements `fast`, which runs one pipeline natively without patching anything."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from cifarkit._speedup.pipelines.executor import run_pipeline


class Fast:
    """Wraps a pipeline: it takes the same calls, and has the same attributes."""

    def __init__(self, transform: Callable[..., Any]) -> None:
        vars(self)["_transform"] = transform._transform if type(transform) is Fast else transform

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if keywords or len(inputs) != 1:
            return self._transform(*inputs, **keywords)
        return run_pipeline(self._transform, inputs[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transform, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._transform, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name("cifarkit.compat.torchvision:fast"), (self._transform,)

    def __repr__(self) -> str:
        return f"fast({self._transform!r})"
