"""Runs torchvision's steps on a generator of our own, so that the script's does not move."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_RANDOM = ("rand", "uniform", "normal", "bernoulli", "multinomial", "exponential", "_sample")

threads: set[int] = (
    set()
)  # Those that are inside an `ForkedRng`. Our patches leave their calls alone.


class ForkedRng(TorchFunctionMode):  # type: ignore[misc]
    """Is a context in which this thread's draws come from `generator`, which starts at a state."""

    def __init__(self, state: torch.Tensor) -> None:
        super().__init__()
        self.generator = torch.Generator().set_state(state)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "").startswith(_RANDOM):
            kwargs = {**(kwargs or {}), "generator": self.generator}
        return function(*args, **(kwargs or {}))

    def apply(self, steps: Sequence[Any], image: Any) -> Any:
        threads.add(threading.get_ident())
        try:
            with self:
                for step in steps:
                    image = step(image)
            return image
        finally:
            threads.discard(threading.get_ident())


def seeded_state(seed: int) -> torch.Tensor:
    return torch.Generator().manual_seed(seed).get_state()
