"""Keeps what translating a pipeline loses: torchvision's objects, and steps that change no byte."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cifarkit._batches.transforms.base import Transform


@dataclass(frozen=True)
class Entry:
    """One step of a pipeline, as it was given.

    Attributes:
        step: what it becomes, or None if it changes only the image's Python type.
        theirs: torchvision's object, if it is one.
    """

    step: Transform | None
    theirs: Any = None

    @property
    def name(self) -> str:
        return type(self.step if self.theirs is None else self.theirs).__name__

    @property
    def gives_floats(self) -> bool:
        return type(self.step).__name__ in ("ToTensor", "Normalize", "MixUp")

    @property
    def asks_for_uint8(self) -> bool:
        return str(getattr(self.theirs, "dtype", None)) == "torch.uint8"


def transforms_of(entries: Iterable[Entry]) -> tuple[Transform, ...]:
    return tuple(each.step for each in entries if each.step)


def at_any_depth(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yields each entry, and after it those that it holds."""
    pending = list(entries)[::-1]
    while pending:
        yield (each := pending.pop())
        for branch in reversed(each.step._branches() if each.step else ()):
            pending += reversed(branch)
