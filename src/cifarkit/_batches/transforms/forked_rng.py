"""Runs torchvision's own transforms for a comparison, without any effect on the script.

They draw from a generator of our own, and cifarkit's patches leave their calls alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# The names of torch's functions that draw random numbers begin with these.
_RANDOM = ("rand", "uniform", "normal", "bernoulli", "multinomial", "exponential", "_sample")

# The threads that are inside `unpatched()`. `_speedup/core/switch.py` reads this.
unpatched_threads: dict[int, None] = {}


@contextmanager
def unpatched() -> Iterator[None]:
    """Makes each of cifarkit's patches call the original function, in this thread only."""
    was_unpatched = get_ident() in unpatched_threads
    try:
        unpatched_threads[get_ident()] = None
        yield
    finally:
        if not was_unpatched:
            unpatched_threads.pop(get_ident(), None)


class ForkedRng(TorchFunctionMode):  # type: ignore[misc]
    """A context in which this thread draws from `generator`, and not from torch's global RNG."""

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
        """Returns what torchvision's unpatched code makes of the image."""
        with unpatched(), self:
            for transform in transforms:
                image = transform(image)
        return image


def seeded_state(seed: int) -> torch.Tensor:
    return torch.Generator().manual_seed(seed).get_state()
