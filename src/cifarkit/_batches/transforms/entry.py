"""Pairs each of a pipeline's transforms with the torchvision object that it came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cifarkit._batches.transforms.base import Transform


@dataclass(frozen=True)
class Entry:
    """One item of the user's pipeline.

    Attributes:
        ours: cifarkit's transform, or None if the item changes only the image's Python type.
        theirs: torchvision's object, if the item is one.
    """

    ours: Transform | None
    theirs: Any = None

    @property
    def name(self) -> str:
        return type(self.ours if self.theirs is None else self.theirs).__name__

    @property
    def gives_floats(self) -> bool:
        return type(self.ours).__name__ in ("ToTensor", "Normalize", "MixUp")

    @property
    def asks_for_uint8(self) -> bool:
        return str(getattr(self.theirs, "dtype", None)) == "torch.uint8"


def transforms_of(entries: Iterable[Entry]) -> tuple[Transform, ...]:
    return tuple(entry.ours for entry in entries if entry.ours)


def walk(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yields each entry, and after a container the entries inside it."""
    for entry in entries:
        yield entry
        for branch in entry.ours._branches() if entry.ours else ():
            yield from walk(branch)
