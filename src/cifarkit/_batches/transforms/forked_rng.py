"""Runs torchvision's transforms on a private RNG, so that torch's global one does not advance."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_RANDOM = ("rand", "uniform", "normal", "bernoulli", "multinomial", "exponential", "_sample")

# The threads that are inside a `ForkedRng`. cifarkit's patches leave their calls alone.
threads: set[int] = set()


class ForkedRng(TorchFunctionMode):  # type: ignore[misc]
    """A context in which this thread's random numbers come from `generator`, set to `state`."""

    def __init__(self, state: torch.Tensor) -> None:
        super().__init__()
        self.generator = torch.Generator().set_state(state)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "").startswith(_RANDOM):
            kwargs = {**(kwargs or {}), "generator": self.generator}
        return function(*args, **(kwargs or {}))

    def apply(self, transforms: Sequence[Any], image: Any) -> Any:
        threads.add(threading.get_ident())
        try:
            with self:
                for transform in transforms:
                    image = transform(image)
            return image
        finally:
            threads.discard(threading.get_ident())


def seeded_state(seed: int) -> torch.Tensor:
    return torch.Generator().manual_seed(seed).get_state()
